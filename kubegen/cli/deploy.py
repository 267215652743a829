from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from kubegen.cli import common, terminal
from kubegen.cli.common import Names, PassesOn, Project, flag, with_project
from kubegen.errors import KubegenError

if TYPE_CHECKING:
    from kubegen.deploy.rollout import Rollout


_rolling = common.combined(
    common.names_argument,
    with_project(positional=False),
    click.option("--except", "without", multiple=True, metavar="NAME", help="Leave out a node or pool."),
    click.option("--batch", type=click.IntRange(1), help="Workers at a time. Default: a tenth, at most 10."),
    common.timeout_option,
    common.downtime_option,
    flag("--dry-run", help="Check everything and print the plan; change nothing that runs."),
    common.json_option,
)
_switching = common.combined(
    common.snapshot_option,
    common.negative_flag("rollback", "Leave a node that fails as it is, for debugging."),
    click.option(
        "--reboot/--no-reboot",
        default=None,
        help="Also reboot for a new kernel, or never reboot. Default: only if NixOS cannot switch live.",
    ),
    flag("--allow-downgrade", help="Let a machine go back to an earlier NixOS release."),
)


@click.command(cls=PassesOn)
@_rolling
@_switching
@common.negative_flag("bootstrap", "Do not bootstrap etcd, as before a restore.")
@common.cache_option
@flag("--allow-behind", help="Deploy a checkout that lacks what was last deployed.")
def deploy(project: Project, passed: Names, **given: Any) -> None:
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
@flag("--if-needed", help="Only nodes that `status` shows as needing a reboot.")
@common.negative_flag("rollback", "Boot a new kernel as the default, without a trial.")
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

    def log(line: str) -> None:
        click.echo(line, file=sys.stderr if as_json else sys.stdout)  # A live table replaces the latter.

    @contextmanager
    def watch(rollout: Rollout) -> Iterator[None]:
        dry_run = rollout.options.dry_run
        if not (dry_run and as_json):
            log(str(rollout.plan()))
        try:
            with terminal.live(("NODE", "STATE", "NOW"), partial(_progress, rollout), off=as_json or dry_run):
                yield
        except (KubegenError, KeyboardInterrupt):
            if not dry_run:
                advice = "Run the same command again to continue." if repeatable else _rest(rollout)
                log(f"\nStopped. {advice}")
            raise
        finally:
            if as_json:
                plan = asdict(rollout.plan())
                terminal.print_json({key: value for key, value in plan.items() if key != "text"})
            elif not dry_run:
                click.echo()
                terminal.print_table(("NODE", "STATE"), rollout.report())

    operate(project, DeployOptions(**options), log, watch)


def _progress(rollout: Rollout) -> list[tuple[str, str, str]]:
    # The nodes at work come first, since a large cluster does not fit on the screen.
    rows = [(name, state, rollout.targets[name].doing) for name, state in rollout.report()]
    return sorted(rows, key=lambda row: not row[2])


def _rest(rollout: Rollout) -> str:
    left = [name for name, target in rollout.targets.items() if not target.done]
    return f"To continue, name only the remaining nodes: {' '.join(left)}" if left else "No node is left."
