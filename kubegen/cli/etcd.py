"""Commands for etcd's life."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubegen.cli.common import PATH, confirmation, timeout_option, with_project, yes_option

if TYPE_CHECKING:
    from kubegen.project import Project


@click.command()
@with_project()
@click.option("--force", is_flag=True, help="Bootstrap an empty cluster where one has lost its data.")
@timeout_option
def bootstrap(project: Project, force: bool, timeout: int) -> None:
    """Bootstrap etcd, once. `deploy` does this by itself; other deployment tools do not."""
    from kubegen.operate.etcd import bootstrap

    bootstrap.bootstrap(project, click.echo, force=force, timeout=timeout)


@click.group()
def etcd() -> None:
    """Back up and restore the cluster's data."""


@etcd.command()
@click.argument("file", type=PATH, required=False)
@with_project(positional=False)
def snapshot(project: Project, file: Path | None) -> None:
    """Fetch a new, verified snapshot. It goes to FILE, a folder, or by default the key store."""
    from kubegen.operate.etcd import snapshot
    from kubegen.support import ownership

    found = snapshot.fetch(project, file, click.echo)
    click.echo(found, err=ownership.is_stream(found.file))


@etcd.command()
@click.argument("file", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@with_project(positional=False)
@click.option("--force", is_flag=True, help="Go on even though most members do not answer.")
@timeout_option
@yes_option
def restore(project: Project, file: Path, force: bool, timeout: int, yes: bool) -> None:
    """Replace all that the cluster holds with the snapshot FILE. The old data are kept on the members."""
    from kubegen.operate.etcd import restore

    confirm = confirmation("Restore it?", yes=yes)
    restore.restore(project, file, confirm, click.echo, force=force, timeout=timeout)
