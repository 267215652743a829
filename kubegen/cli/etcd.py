from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from kubegen.cli import common, terminal
from kubegen.cli.common import PATH, Project, confirmation, flag, with_project
from kubegen.errors import KubegenError


@click.command()
@with_project()
@flag("--force", help="Bootstrap an empty cluster where one has lost its data.")
@common.timeout_option
def bootstrap(project: Project, force: bool, timeout: int) -> None:
    """Start a new etcd cluster. `deploy` does this for you; run it after any other deployment tool."""
    from kubegen.etcd import bootstrap

    bootstrap.bootstrap(project, click.echo, force=force, timeout=timeout)


@click.group()
def etcd() -> None:
    """Back up, restore and defragment the cluster's data."""


@etcd.command()
@click.argument("file", type=PATH, required=False, callback=common.unless_inventory)
@with_project()
def snapshot(project: Project, file: Path | None) -> None:
    """Fetch a new, verified snapshot. It goes to FILE, a folder, or by default the key store."""
    from kubegen.etcd import snapshot
    from kubegen.support import ownership

    fetched = snapshot.fetch(project, file, click.echo)
    click.echo(fetched, err=ownership.is_stream(fetched.file))


@etcd.command("list")
@with_project()
@common.json_option
def list_snapshots(project: Project, as_json: bool) -> None:
    """List the snapshots, the newest last. They are in the key store, on the members, or uploaded."""
    from kubegen.etcd import backups
    from kubegen.inventory.types.sizes import format_size

    listing = backups.list_all(project, click.echo)
    if as_json:
        terminal.print_json(list(map(asdict, listing.backups)))
    elif listing.backups:
        rows = ((f"{b.taken:%Y-%m-%d %H:%M}", format_size(b.size), b.name) for b in listing.backups)
        terminal.print_table(("TAKEN (UTC)", "SIZE", "SNAPSHOT"), rows)
    elif not listing.problems:
        click.echo("There is no snapshot yet. `kubegen etcd snapshot` takes one.")
    if listing.problems:
        raise KubegenError.of(listing.problems)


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
@flag("--allow-plain", help="For another tool's snapshot: accept that only Secrets stay encrypted.")
@flag("--force", help="Go on even though most members do not answer.")
@common.timeout_option
@common.yes_option
def restore(project: Project, file: str, yes: bool, **given: Any) -> None:
    """Replace all that the cluster holds with SNAPSHOT.

    That is a file, or a name from `etcd list`. The old data are kept on the members.
    After `keys import`, it may be a snapshot of the cluster that those keys came from.
    """
    from kubegen.etcd.restore import RestoreOptions, restore

    restore(project, file, RestoreOptions(**given), confirmation("Restore it?", yes), click.echo)
