import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kubegen.errors import Problem

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

T = TypeVar("T")
Rows = Iterable[Sequence[str]]


def print_json(data: object) -> None:
    def encode(value: object) -> str:
        return value.isoformat() if isinstance(value, datetime) else str(value)

    click.echo(json.dumps(data, indent=2, default=encode))


def print_table(headings: Sequence[str], rows: Rows) -> None:
    _console().print(_table(headings, rows, overflow="fold"))


@contextmanager
def live(headings: Sequence[str], rows: Callable[[], Rows], *, off: bool) -> Iterator[None]:
    """On a terminal, keep a table up to date below whatever is printed meanwhile."""
    if off or not sys.stdout.isatty():
        yield
        return
    from rich.live import Live

    def table() -> "Table":
        return _table(headings, rows(), no_wrap=True)

    with Live(get_renderable=table, console=_console(), transient=True, redirect_stderr=False):
        yield


def _console() -> "Console":
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400)


def _table(headings: Sequence[str], rows: Rows, **columns: Any) -> "Table":
    from rich.table import Column, Table

    table = Table(*(Column(heading, **columns) for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    return table


def print_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        click.echo(problem, err=True)


def progress(items: Sequence[T], description: str) -> Iterable[T]:
    if not (items and sys.stderr.isatty()):
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, description, console=Console(stderr=True), transient=True)


@contextmanager
def activity(verb: str) -> Iterator[Callable[[str], None]]:
    """On a terminal, show a spinner. Give the function that names what is being worked on."""
    from rich.console import Console

    with Console(stderr=True, markup=False, quiet=not sys.stderr.isatty()).status(verb) as status:
        yield lambda subject: status.update(f"{verb} {subject}")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
