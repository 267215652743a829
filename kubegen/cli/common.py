"""The options that commands share, and what they become."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from kubegen.errors import KubegenError

if TYPE_CHECKING:
    from kubegen.pki.store.directory import Store
    from kubegen.project import Project
    from kubegen.support.ownership import IsOurs

Function = Callable[..., None]

PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False, allow_dash=True, readable=False)
FOLDER = click.Path(path_type=Path, file_okay=False)


class PassesOn(click.Command):
    """Gives the command whatever follows `--`, as `passed`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["passed"] = tuple(args[end + 1 :])
        return rest


class InventoryOrNames(click.Command):
    """Takes a sole one of its `names` for --inventory, if it is a path or leads to an inventory."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, args)
        names: Sequence[str] = ctx.params.get("names") or ()
        if len(names) == 1 and ctx.get_parameter_source("inventory") is ParameterSource.DEFAULT:
            path = Path(names[0])
            if {".", "/"} & set(names[0]) or path.is_file() or (path / "cluster.yaml").is_file():
                ctx.params |= {"inventory": path, "names": ()}
        return rest


def _remember_debug(ctx: click.Context, _parameter: click.Parameter, value: bool) -> None:
    if value:
        ctx.meta["debug"] = True


def _show_commands(ctx: click.Context, _parameter: click.Parameter, value: bool) -> None:
    logger = logging.getLogger("kubegen")
    if value and not ctx.meta.get("verbose"):
        ctx.meta["verbose"] = True
        logger.addHandler(handler := logging.StreamHandler())
        logger.setLevel(logging.DEBUG)
        ctx.find_root().call_on_close(lambda: logger.removeHandler(handler))


def diagnostic_options(function: Function) -> Function:
    flag = partial(click.option, is_flag=True, expose_value=False)
    function = flag("--debug", callback=_remember_debug, help="Show tracebacks.")(function)
    return flag("--verbose", "-v", callback=_show_commands, help="Show each command that is run.")(function)


json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
timeout_option = click.option(
    "--timeout",
    type=click.IntRange(1),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="For each node's drain, and for its health.",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def with_project(*, positional: bool = True, keys: bool = True) -> Callable[[Function], Function]:
    """Adds INVENTORY, --out and --keys, and passes the opened project as the first argument.

    A command that takes any number of other arguments has --inventory in place of the positional one.
    """

    def decorate(function: Function) -> Function:
        @wraps(function)
        def opened(inventory: Path, out: Path | None, keys: Path | None = None, **others: Any) -> None:
            from kubegen.project import Project

            function(Project.open(inventory, out, keys), **others)

        parameters: list[Callable[[Function], Function]] = [
            click.argument("inventory", type=PATH, default="cluster.yaml")
            if positional
            else click.option("--inventory", "-i", type=PATH, default="cluster.yaml", help="The inventory."),
            click.option("--out", type=FOLDER, help="The output folder; by default the inventory's."),
            *([click.option("--keys", type=FOLDER, help="The key store.")] if keys else []),
            diagnostic_options,
        ]
        command: Function = opened
        for parameter in reversed(parameters):
            command = parameter(command)
        return command

    return decorate


def write_secret(
    project: Project, secret: bytes, file: Path, store: Store, is_ours: IsOurs, remedy: str, *, force: bool
) -> None:
    """To standard output for `-`, to a stream, or to a private file outside the flake.

    The store must not be locked: a stream may wait for its reader, and the file may be in the store.
    """
    from kubegen.support import ownership

    if str(file) == "-":
        return click.echo(secret, nl=False)
    if not ownership.is_stream(file):
        project.refuse_inside(file, "the file")
        store.refuse_own(file)
    return ownership.emit(file, secret, is_ours, remedy, force=force)


def confirmation(question: str, *, yes: bool) -> Callable[[], None]:
    def confirm() -> None:
        if not yes:
            click.confirm(question, abort=True)

    return confirm


def local_inputs(project: Project, passed: Sequence[str]) -> dict[str, Path]:
    """The copies that take the place of what flake.lock names, less those that the user overrides."""
    from kubegen.remote import evaluation

    return {
        name: path for name, path in evaluation.local_inputs(project.cluster()).items() if name not in passed
    }


def nix_arguments(
    project: Project, passed: Sequence[str], *, quiet: bool = False, tracked: bool = True
) -> list[str]:
    """With the same inputs as `kubegen check`, so that what is deployed is what was checked.

    `tracked`: git must track the files that Nix reads.
    """
    from kubegen.cli import summary
    from kubegen.remote import evaluation

    project.current()
    if tracked and (hidden := summary.unseen(project)):
        raise KubegenError("Nix cannot see files that git does not track", summary.git_add(project, hidden))
    copies = local_inputs(project, passed)
    for name, path in () if quiet else copies.items():
        click.echo(f"Taking {name} from {path}.", err=True)
    return [*evaluation.override_arguments(copies), *passed]
