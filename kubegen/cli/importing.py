"""This command starts an inventory from another tool's files."""

import shlex
from pathlib import Path

import click

from kubegen.cli import terminal
from kubegen.cli.common import PATH, diagnostic_options


@click.command("import")
@click.argument("sources", metavar="FILE...", type=PATH, nargs=-1, required=True)
@click.option("--to", "target", type=PATH, default=".", help="The new inventory's folder, or its .yaml file.")
@diagnostic_options
def import_(sources: tuple[Path, ...], target: Path) -> None:
    """Write an inventory from another tool's files.

    FILE is talconfig.yaml, k0sctl.yaml, kubeadm's configuration, or a kubespray inventory or its folder.
    The output of `kubectl get nodes -o yaml` may be one more. What cannot be carried over is listed.
    """
    from kubegen.migrate import inventory as importing

    imported = importing.create(sources, target)
    click.echo("\n".join(imported.report))
    terminal.print_problems(imported.problems)
    nodes, file = terminal.counted(len(imported.draft.nodes), "node"), shlex.quote(str(imported.file))
    state = "It is valid." if imported.is_valid else "It is not valid until you have settled the above."
    click.echo(f"Wrote {imported.file} from {imported.draft.tool}'s files, with {nodes}. {state}")
    click.echo(f"Next: edit it, and run `kubegen validate -i {file}`.")
    click.echo("Then bring the old cluster's keys along, before any render: `kubegen keys import FOLDER`.")


COMMANDS = (import_,)
