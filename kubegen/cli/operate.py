"""Commands that operate a cluster."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from kubegen.cli import deploy, diagnostics, etcd, terminal
from kubegen.cli.common import (
    PassesOn,
    confirmation,
    names_argument,
    snapshot_option,
    timeout_option,
    warn,
    with_project,
    without_inventory,
    yes_option,
)
from kubegen.cli.status import status

if TYPE_CHECKING:
    from kubegen.project import Project

_force_option = click.option(
    "--force", is_flag=True, help="Also delete pods that no controller would bring back."
)


@click.command(cls=PassesOn)
@names_argument
@with_project(positional=False, keys=False)
def hardware(project: Project, names: tuple[str, ...], passed: tuple[str, ...]) -> None:
    """Copy each machine's /etc/nixos into hosts/.

    Without names, it takes every node whose configuration.nix is still the placeholder.
    Arguments after -- go to `nix eval`.
    """
    from kubegen.nodes import hardware
    from kubegen.project import git

    written = []
    for name, adopted in hardware.adopt_all(project, names, passed, warn).items():
        written += adopted.written
        for path in adopted.written:
            click.echo(f"Wrote {project.out / path}")
        for path in adopted.withheld:
            click.echo(f"Left /etc/nixos/{path} on the machine {name}: it looks secret.")
    if hidden := git.untracked(project.out, written):
        click.echo(git.advice(project.out, hidden))


@click.command()
@click.argument("node")
@with_project()
@_force_option
@snapshot_option
@timeout_option
@yes_option
def remove(project: Project, node: str, force: bool, snapshot: bool, timeout: int, yes: bool) -> None:
    """Remove NODE from the cluster, even if dead. This drains it, and deletes its etcd member and Node."""
    from kubegen.nodes.removal import remove

    confirm = confirmation(f"Remove {node}?", yes=yes)
    remove.remove(project, node, confirm, click.echo, force=force, timeout=timeout, take_snapshot=snapshot)


@click.command()
@names_argument
@with_project(positional=False)
@click.option("--all", "every", is_flag=True, help="Reset every node. This destroys the cluster.")
@click.option(
    "--except", "without", multiple=True, metavar="NAME", help="With --all: leave out a node or pool."
)
@_force_option
@snapshot_option
@timeout_option
@yes_option
def reset(
    project: Project,
    names: tuple[str, ...],
    every: bool,
    without: tuple[str, ...],
    force: bool,
    snapshot: bool,
    timeout: int,
    yes: bool,
) -> None:
    """Remove Kubernetes from machines.

    This deletes their pods, mounts, network interfaces, firewall rules and keys. etcd's data are moved aside.
    """
    from kubegen.nodes.removal import reset

    if every == bool(names) or (without and not every):
        raise click.UsageError("Give either some nodes, or --all and any --except.")
    confirm = confirmation("Reset these machines?", yes=yes)
    if every:
        reset.everything(project, without, confirm, click.echo, take_snapshot=snapshot)
    else:
        reset.some(project, names, confirm, click.echo, force=force, timeout=timeout, take_snapshot=snapshot)


@click.command()
@click.argument("names", nargs=-1, metavar="[MANIFEST or CHART]...", callback=without_inventory)
@with_project(positional=False)
@click.option("--dry-run", is_flag=True, help="Only show what would be deleted.")
@snapshot_option
@timeout_option
@yes_option
def prune(
    project: Project, names: tuple[str, ...], dry_run: bool, snapshot: bool, timeout: int, yes: bool
) -> None:
    """Delete the data that removed lines have left behind. It lists them with their sizes, and asks.

    With names, it deletes only what those manifests and charts have left.
    """
    from kubegen.deploy import prune

    def confirm(found: list[prune.Leftover]) -> None:
        going = [(old.name, old.size, old.origin) for old in found if not old.spared]
        if going:
            terminal.print_table(("TO DELETE", "SIZE", "LEFT BY"), going)
        for old in (old for old in found if old.spared):
            click.echo(f"{old.name} stays, since {old.spared}.")
        if not going:
            click.echo("There is nothing to delete.")
        elif not dry_run:
            confirmation("Delete these, with their data, for good?", yes=yes)()

    prune.prune(project, names, confirm, click.echo, dry_run=dry_run, take_snapshot=snapshot, timeout=timeout)


COMMANDS: tuple[click.Command, ...] = (
    *(hardware, deploy.deploy, deploy.rollback, deploy.reboot),
    *(etcd.bootstrap, status, prune, remove, reset, etcd.etcd),
    *(diagnostics.ssh, diagnostics.logs, diagnostics.support),
)
