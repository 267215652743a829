import shlex
from dataclasses import asdict
from pathlib import Path

import click

from kubegen.cli import common, terminal
from kubegen.cli.common import FOLDER, Project, flag, open_project, with_project
from kubegen.errors import KubegenError


@click.command()
@click.argument("folder", metavar="[DIR]", type=FOLDER, default=".")
@click.option("--name", help="The cluster's name; by default the folder's.")
@common.diagnostic_options
def init(folder: Path, name: str | None) -> None:
    """Write a commented inventory to start from."""
    from kubegen.project import finding, starter

    file = starter.create(folder, name)
    named = "" if finding.is_default(file) else f" -i {shlex.quote(str(file))}"
    click.echo(f"Wrote {file}. Put your machines in it, then run: kubegen render{named}")


@click.command()
def schema() -> None:
    """Print the inventory's JSON Schema, for editors."""
    from kubegen.loading import json_schema

    terminal.print_json(json_schema())


@click.command()
@common.inventory_options(keys=False)
@flag("--strict", help="Fail on warnings too.")
@common.json_option
def validate(inventory: Path | None, out: Path | None, as_json: bool, strict: bool = False) -> None:
    """Report every problem of the inventory, and write nothing."""
    try:
        cluster = open_project(inventory, out).cluster()
        if strict and cluster.warnings:
            raise KubegenError.of(cluster.warnings)
    except KubegenError as error:
        if not as_json:
            raise
        terminal.print_json({"valid": False, "problems": list(map(asdict, error.problems))})
        raise click.exceptions.Exit(1) from None
    if as_json:
        terminal.print_json({"valid": True, "problems": list(map(asdict, cluster.warnings))})
        return
    terminal.print_problems(cluster.warnings)
    file = cluster.inventory.source.file
    click.echo(f"{file} is valid: {cluster.name}, {terminal.counted(len(cluster.nodes), 'node')}.")


@click.command()
@with_project(keys=False)
@flag("--mermaid", help="Print a Mermaid diagram.")
@flag("--images", help="List the images and charts to mirror for offline use.")
@common.json_option
def show(project: Project, mermaid: bool, as_json: bool, images: bool = False) -> None:
    """Show the nodes and ranges that the inventory describes."""
    from kubegen.cluster.ranges import listed
    from kubegen.render import overview

    if mermaid and images:
        raise click.UsageError("Give --mermaid or --images, not both.")
    cluster = project.cluster()
    if images:
        return _show_images(project, as_json)
    if as_json:
        return terminal.print_json(overview.data(cluster))
    if mermaid:
        return click.echo("\n".join(overview.mermaid(cluster)))
    network = cluster.network
    click.echo(f"{cluster.name}: {cluster.spec.distribution} {cluster.version} at {cluster.server}")
    ranges = f"pods {listed(network.pods)}; services {listed(network.services)}"
    click.echo(f"{ranges}; DNS {network.dns_address}\n")
    rows = (
        (n.name, n.role, "yes" * n.runs_etcd, n.pool or "", listed(n.addresses), listed(n.pod_ranges))
        for n in cluster.nodes
    )
    return terminal.print_table(("NODE", "ROLE", "ETCD", "POOL", "ADDRESSES", "POD RANGES"), rows)


def _show_images(project: Project, as_json: bool) -> None:
    # Only the images go to the standard output, so that a loop can read them.
    from kubegen.project import images

    wanted = images.to_mirror(project.cluster())
    if as_json:
        problems = list(map(asdict, wanted.unknown))
        terminal.print_json({"images": wanted.images, "charts": wanted.charts, "problems": problems})
    else:
        for image in wanted.images:
            click.echo(image)
        for chart in wanted.charts:
            place = f" from {chart['repository']}" if chart["repository"] else ""
            click.echo(f"also the chart {chart['chart']} {chart['version']}{place}", err=True)
        terminal.print_problems(wanted.unknown)
    if not all(problem.warning for problem in wanted.unknown):
        raise click.exceptions.Exit(1)


COMMANDS = (init, schema, validate, show)
