"""The command that gives people access."""

from __future__ import annotations

import getpass
import os
import re
import shlex
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubegen.cli import terminal
from kubegen.cli.common import FILE, format_command, with_project, write_secret
from kubegen.errors import KubegenError

if TYPE_CHECKING:
    from kubegen.project import Project


def _duration(_ctx: click.Context, _parameter: click.Parameter, value: str) -> timedelta:
    if not (found := re.fullmatch(r"([1-9][0-9]{0,4})([mhd])", value)):
        raise click.BadParameter("write it like 30m, 12h or 7d")
    return timedelta(**{{"m": "minutes", "h": "hours", "d": "days"}[found[2]]: int(found[1])})


@click.command()
@with_project()
@click.option(
    "--operator",
    metavar="NAME",
    envvar="KUBEGEN_OPERATOR",
    help="Whose admin certificate it is. Default: $KUBEGEN_OPERATOR, or your login name.",
)
@click.option("--user", help="Issue a certificate for this user, who has no rights until you grant some.")
@click.option(
    "--group", "groups", multiple=True, help="With --user: a group to put them in; may be repeated."
)
@click.option(
    "--valid-for",
    default="12h",
    show_default=True,
    callback=_duration,
    help="How long the certificate lasts.",
)
@click.option("--oidc", is_flag=True, help="Log in through the OIDC issuer, with kubelogin.")
@click.option(
    "--client-secret-file", type=FILE, help="With --oidc: the client's secret; - is standard input."
)
@click.option("--output", "-o", type=FILE, default="-", help="Write to this file, not standard output.")
@click.option("--merge", is_flag=True, help="Add it to $KUBECONFIG or ~/.kube/config, or to --output.")
@click.option("--force", is_flag=True, help="Overwrite a file or entry that kubegen did not write.")
def kubeconfig(
    project: Project,
    operator: str | None,
    user: str | None,
    groups: tuple[str, ...],
    valid_for: timedelta,
    oidc: bool,
    client_secret_file: Path | None,
    output: Path,
    merge: bool,
    force: bool,
) -> None:
    """Print or save a kubeconfig for an operator, a user or OIDC."""
    from kubegen.pki import grants, kubeconfig
    from kubegen.support import files

    if user == "" or "" in groups or (groups and user is None):
        raise click.UsageError("--group needs --user, and neither may be empty.")
    if oidc and user:
        raise click.UsageError("Give either --user or --oidc.")
    if client_secret_file and not oidc:
        raise click.UsageError("--client-secret-file needs --oidc.")
    secret = _client_secret(project, client_secret_file) if client_secret_file else None
    with project.keyring() as keyring:
        if oidc:
            person, made = None, kubeconfig.for_oidc(keyring, secret)
        else:
            name = operator or getpass.getuser()
            person = kubeconfig.user(keyring, user, groups) if user else kubeconfig.operator(keyring, name)
            made = kubeconfig.with_certificate(keyring, user or "admin", person, valid_for)
    if merge:
        while True:
            merged = kubeconfig.merged(keyring, made, _merged_files(output), force=force)
            for file in merged.changed:
                project.refuse_inside(file.path, "the kubeconfig")
                keyring.store.refuse_own(file.path)
            if merged.write():
                break
        written = [file.path for file in merged.files]
        terminal.print_problems(merged.warnings)
        click.echo(f"The current context of {merged.first.path} is now {made['current-context']}.")
    else:
        remedy = "Add to it with --merge, or replace it with --force."
        is_ours = partial(kubeconfig.is_earlier_output, keyring)
        write_secret(project, kubeconfig.dump(made), output, keyring.store, is_ours, remedy, force=force)
        written = [output] if output.is_file() else []
    with files.locked(keyring.store.root):
        keyring.store.refresh()
        kubeconfig.remember(keyring, written)
        if person:
            kubeconfig.remember_user(keyring, person.common_name, person.groups, valid_for)
    if person and (user or person.groups):  # a listed operator can be withdrawn
        terminal.print_problems(grants.warnings(groups, valid_for))
    if user and not grants.is_admin(groups):
        click.echo(_how_to_grant(project, user), err=True)
    elif person and not user:
        click.echo(
            f"This lets {person.common_name} in until {keyring.now + valid_for:%Y-%m-%d %H:%M} UTC.", err=True
        )


def _how_to_grant(project: Project, user: str) -> str:
    binding = "view-" + re.sub(r"[/%]", "-", user)
    grant = ["kubectl", f"--context=admin@{project.inventory.spec.name}", "create", "clusterrolebinding"]
    return (
        f"kubectl will answer Forbidden until an RBAC binding names {user}, or a group of theirs.\n"
        "To let them read most things in all namespaces, run this as the admin:\n"
        f"    {shlex.join([*grant, binding, '--clusterrole=view', f'--user={user}'])}\n"
        f"If you lack that context, `{format_command(project, 'kubeconfig')} --merge` adds it."
    )


def _client_secret(project: Project, file: Path) -> str:
    named = None if str(file) == "-" else file
    if named:
        project.refuse_inside(named, "the client's secret")
    remedy = "Give a file that holds the client's secret alone, on one line."
    try:
        with click.open_file(str(file), "rb") as stream:
            secret: str = stream.read().decode("utf-8-sig").strip()
    except OSError as error:
        raise KubegenError(f"cannot read the client's secret: {error.strerror}", remedy, named) from None
    except UnicodeDecodeError:
        secret = ""
    if not (secret and secret.isprintable()):
        raise KubegenError("the client's secret is not one line of text", remedy, named)
    return secret


def _merged_files(output: Path) -> list[Path]:
    if str(output) != "-":
        return [output]
    listed = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
    return [Path(each) for each in listed] or [Path.home() / ".kube/config"]


COMMANDS = (kubeconfig,)
