"""Commands for machines."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import IO, TYPE_CHECKING

import click

from kubegen.cli import terminal
from kubegen.cli.common import PassesOn, confirmation, with_project, without_inventory, yes_option

if TYPE_CHECKING:
    from kubegen.project import Project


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
    terminal.print_table(
        ("NODE", "PUBLIC ADDRESS", "VOLUME"),
        (
            (node.name, ", ".join(map(str, node.machine.public_addresses)), node.machine.volume_id or "")
            for node in result.cluster.nodes
        ),
    )
    if result.issued:
        reissued = terminal.counted(len(result.issued), "certificate")
        click.echo(f"\nReissued {reissued}, which an installation or `kubegen deploy` delivers.")


@click.command(cls=PassesOn)
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...", callback=without_inventory)
@with_project(positional=False)
@click.option(
    "--host", type=_like(r"[\w:][\w.:-]*"), metavar="ADDRESS", help="Its address before the install."
)
@click.option("--user", type=_like(r"\w[\w.-]*"), metavar="NAME", help="Its SSH user before the install.")
@click.option("--port", type=click.IntRange(1, 65535), help="Its SSH port before the install.")
@click.option("--replace", is_flag=True, help="Erase a machine even if it is a member of a cluster.")
@click.option("--force", is_flag=True, help="With --replace: even if etcd's quorum needs it.")
@click.option("--dry-run", is_flag=True, help="Only show what would be erased.")
@yes_option
def install(
    project: Project,
    nodes: tuple[str, ...],
    host: str | None,
    user: str | None,
    port: int | None,
    replace: bool,
    force: bool,
    dry_run: bool,
    yes: bool,
    passed: tuple[str, ...],
) -> None:
    """Erase machines, and install NixOS and their keys. Arguments after -- go to nixos-anywhere."""
    from kubegen.nodes.install import anywhere, job

    if host and len(set(nodes)) > 1:
        raise click.UsageError("--host is one machine's address. Install one node at a time.")
    if owned := [word for word in passed if word in anywhere.OWNED_FLAGS]:
        raise click.UsageError(f"kubegen sets nixos-anywhere's {owned[0]} itself.")
    plans = job.plan(
        project, nodes, job.Contact(host, user, port), replacing=replace, force=force, passed=passed
    )
    click.echo("\n".join(line for plan in plans for line in plan.describe()))
    if dry_run:
        return
    confirmation("Erase these disks?", yes=yes)()
    for plan in plans:
        job.carry_out(project, plan, passed)
        click.echo(f"Installed {plan.host.name}.")
    click.echo("Commit the lock and hosts/, which now name the disks. Then run `kubegen deploy`.")


COMMANDS = (sync, install)
