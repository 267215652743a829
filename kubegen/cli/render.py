import shlex
from dataclasses import asdict
from typing import Any

import click

from kubegen.cli import common, terminal
from kubegen.cli.common import Names, PassesOn, Project, flag, warn, with_project

_no_keys_option = flag("--no-keys", help="Neither read nor write the key store.")


@click.command()
@with_project()
@_no_keys_option
@flag("--check", help="Write nothing; exit with 1 if a render would change anything.")
@flag("--diff", help="Write nothing; show what would change.")
@flag("--fresh", help="Allow changes that only a cluster that never ran can take.")
@click.option(
    "--forget", multiple=True, metavar="NODE", help="Let an etcd member that never joined move or be removed."
)
@flag("--new-cluster", help="Start a separate cluster here, with a new id and keys.")
@flag("--force", help="Overwrite files that were edited or are not kubegen's.")
@common.json_option
def render(project: Project, no_keys: bool, check: bool, diff: bool, as_json: bool, **flags: Any) -> None:
    """Write the flake, its hosts and their keys."""
    from kubegen.cli import summary
    from kubegen.project import job
    from kubegen.project.result import RenderOptions

    options = RenderOptions(keys=not no_keys, dry_run=check or diff, **flags)
    result = job.render(project, options, lambda due: terminal.progress(due, "Issuing certificates"))
    terminal.print_problems(result.warnings)
    if as_json:
        terminal.print_json(summary.data(project, result, dry_run=options.dry_run))
    elif options.dry_run:
        click.echo("".join(result.changes.diff()) if diff else "", nl=False)
        click.echo("\n".join(summary.preview(result)), err=diff)
    else:
        click.echo("\n".join(summary.done(project, result)))
    if check and result.stale:
        raise click.exceptions.Exit(1)


@click.command()
@with_project()
@click.option(
    "--keep",
    multiple=True,
    metavar="NODE",
    help="Let this node keep its pod range, without asking the cluster.",
)
@_no_keys_option
def merge(project: Project, keep: Names, no_keys: bool) -> None:
    """Finish a git merge of two branches that both rendered. Resolve the inventory first.

    Where both gave the same pod range to a new node, the cluster is asked which of them has it.
    """
    from kubegen import merge
    from kubegen.cli import summary

    merged = merge.merge(project, keep, keys=not no_keys)
    terminal.print_problems(merged.result.warnings)
    for node in merged.result.cluster.nodes:
        if node.name in merged.moved:
            click.echo(f"{node.name} gets the new pod range {', '.join(map(str, node.pod_ranges))}.")
    click.echo("\n".join(summary.done(project, merged.result)))
    folders = dict.fromkeys(map(str, (project.inventory.source.file.parent, project.out)))
    click.echo(f"Now run `git add {shlex.join(folders)}`, and go on with the merge.")


@click.command(cls=PassesOn)
@with_project(keys=False)
@flag("--all", "every", help="Evaluate every host, even those that are alike.")
@common.json_option
@common.cache_option
def check(project: Project, every: bool, cache: bool, as_json: bool, passed: Names) -> None:
    """Evaluate the hosts with Nix, without building them.

    Of hosts that differ only in name and address, one is evaluated. Arguments after -- go to `nix eval`."""
    from kubegen.deploy import check

    with terminal.activity("Evaluating") as show:
        verdicts = check.check(project, passed, warn, show, every=every, cache=cache)
    if as_json:
        terminal.print_json([asdict(verdict) for verdict in verdicts])
    for verdict in () if as_json else verdicts:
        fine = "evaluates, but is a placeholder: run `kubegen hardware`" if verdict.placeholder else "ok"
        click.echo(f"{verdict.node}: {verdict.error or fine}")
        for warning in verdict.warnings:
            click.echo(f"{verdict.node}: warning: {warning}")
    if any(verdict.error for verdict in verdicts):
        raise click.exceptions.Exit(1)


COMMANDS = (render, merge, check)
