"""The command that replaces CAs and shared keys."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kubegen.cli.common import (
    confirmation,
    snapshot_option,
    timeout_option,
    with_project,
    without_inventory,
    yes_option,
)

if TYPE_CHECKING:
    from kubegen.project import Project

KEYS = ("kubernetes-ca", "etcd-ca", "front-proxy-ca", "service-account", "secrets", "wireguard")
_KEY = click.Choice(KEYS)


def _keys(ctx: click.Context, parameter: click.Parameter, words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(_KEY.convert(word, parameter, ctx) for word in without_inventory(ctx, parameter, words))


@click.command()
@click.argument("chosen", nargs=-1, metavar="[KEY]...", callback=_keys, shell_complete=_KEY.shell_complete)
@with_project(positional=False)
@click.option("--dry-run", is_flag=True, help="Check everything and print the steps; change nothing.")
@click.option("--allow-downtime", is_flag=True, help="Restart etcd even if that pauses the API.")
@snapshot_option
@timeout_option
@yes_option
def rotate(
    project: Project,
    chosen: tuple[str, ...],
    dry_run: bool,
    allow_downtime: bool,
    snapshot: bool,
    timeout: int,
    yes: bool,
) -> None:
    """Replace keys on the running cluster. This also resumes a rotation, and recovers a lost store.

    KEY is kubernetes-ca, etcd-ca, front-proxy-ca, service-account, secrets or wireguard; all by default.
    """
    from kubegen.deploy import DeployOptions
    from kubegen.keys import rotate

    confirm = click.get_current_context().exit if dry_run else confirmation("Continue?", yes=yes)
    options = DeployOptions(timeout=timeout, allow_downtime=allow_downtime, snapshot=snapshot)
    rotate.rotate(project, chosen, options, confirm, click.echo)
