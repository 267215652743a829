"""The commands that roll a change through the cluster."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from kubegen.cli import terminal
from kubegen.cli.common import Function, PassesOn, local_inputs, nix_arguments, timeout_option, with_project
from kubegen.errors import KubegenError

if TYPE_CHECKING:
    from kubegen.project import Project


def _rolling(function: Function) -> Function:
    for option in (
        click.option("--dry-run", is_flag=True, help="Check everything and print the plan; change nothing."),
        click.option("--allow-downtime", is_flag=True, help="Restart even a member that the quorum needs."),
        timeout_option,
        click.option("--batch", type=click.IntRange(1), help="Workers at a time; a tenth, and at most 10."),
        click.option("--except", "without", multiple=True, metavar="NAME", help="Leave out a node or pool."),
        with_project(positional=False),
        click.argument("names", nargs=-1, metavar="[NODE or POOL]..."),
    ):
        function = option(function)
    return function


@click.command(cls=PassesOn)
@_rolling
@click.option("--no-bootstrap", is_flag=True, help="Do not bootstrap etcd, as before a restore.")
def deploy(project: Project, passed: tuple[str, ...], no_bootstrap: bool, **given: Any) -> None:
    """Give nodes their keys and switch them, in a safe order. Arguments after -- go to nixos-rebuild."""
    copies = local_inputs(project, passed)
    warnings = [f"warning: {name} comes from {path}, not from flake.lock" for name, path in copies.items()]
    arguments = nix_arguments(project, passed, quiet=True)
    _roll(project, switch=True, passed=arguments, warnings=warnings, bootstrap=not no_bootstrap, **given)


@click.command()
@_rolling
def push(project: Project, **given: Any) -> None:
    """Give nodes their keys over SSH. The services whose keys change restart, in a safe order."""
    _roll(project, switch=False, passed=(), **given)


def _roll(
    project: Project,
    names: Sequence[str],
    without: Sequence[str],
    switch: bool,
    passed: Sequence[str],
    dry_run: bool,
    warnings: Sequence[str] = (),
    **options: Any,
) -> None:
    from kubegen.operate import deploy
    from kubegen.operate.rollout import plan

    request = deploy.Request(names, without, switch, passed, dry_run, plan.RolloutOptions(**options))
    with deploy.prepare(project, request, click.echo) as rollout:
        operation = rollout.operation
        if not operation.quorum.stands and any(machine.has_data for machine in operation.seen.values()):
            click.echo("etcd has no quorum, so the members do not wait for each other.")
        click.echo("\n".join(["Plan:", *rollout.describe(), *warnings]))
        if dry_run:
            return
        try:
            rollout.run()
        except (KubegenError, KeyboardInterrupt):
            click.echo("\nStopped. The same command goes on from here.")
            raise
        finally:
            click.echo()
            terminal.print_table(("NODE", "STATE"), rollout.report())
