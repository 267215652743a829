"""This command gives people access."""

from __future__ import annotations

import re
import shlex
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubegen.cli import terminal
from kubegen.cli.common import FILE, format_command, with_project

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
    from kubegen.pki import access, grants

    if user == "" or "" in groups or (groups and user is None):
        raise click.UsageError("--group needs --user, and neither may be empty.")
    if oidc and user:
        raise click.UsageError("Give either --user or --oidc.")
    if client_secret_file and not oidc:
        raise click.UsageError("--client-secret-file needs --oidc.")
    login = access.Oidc(client_secret_file) if oidc else access.Certificate(operator, user, groups, valid_for)
    result = access.give(project, login, None if str(output) == "-" else output, merge=merge, force=force)
    terminal.print_problems(result.warnings)
    if result.merged_into:
        click.echo(f"The current context of {result.merged_into} is now {result.context}.")
    click.echo(result.unsaved, nl=False)
    if user and not grants.is_admin(groups):
        click.echo(_how_to_grant(project, user), err=True)
    elif result.grant and not user:
        click.echo(
            f"This lets {result.grant.user} in until {result.grant.expires:%Y-%m-%d %H:%M} UTC.", err=True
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


COMMANDS = (kubeconfig,)
