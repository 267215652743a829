"""Define the options that commands share, and what they become."""

import logging
import shlex
from collections.abc import Callable
from functools import partial, reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from kubegen.project import Project as Project
else:
    Project = Any  # Commands name it only in annotations, and importing it would slow --help down.

Function = Callable[..., None]
Decorator = Callable[[Function], Function]
Names = tuple[str, ...]

PATH = click.Path(path_type=Path)
FILE = click.Path(path_type=Path, dir_okay=False, allow_dash=True, readable=False)
FOLDER = click.Path(path_type=Path, file_okay=False)

_YAML = (".yaml", ".yml")


class PassesOn(click.Command):
    """It gives the command whatever follows `--`, as `passed`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["passed"] = tuple(args[end + 1 :])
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


def combined(*decorators: Decorator) -> Decorator:
    """Return one decorator that works like these, written one above the other."""
    return lambda function: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), function)


def flag(*names: str, help: str, **more: Any) -> Decorator:
    return click.option(*names, is_flag=True, help=help, **more)


def negative_flag(name: str, help: str) -> Decorator:
    return click.option(f"--no-{name}", name, flag_value=False, default=True, help=help)


_switch = partial(flag, expose_value=False)
diagnostic_options = combined(
    _switch("--verbose", "-v", callback=_show_commands, help="Show each command that is run."),
    _switch("--debug", callback=_remember_debug, help="Show tracebacks."),
)
json_option = flag("--json", "as_json", help="Report as JSON.")
timeout_option = click.option(
    "--timeout",
    type=click.IntRange(1),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for each step, such as a node's drain or its health.",
)
cache_option = negative_flag("cache", "Evaluate every host afresh, even one that nothing has changed.")
snapshot_option = negative_flag("snapshot", "Take no snapshot of etcd before a step that cannot be undone.")
downtime_option = flag("--allow-downtime", help="Restart etcd even if that pauses the API.")
yes_option = flag("--yes", "-y", help="Do not ask for confirmation.")

irreversible_options = combined(snapshot_option, timeout_option, yes_option)


class _Undocumented(click.Argument):
    def get_usage_pieces(self, ctx: click.Context) -> list[str]:
        return []


def _take_inventory(ctx: click.Context, _parameter: click.Parameter, path: Path | None) -> None:
    """Treat a bare path as -i, which click has read by now."""
    if path is None or ctx.resilient_parsing:
        return
    if (named := ctx.params.get("inventory")) and named != path:
        from kubegen.project.finding import inventory_at

        if inventory_at(named).resolve() != inventory_at(path).resolve():
            raise click.UsageError(f"Two inventories are given: {named} and {path}. Give one, with -i.")
    ctx.params["inventory"] = named or path


def without_inventory(ctx: click.Context, parameter: click.Parameter, words: Names) -> Names:
    """Take the inventory out of a list of names. No name has a dot or a slash, so a path is that."""

    def is_path(word: str) -> bool:
        return "/" in word or word.endswith(_YAML) or ("." in word and Path(word).exists())

    for word in filter(is_path, words):
        _take_inventory(ctx, parameter, Path(word))
    names = tuple(word for word in words if not is_path(word))
    if parameter.required and not names:
        raise click.MissingParameter(ctx=ctx, param=parameter)
    return names


def unless_inventory(ctx: click.Context, parameter: click.Parameter, word: str | Path | None) -> object:
    """Take an optional argument for the inventory, if it is an existing YAML file."""
    if word and str(word).endswith(_YAML) and Path(word).is_file():
        _take_inventory(ctx, parameter, Path(word))
        return None
    return word


names_argument = click.argument("names", nargs=-1, metavar="[NODE or POOL]...", callback=without_inventory)


def inventory_options(*, positional: bool = True, keys: bool = True) -> Decorator:
    """Add --inventory, --out and --keys, which `open_project` takes.

    With `positional`, the inventory may also follow the arguments that are declared above this decorator.
    """
    last = click.argument(
        "path", cls=_Undocumented, type=PATH, required=False, expose_value=False, callback=_take_inventory
    )
    where = "The inventory, or its folder. By default cluster.yaml, here or in this flake's sub-folder."
    return combined(
        *([last] if positional else []),
        click.option("--inventory", "-i", type=PATH, is_eager=True, help=where),
        click.option("--out", type=FOLDER, help="The output folder; by default the inventory's."),
        *([click.option("--keys", type=FOLDER, help="The key store's folder.")] if keys else []),
        diagnostic_options,
    )


def open_project(inventory: Path | None, out: Path | None, keys: Path | None = None) -> Project:
    from kubegen.project import Project, finding

    file = finding.inventory_at(inventory or Path())
    for other in () if inventory else finding.in_sub_folders(Path()):
        if other.resolve() != file.resolve():
            click.echo(f"Using ./{file}, not {other}. Choose with -i.", err=True)
    return Project.open(file, out, keys)


def with_project(*, positional: bool = True, keys: bool = True) -> Decorator:

    def decorate(function: Function) -> Function:
        @wraps(function)
        def opened(inventory: Path | None, out: Path | None, keys: Path | None = None, **others: Any) -> None:
            function(open_project(inventory, out, keys), **others)

        return inventory_options(positional=positional, keys=keys)(opened)

    return decorate


def format_command(project: Project, *words: str, keys: bool = True) -> str:
    """Return a kubegen command for this project, with the options that it needs in the current folder."""
    from kubegen.project import finding

    file = project.inventory.source.file
    where = [] if finding.is_default(file) else ["-i", str(file)]
    if project.out != file.parent:
        where += ["--out", str(project.out)]
    if keys and project.named_store and not project.inventory.spec.keys.store:
        where += ["--keys", str(project.named_store)]
    return shlex.join(["kubegen", *words, *where])


def warn(line: str) -> None:
    click.echo(line, err=True)


def confirmation(question: str, yes: bool) -> Callable[[], None]:
    def confirm() -> None:
        if not yes:
            click.confirm(question, abort=True)

    return confirm
