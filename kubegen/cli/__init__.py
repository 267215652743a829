"""This is the command line. A command imports its work when it runs, to keep --help and completion quick."""

import atexit
import gc
import os
from typing import Any

import click

from kubegen import __version__
from kubegen.cli import importing, inventory, keys, kubeconfig, machines, operate, render
from kubegen.cli.common import diagnostic_options
from kubegen.errors import KubegenError


class _Group(click.Group):
    """This is the one place where errors are caught."""

    def invoke(self, ctx: click.Context) -> Any:
        # Nearly all that a command makes lives until it ends, so frequent collections would find nothing.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)  # Nor would the last one, at exit.
        # Looking for plug-ins reads every package's metadata.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.meta.get("debug"):
                raise
            click.echo(_explained(error), err=True)
            ctx.exit(1)


def _explained(error: Exception) -> KubegenError:
    match error:
        case KubegenError():
            return error
        case OSError(strerror=str(reason)):
            where = f": {error.filename2 or error.filename}" if error.filename else ""
            return KubegenError(f"{reason}{where}", "Fix that, then run the same command again.")
    remedy = "Run it with --debug, and report the output."
    return KubegenError(f"this is a fault in kubegen: {error!r}", remedy)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="kubegen")
@diagnostic_options
def main() -> None:
    """Turn one YAML inventory into a NixOS flake, its keys and a Kubernetes cluster."""


@main.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes kubegen's commands in SHELL."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(main, {}, "kubegen", "_KUBEGEN_COMPLETE").source())


for _module in (inventory, importing, render, keys, kubeconfig, operate, machines):
    for _command in _module.COMMANDS:
        main.add_command(_command)
