"""The commands that roll a change through the cluster."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from kubegen.cli import terminal
from kubegen.cli.common import (
    Function,
    PassesOn,
    json_option,
    local_inputs,
    names_argument,
    nix_arguments,
    snapshot_option,
    timeout_option,
    with_project,
)
from kubegen.errors import KubegenError

if TYPE_CHECKING:
    from kubegen.deploy.prepare import Request
    from kubegen.deploy.rollout import Rollout
    from kubegen.project import Project

    Prepare = Callable[[Project, Request, Callable[[str], None]], AbstractContextManager[Rollout]]


def _rolling(function: Function) -> Function:
    for option in (
        json_option,
        click.option(
            "--dry-run", is_flag=True, help="Check everything and print the plan; change nothing that runs."
        ),
        click.option("--allow-downtime", is_flag=True, help="Restart etcd even if that pauses the API."),
        timeout_option,
        click.option(
            "--batch", type=click.IntRange(1), help="Workers at a time. Default: a tenth, at most 10."
        ),
        click.option("--except", "without", multiple=True, metavar="NAME", help="Leave out a node or pool."),
        with_project(positional=False),
        names_argument,
    ):
        function = option(function)
    return function


def _switching(function: Function) -> Function:
    for option in (
        click.option(
            "--allow-downgrade", is_flag=True, help="Let a machine go back to an earlier NixOS release."
        ),
        click.option(
            "--reboot/--no-reboot",
            default=None,
            help="Also reboot for a new kernel, or never reboot. Default: only if NixOS cannot switch live.",
        ),
        click.option("--no-rollback", is_flag=True, help="Leave a node that fails as it is, for debugging."),
        snapshot_option,
    ):
        function = option(function)
    return function


@click.command(cls=PassesOn)
@_rolling
@_switching
@click.option("--no-bootstrap", is_flag=True, help="Do not bootstrap etcd, as before a restore.")
@click.option("--allow-behind", is_flag=True, help="Deploy a checkout that lacks what was last deployed.")
def deploy(
    project: Project, passed: tuple[str, ...], no_bootstrap: bool, no_rollback: bool, **given: Any
) -> None:
    """Build all systems, then switch the nodes in a safe order. A node that fails is rolled back.

    After --, give flags of nixos-rebuild, such as --build-host.
    """
    from kubegen.deploy import prepare as deploy

    copies = local_inputs(project, passed)
    warnings = [f"{name} comes from {path}, not from flake.lock" for name, path in copies.items()]
    arguments = nix_arguments(project, passed, quiet=True)
    given |= {"bootstrap": not no_bootstrap, "rollback": not no_rollback}
    _roll(deploy.prepare, project, passed=arguments, warnings=warnings, **given)


@click.command()
@_rolling
@_switching
def rollback(project: Project, no_rollback: bool, **given: Any) -> None:
    """Roll nodes back to their previous system. It uses the same checks and order as `deploy`."""
    from kubegen.deploy import rollback

    _roll(rollback.prepare, project, repeatable=False, rollback=not no_rollback, **given)


@click.command()
@_rolling
@click.option("--if-needed", is_flag=True, help="Only nodes that `status` shows as needing a reboot.")
@click.option("--no-rollback", is_flag=True, help="Boot a new kernel as the default, without a trial.")
def reboot(project: Project, if_needed: bool, no_rollback: bool, **given: Any) -> None:
    """Drain and reboot nodes in a safe order. Each must be back and healthy before the next."""
    from kubegen.nodes import reboot

    _roll(
        partial(reboot.prepare, if_needed=if_needed),
        project,
        repeatable=False,
        rollback=not no_rollback,
        **given,
    )


@click.command()
@_rolling
def push(project: Project, **given: Any) -> None:
    """Copy the nodes' keys to them over SSH. The services whose keys change restart, in a safe order."""
    from kubegen.deploy import prepare as deploy

    _roll(deploy.prepare, project, switch=False, **given)


def _roll(
    prepare: Prepare,
    project: Project,
    names: Sequence[str],
    without: Sequence[str],
    dry_run: bool,
    as_json: bool,
    switch: bool = True,
    passed: Sequence[str] = (),
    warnings: Sequence[str] = (),
    repeatable: bool = True,
    **options: Any,
) -> None:
    from kubegen.deploy.ordering import RolloutOptions
    from kubegen.deploy.prepare import Request

    def say(line: str) -> None:
        click.echo(line, file=sys.stderr if as_json else sys.stdout)  # a live table replaces the latter

    with prepare(
        project, Request(names, without, switch, passed, dry_run, RolloutOptions(**options)), say
    ) as rollout:
        operation, rollout.warnings = rollout.operation, [*rollout.warnings, *warnings]
        if not operation.quorum.stands and any(machine.has_data for machine in operation.seen.values()):
            say("No member that answers has a quorum, so none is waited for before the next is updated.")
        if not (dry_run and as_json):
            say("\n".join(["Plan:", *rollout.describe()]))
        try:
            if not dry_run:
                with terminal.live(("NODE", "STATE", "NOW"), partial(_progress, rollout), off=as_json):
                    rollout.run()
        except (KubegenError, KeyboardInterrupt):
            say(f"\nStopped. {'Run the same command again to continue.' if repeatable else _rest(rollout)}")
            raise
        finally:
            if as_json:
                terminal.print_json(_data(rollout))
            elif not dry_run:
                click.echo()
                terminal.print_table(("NODE", "STATE"), rollout.report())
        if dry_run and (failures := list(rollout.forecast.failures())):
            raise KubegenError.of(failures)


def _progress(rollout: Rollout) -> list[tuple[str, str, str]]:
    """The nodes at work come first, since a large cluster does not fit on the screen."""
    rows = [(name, state, rollout.targets[name].doing) for name, state in rollout.report()]
    return sorted(rows, key=lambda row: not row[2])


def _rest(rollout: Rollout) -> str:
    left = [name for name, target in rollout.targets.items() if not target.done]
    return f"To continue, name only the remaining nodes: {' '.join(left)}" if left else "No node is left."


def _data(rollout: Rollout) -> dict[str, Any]:
    from kubegen.deploy import outline

    states = dict(rollout.report())
    nodes = outline.data(rollout.stages, rollout.operation.seen)
    return {
        "nodes": [each | {"state": states[each["node"]]} for each in nodes],
        "in_cluster": list(map(asdict, rollout.forecast.differences)),
        "warnings": list(filter(None, (*rollout.warnings, rollout.forecast.unknown))),
        "snapshot": rollout.takes_snapshot,
    }
