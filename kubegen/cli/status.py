from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubegen.cli import common, terminal
from kubegen.cli.common import Names, Project, with_project
from kubegen.errors import format_names

if TYPE_CHECKING:
    from kubegen.status.report import MemberRow, Row, Status

# Beyond this many nodes, those that are alike share a line.
_LISTED_SINGLY = 10


def _names(ctx: click.Context, parameter: click.Parameter, words: Names) -> Names:
    # `status prod` means the folder prod, if that has an inventory. `status` changes nothing, so it may.
    if len(words) == 1 and not ctx.params.get("inventory"):
        path = Path(words[0])
        if path.is_file() or (path / "cluster.yaml").is_file():
            ctx.params["inventory"] = path
            return ()
    return common.without_inventory(ctx, parameter, words)


@click.command()
@click.argument("names", nargs=-1, metavar="[NODE or POOL]...", callback=_names)
@with_project(positional=False)
@common.json_option
def status(project: Project, names: Names, as_json: bool) -> None:
    """Show the nodes, etcd and its backups. Exit with 1 if anything needs attention.

    With names, the report and the exit status cover those nodes and what concerns the whole cluster:
    etcd's quorum, DNS, and the manifests and charts.
    """
    from kubegen.status import status

    report = status(project, names)
    if as_json:
        terminal.print_json(asdict(report))
    else:
        _print(report, singly=bool(names) or len(report.nodes) <= _LISTED_SINGLY)
        if names:
            click.echo("\nThis covers the named nodes and the cluster as a whole, not the other nodes.")
    if report.findings:
        raise click.exceptions.Exit(1)


def _print(report: Status, *, singly: bool) -> None:
    alike = defaultdict(list)
    for row in report.nodes:
        alike[row.node if singly or row.role != "worker" else (row.state, row.version)].append(row)
    headings = ("NODE", "ROLE", "STATE", "VERSION", "DISK", "CLOCK", "CERTIFICATES UNTIL")
    terminal.print_table(headings, map(_nodes, alike.values()))
    if members := [_member(row.node, row.etcd) for row in report.nodes if row.etcd]:
        click.echo()
        headings = ("MEMBER", "ROLE", "HEALTH", "SIZE", "IN USE", "SNAPSHOT", "UPLOAD")
        terminal.print_table(headings, members)
    if report.notes:
        click.echo("\nnote: ".join(["", *report.notes]))
    click.echo("\nNeeds attention:" if report.findings else "\nNothing needs attention.")
    for finding in report.findings if singly else report.attention:
        click.echo(f"- {finding}")
    for (name, finding), *more in () if singly else report.by_topic():
        others = format_names([other for other, _ in more], 3)
        click.echo(f"- {name}: {finding}" + (f" Likewise {others}." if others else ""))


def _nodes(rows: Sequence[Row]) -> Sequence[str]:
    """Return one line for these nodes, with the worst of each figure."""
    first = rows[0]
    disk = max((disk.percent for row in rows for disk in row.disks), default=None)
    clock = max((row.clock_ahead for row in rows if row.clock_ahead is not None), key=abs, default=None)
    end = min((end for row in rows for end in row.certificates.values()), default=None)
    return (
        first.node if len(rows) == 1 else f"{len(rows)} nodes",
        *(first.role, first.state, first.version or ""),
        "" if disk is None else f"{disk}%",
        "" if clock is None else f"{clock:+} s" if abs(clock) > 1 else "ok",
        f"{end:%Y-%m-%d}" if end else "",
    )


def _member(name: str, member: MemberRow) -> Sequence[str]:
    from kubegen.health.maintenance import format_duration
    from kubegen.inventory.types.sizes import format_size

    def ago(seconds: int | None) -> str:
        return "none yet" if seconds is None else f"{format_duration(seconds)} ago"

    return (
        *(name, member.role, ", ".join(member.alarms) or ("ok" if member.healthy else "no quorum")),
        *(f"{format_size(member.size)} of {format_size(member.quota)}", format_size(member.in_use)),
        *(ago(member.snapshot_age), ago(member.upload_age) if member.uploads else "off"),
    )
