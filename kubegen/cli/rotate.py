"""The command that replaces CAs and shared keys."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kubegen.cli.common import confirmation, timeout_option, with_project, yes_option

if TYPE_CHECKING:
    from kubegen.project import Project

KEYS = ("kubernetes-ca", "etcd-ca", "front-proxy-ca", "service-account", "secrets")


@click.command()
@click.argument("chosen", nargs=-1, type=click.Choice(KEYS), metavar="[KEY]...")
@with_project(positional=False)
@click.option("--dry-run", is_flag=True, help="Check everything and print the steps; change nothing.")
@click.option("--allow-downtime", is_flag=True, help="Restart even a member that the quorum needs.")
@timeout_option
@yes_option
def rotate(
    project: Project, chosen: tuple[str, ...], dry_run: bool, allow_downtime: bool, timeout: int, yes: bool
) -> None:
    """Replace keys on the running cluster. This also resumes a rotation, and recovers a lost store.

    KEY is kubernetes-ca, etcd-ca, front-proxy-ca, service-account or secrets; all unless given.
    """
    from kubegen.operate.keys import rotate
    from kubegen.operate.rollout import plan

    confirm = click.get_current_context().exit if dry_run else confirmation("Go on?", yes=yes)
    options = plan.RolloutOptions(timeout=timeout, allow_downtime=allow_downtime)
    rotate.rotate(project, chosen, options, confirm, click.echo)
