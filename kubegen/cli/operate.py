from typing import Any

import click

from kubegen.cli import common, deploy, diagnostics, etcd, terminal
from kubegen.cli.common import Names, PassesOn, Project, confirmation, flag, warn, with_project
from kubegen.cli.status import status

_force_option = flag("--force", help="Also delete pods that no controller would bring back.")


@click.command(cls=PassesOn)
@common.names_argument
@with_project(positional=False, keys=False)
def hardware(project: Project, names: Names, passed: Names) -> None:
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
@common.irreversible_options
def remove(project: Project, node: str, yes: bool, **given: Any) -> None:
    """Remove NODE from the cluster, even if dead. This drains it, and deletes its etcd member and Node."""
    from kubegen.nodes.removal.remove import RemovalOptions, remove

    remove(project, node, RemovalOptions(**given), confirmation(f"Remove {node}?", yes), click.echo)


@click.command()
@common.names_argument
@with_project(positional=False)
@flag("--all", "every", help="Reset every node. This destroys the cluster.")
@click.option(
    "--except", "without", multiple=True, metavar="NAME", help="With --all: leave out a node or pool."
)
@_force_option
@common.irreversible_options
def reset(project: Project, every: bool, yes: bool, **given: Any) -> None:
    """Remove Kubernetes from machines.

    This deletes their pods, mounts, network interfaces, firewall rules and keys. etcd's data are moved aside.
    """
    from kubegen.nodes.removal import remove, reset

    options = remove.RemovalOptions(**given)
    if every == bool(options.names) or (options.without and not every):
        raise click.UsageError("Give either some nodes, or --all and any --except.")
    operate = reset.reset_all if every else reset.reset_nodes
    operate(project, options, confirmation("Reset these machines?", yes), click.echo)


@click.command()
@click.argument("names", nargs=-1, metavar="[MANIFEST or CHART]...", callback=common.without_inventory)
@with_project(positional=False)
@flag("--dry-run", help="Only show what would be deleted.")
@common.irreversible_options
def prune(project: Project, dry_run: bool, yes: bool, **given: Any) -> None:
    """Delete the data that removed lines have left behind. It lists them with their sizes, and asks.

    With names, it deletes only what those manifests and charts have left.
    """
    from kubegen.deploy import DeployOptions, prune

    def confirm(leftovers: list[prune.Leftover]) -> None:
        going = [(old.name, old.size, old.origin) for old in leftovers if not old.spared]
        if going:
            terminal.print_table(("TO DELETE", "SIZE", "LEFT BY"), going)
        for old in (old for old in leftovers if old.spared):
            click.echo(f"{old.name} stays, since {old.spared}.")
        if not going:
            click.echo("There is nothing to delete.")
        elif not dry_run:
            confirmation("Delete these, with their data, for good?", yes)()

    prune.prune(project, DeployOptions(dry_run=dry_run, **given), confirm, click.echo)


COMMANDS: tuple[click.Command, ...] = (
    *(hardware, deploy.deploy, deploy.rollback, deploy.reboot),
    *(etcd.bootstrap, status, prune, remove, reset, etcd.etcd),
    *(diagnostics.ssh, diagnostics.logs, diagnostics.support),
)
