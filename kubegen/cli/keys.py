import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from kubegen.cli import common, deploy, key_import, terminal
from kubegen.cli.common import FILE, FOLDER, Names, Project, confirmation, flag, warn, with_project

_KEY = click.Choice(("kubernetes-ca", "etcd-ca", "front-proxy-ca", "service-account", "secrets", "wireguard"))


@click.group()
def keys() -> None:
    """Inspect, renew, rotate and hand out the cluster's keys."""


@keys.command()
@with_project()
@common.json_option
def status(project: Project, as_json: bool) -> None:
    """List the certificates. Exit with 1 if one needs renewing, or has not reached its node."""
    from kubegen.pki import report

    with project.keyring() as keyring:
        rows = list(report.rows(keyring))
    due = sum(bool(row.attention) for row in rows)
    waiting = sum(row.attention == report.UNDELIVERED for row in rows)
    if as_json:
        terminal.print_json({"store": keyring.store, "certificates": [asdict(row) for row in rows]})
    else:
        click.echo(f"Key store: {keyring.store}\n")
        lines = ((row.node or "", row.certificate, str(row.expires or "")[:10], row.state) for row in rows)
        terminal.print_table(("NODE", "CERTIFICATE", "EXPIRES", "STATE"), lines)
    if due > waiting:
        warn(f"{terminal.counted(due - waiting, 'certificate')} due. Run `kubegen keys renew`.")
    if waiting:
        warn(f"{terminal.counted(waiting, 'certificate')} to deliver. Run `kubegen keys push`.")
        warn("If a deployment has delivered them, run `kubegen status` to record that.")
    if due:
        raise click.exceptions.Exit(1)


@keys.command()
@with_project()
def renew(project: Project) -> None:
    """Reissue every certificate, expired or not. The CAs keep their keys."""
    from kubegen.project import job

    extended, leaves = job.renew(project, lambda due: terminal.progress(due, "Issuing certificates"))
    for name in extended:
        click.echo(f"Extended {name}, with the same key.")
    click.echo(f"Reissued {terminal.counted(leaves, 'certificate')}.")
    click.echo("Deliver them with `kubegen keys push`, then get your own with `kubegen kubeconfig`.")


@keys.command()
@click.argument("node")
@with_project()
@click.option("--to", "folder", type=FOLDER, help="Write the files into this folder.")
@click.option("--tar", type=FILE, help="Write a tar archive; - for standard output.")
@flag("--force", help="With --tar: replace a file that is not an earlier export.")
def export(project: Project, node: str, folder: Path | None, tar: Path | None, force: bool) -> None:
    """Export NODE's key files. They are laid out as in its `keyDir`."""
    from kubegen.keys.export import export_keys

    if not (path := folder or tar) or (folder and tar):
        raise click.UsageError("Give either --to DIR or --tar FILE.")
    if str(tar) == "-" and sys.stdout.isatty():
        raise click.UsageError("A tar archive of keys does not belong on a terminal. Pipe it somewhere.")
    target = partial(click.echo, nl=False) if str(tar) == "-" else path
    export_keys(project, node, target, warn, as_tar=bool(tar), force=force)


def _keys(ctx: click.Context, parameter: click.Parameter, words: Names) -> Names:
    names = common.without_inventory(ctx, parameter, words)
    return tuple(_KEY.convert(name, parameter, ctx) for name in names)


@keys.command()
@click.argument("chosen", nargs=-1, metavar="[KEY]...", callback=_keys, shell_complete=_KEY.shell_complete)
@with_project(positional=False)
@flag("--dry-run", help="Check everything and print the steps; change nothing.")
@common.downtime_option
@common.irreversible_options
def rotate(project: Project, chosen: Names, dry_run: bool, yes: bool, **given: Any) -> None:
    """Replace keys on the running cluster. This also resumes a rotation, and recovers a lost store.

    KEY is kubernetes-ca, etcd-ca, front-proxy-ca, service-account, secrets or wireguard; all by default.
    """
    from kubegen.deploy import DeployOptions
    from kubegen.keys import rotate

    confirm = click.get_current_context().exit if dry_run else confirmation("Continue?", yes)
    rotate.rotate(project, DeployOptions(names=chosen, **given), confirm, click.echo)


keys.add_command(key_import.import_keys)
keys.add_command(deploy.push)

COMMANDS = (keys,)
