"""The commands that roll a change through the cluster."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from kubegen.cli import terminal
from kubegen.cli.common import (
    Function,
    PassesOn,
    json_option,
    names_argument,
    snapshot_option,
    timeout_option,
    with_project,
)
from kubegen.errors import KubegenError

if TYPE_CHECKING:
    from kubegen.deploy.rollout import Rollout
    from kubegen.project import Project


def _negative(flag: str, text: str) -> Callable[[Function], Function]:
    return click.option(f"--no-{flag}", flag, flag_value=False, default=True, help=text)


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
        _negative("rollback", "Leave a node that fails as it is, for debugging."),
        snapshot_option,
    ):
        function = option(function)
    return function


@click.command(cls=PassesOn)
@_rolling
@_switching
@_negative("bootstrap", "Do not bootstrap etcd, as before a restore.")
@click.option("--allow-behind", is_flag=True, help="Deploy a checkout that lacks what was last deployed.")
def deploy(project: Project, passed: tuple[str, ...], **given: Any) -> None:
    """Build all systems, then switch the nodes in a safe order. A node that fails is rolled back.

    After --, give flags of nixos-rebuild, such as --build-host.
    """
    from kubegen.deploy import deploy

    _roll(deploy, project, nix_flags=passed, **given)


@click.command()
@_rolling
@_switching
def rollback(project: Project, **given: Any) -> None:
    """Roll nodes back to their previous system. It uses the same checks and order as `deploy`."""
    from kubegen.deploy.rollback import rollback

    _roll(rollback, project, repeatable=False, **given)


@click.command()
@_rolling
@click.option("--if-needed", is_flag=True, help="Only nodes that `status` shows as needing a reboot.")
@_negative("rollback", "Boot a new kernel as the default, without a trial.")
def reboot(project: Project, if_needed: bool, **given: Any) -> None:
    """Drain and reboot nodes in a safe order. Each must be back and healthy before the next."""
    from kubegen.nodes.reboot import reboot

    _roll(partial(reboot, if_needed=if_needed), project, repeatable=False, **given)


@click.command()
@_rolling
def push(project: Project, **given: Any) -> None:
    """Copy the nodes' keys to them over SSH. The services whose keys change restart, in a safe order."""
    from kubegen.deploy.prepare import push_keys

    _roll(push_keys, project, **given)


def _roll(
    operate: Callable[..., object], project: Project, as_json: bool, repeatable: bool = True, **options: Any
) -> None:
    from kubegen.deploy import DeployOptions

    def say(line: str) -> None:
        click.echo(line, file=sys.stderr if as_json else sys.stdout)  # a live table replaces the latter

    @contextmanager
    def watch(rollout: Rollout) -> Iterator[None]:
        dry_run = rollout.options.dry_run
        if not (dry_run and as_json):
            say(str(rollout.plan()))
        try:
            with terminal.live(("NODE", "STATE", "NOW"), partial(_progress, rollout), off=as_json or dry_run):
                yield
        except (KubegenError, KeyboardInterrupt):
            if not dry_run:
                advice = "Run the same command again to continue." if repeatable else _rest(rollout)
                say(f"\nStopped. {advice}")
            raise
        finally:
            if as_json:
                terminal.print_json(
                    {key: value for key, value in asdict(rollout.plan()).items() if key != "text"}
                )
            elif not dry_run:
                click.echo()
                terminal.print_table(("NODE", "STATE"), rollout.report())

    operate(project, DeployOptions(**options), say, watch)


def _progress(rollout: Rollout) -> list[tuple[str, str, str]]:
    """The nodes at work come first, since a large cluster does not fit on the screen."""
    rows = [(name, state, rollout.targets[name].doing) for name, state in rollout.report()]
    return sorted(rows, key=lambda row: not row[2])


def _rest(rollout: Rollout) -> str:
    left = [name for name, target in rollout.targets.items() if not target.done]
    return f"To continue, name only the remaining nodes: {' '.join(left)}" if left else "No node is left."
