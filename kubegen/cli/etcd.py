"""Commands for etcd's life."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubegen.cli import terminal
from kubegen.cli.common import (
    PATH,
    confirmation,
    json_option,
    timeout_option,
    unless_inventory,
    with_project,
    yes_option,
)
from kubegen.errors import KubegenError

if TYPE_CHECKING:
    from kubegen.project import Project


@click.command()
@with_project()
@click.option("--force", is_flag=True, help="Bootstrap an empty cluster where one has lost its data.")
@timeout_option
def bootstrap(project: Project, force: bool, timeout: int) -> None:
    """Start a new etcd cluster. `deploy` does this for you; run it after any other deployment tool."""
    from kubegen.etcd import bootstrap

    bootstrap.bootstrap(project, click.echo, force=force, timeout=timeout)


@click.group()
def etcd() -> None:
    """Back up, restore and defragment the cluster's data."""


@etcd.command()
@click.argument("file", type=PATH, required=False, callback=unless_inventory)
@with_project()
def snapshot(project: Project, file: Path | None) -> None:
    """Fetch a new, verified snapshot. It goes to FILE, a folder, or by default the key store."""
    from kubegen.etcd import snapshot
    from kubegen.support import ownership

    found = snapshot.fetch(project, file, click.echo)
    click.echo(found, err=ownership.is_stream(found.file))


@etcd.command("list")
@with_project()
@json_option
def list_snapshots(project: Project, as_json: bool) -> None:
    """List the snapshots, the newest last. They are in the key store, on the members, or uploaded."""
    from kubegen.etcd import backups
    from kubegen.inventory.types.sizes import format_size

    found = backups.everywhere(project, click.echo)
    if as_json:
        terminal.print_json([asdict(each) for each in found.backups])
    elif found.backups:
        rows = ((f"{each.taken:%Y-%m-%d %H:%M}", format_size(each.size), each.name) for each in found.backups)
        terminal.print_table(("TAKEN (UTC)", "SIZE", "SNAPSHOT"), rows)
    elif not found.problems:
        click.echo("There is no snapshot yet. `kubegen etcd snapshot` takes one.")
    if found.problems:
        raise KubegenError.of(found.problems)


@etcd.command()
@with_project()
def defragment(project: Project) -> None:
    """Shrink each etcd member's database in turn. The leader is last. A full etcd accepts writes again."""
    from kubegen.etcd import defragment

    defragment.defragment(project, click.echo)


def _file_or_name(ctx: click.Context, parameter: click.Parameter, value: str) -> str:
    return str(click.Path(exists=":" not in value, dir_okay=False).convert(value, parameter, ctx))


@etcd.command()
@click.argument("file", metavar="SNAPSHOT", type=click.Path(), callback=_file_or_name)
@with_project(positional=False)
@click.option(
    "--encryption",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="For another tool's snapshot: its EncryptionConfiguration, or Talos' secrets file.",
)
@click.option(
    "--allow-plain",
    is_flag=True,
    help="For another tool's snapshot: accept that only Secrets stay encrypted.",
)
@click.option("--force", is_flag=True, help="Go on even though most members do not answer.")
@timeout_option
@yes_option
def restore(
    project: Project,
    file: str,
    force: bool,
    timeout: int,
    yes: bool,
    encryption: Path | None,
    allow_plain: bool,
) -> None:
    """Replace all that the cluster holds with SNAPSHOT.

    That is a file, or a name from `etcd list`. The old data are kept on the members.
    After `keys import`, it may be a snapshot of the cluster that those keys came from.
    """
    from kubegen.etcd import restore

    confirm = confirmation("Restore it?", yes=yes)
    restore.restore(
        project,
        file,
        confirm,
        click.echo,
        force=force,
        timeout=timeout,
        encryption=encryption,
        allow_plain=allow_plain,
    )
