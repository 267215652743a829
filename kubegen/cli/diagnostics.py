from pathlib import Path
from typing import Any

import click

from kubegen.cli import common
from kubegen.cli.common import PATH, Names, Project, flag, with_project


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("node")
@click.argument("command", nargs=-1)
@with_project(positional=False, keys=False)
def ssh(project: Project, node: str, command: Names) -> None:
    """Log in to NODE, or run COMMAND there. The user is `ssh.user`. kubegen's options go before NODE."""
    from kubegen.nodes import login

    words = command[command[:1] == ("--",) :]
    if words and words[0].startswith("-"):
        raise click.UsageError(f"Put {words[0]} before NODE. Options for ssh itself go in $NIX_SSHOPTS.")
    login.log_in(project.cluster(), node, " ".join(words))


@click.command()
@click.argument("node")
@click.argument("unit", required=False, callback=common.unless_inventory)
@with_project(keys=False)
@flag("--follow", "-f", help="Keep showing new lines.")
@click.option(
    "--lines", "-n", type=click.IntRange(0), help="How many lines. Default: 200, or all with --since."
)
@click.option(
    "--since", metavar="TIME", help="As journalctl reads it: `yesterday`, `-2h`, `2030-01-31 08:00`."
)
def logs(project: Project, **given: Any) -> None:
    """Show NODE's journal. Without UNIT, show all the units of Kubernetes, etcd and kubegen."""
    from kubegen.nodes import login

    login.show_journal(project.cluster(), **given)


@click.command()
@common.names_argument
@with_project(positional=False)
@click.option("--output", "-o", type=PATH, default=Path(), help="The archive, or its folder.")
@flag("--whole-logs", help="With the API down, keep log lines that may quote a Secret.")
def support(project: Project, names: Names, output: Path, whole_logs: bool) -> None:
    """Collect logs and state in one archive, for a bug report. Keys, tokens and Secrets are left out."""
    from kubegen.status import support

    click.echo(f"Wrote {support.write(project, names, output, click.echo, whole_logs=whole_logs)}")
    click.echo("It has your addresses, names and logs. Look through it before you pass it on.")
