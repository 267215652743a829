import re
from collections.abc import Callable
from typing import IO, Any

import click

from kubegen.cli import common, terminal
from kubegen.cli.common import Names, PassesOn, Project, confirmation, flag, with_project


def _like(pattern: str) -> Callable[[str], str]:
    def parse(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not a plain name or address.")
        return value

    return parse


@click.command()
@with_project()
@click.option(
    "--from", "saved", type=click.File("rb"), help="A saved `tofu output -json`; - for standard input."
)
def sync(project: Project, saved: IO[bytes] | None) -> None:
    """Record what `tofu apply` made, and render. Floating IPs and volume ids go into cluster.lock.json."""
    from kubegen.nodes.install import sync

    if (result := sync.sync(project, saved.read() if saved else None)) is None:
        click.echo("Nothing to sync: the inventory already gives every address of this cluster.")
        return
    terminal.print_problems(result.warnings)
    rows = (
        (node.name, ", ".join(map(str, node.machine.public_addresses)), node.machine.volume_id or "")
        for node in result.cluster.nodes
    )
    terminal.print_table(("NODE", "PUBLIC ADDRESS", "VOLUME"), rows)
    if result.issued:
        reissued = terminal.counted(len(result.issued), "certificate")
        click.echo(f"\nReissued {reissued}, which an installation or `kubegen deploy` delivers.")


@click.command(cls=PassesOn)
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...", callback=common.without_inventory)
@with_project(positional=False)
@click.option(
    "--host", type=_like(r"[\w:][\w.:-]*"), metavar="ADDRESS", help="Its address before the install."
)
@click.option("--user", type=_like(r"\w[\w.-]*"), metavar="NAME", help="Its SSH user before the install.")
@click.option("--port", type=click.IntRange(1, 65535), help="Its SSH port before the install.")
@flag("--replace", help="Erase a machine even if it is a member of a cluster.")
@flag("--force", help="With --replace: even if etcd's quorum needs it.")
@flag("--dry-run", help="Only show what would be erased.")
@common.yes_option
def install(project: Project, nodes: Names, yes: bool, **given: Any) -> None:
    """Erase machines, and install NixOS and their keys. Arguments after -- go to nixos-anywhere."""
    from kubegen.nodes.install import anywhere, job

    options = job.InstallOptions(**given)
    if options.host and len(set(nodes)) > 1:
        raise click.UsageError("--host is one machine's address. Install one node at a time.")
    if owned := [word for word in options.passed if word in anywhere.OWNED_FLAGS]:
        raise click.UsageError(f"kubegen sets nixos-anywhere's {owned[0]} itself.")
    job.install_all(project, nodes, options, confirmation("Erase these disks?", yes), click.echo)


COMMANDS = (sync, install)
