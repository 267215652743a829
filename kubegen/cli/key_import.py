"""This command starts the key store from another cluster's keys."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubegen.cli import terminal
from kubegen.cli.common import with_project

if TYPE_CHECKING:
    from kubegen.project import Project

_PEM = click.Path(path_type=Path, exists=True, dir_okay=False)


@click.command("import")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1, type=click.Path(path_type=Path, exists=True))
@with_project(positional=False)
@click.option("--kubernetes-ca", type=_PEM, nargs=2, metavar="CERT KEY", help="The CA in the kubeconfigs.")
@click.option("--etcd-ca", type=_PEM, nargs=2, metavar="CERT KEY", help="etcd's CA.")
@click.option("--front-proxy-ca", type=_PEM, nargs=2, metavar="CERT KEY", help="The CA for aggregated APIs.")
@click.option("--service-account-key", type=_PEM, help="The private key that signs tokens.")
@click.option("--new-cluster", is_flag=True, help="Start over, if a render has made other keys already.")
def import_keys(
    project: Project,
    sources: tuple[Path, ...],
    service_account_key: Path | None,
    new_cluster: bool,
    **cas: tuple[Path, Path] | None,
) -> None:
    """Start from another cluster's keys, and render. Its kubeconfigs and tokens stay valid.

    Run it in place of the first render. A SOURCE is a copy of the folder where kubeadm, kubespray or k0s
    keeps its keys, or Talos' secrets file. The options name PEM files one by one.
    """
    from kubegen.cli import summary
    from kubegen.migrate.keys import keys

    named = {option.replace("_", "-"): files for option, files in cas.items() if files}
    if not (sources or named or service_account_key):
        raise click.UsageError("Give a SOURCE, or name the files with the options.")
    imported, result = keys.import_and_render(
        project,
        sources,
        named,
        service_account_key,
        new_cluster=new_cluster,
        progress=lambda due: terminal.progress(due, "Issuing certificates"),
    )
    terminal.print_problems([*imported.warnings, *result.warnings])
    for name in keys.NAMES:
        origin = imported.origins.get(name)
        click.echo(f"{name}: {f'imported from {origin.file}' if origin else 'made by kubegen'}")
    click.echo("\n".join(summary.done(project, result, moving_in=True)))
