"""Define the one error type, and the problems that it carries."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubegen.secrecy import masked

SEE_STATUS = "Run `kubegen status` for details."


@dataclass(frozen=True)
class Problem:
    """A problem says what is wrong, how to fix it, and where it is."""

    message: str
    remedy: str = ""
    file: Path | None = None
    line: int | None = None
    warning: bool = False
    key: str = ""
    """This key of the inventory is at fault, and the message starts with it."""

    def __post_init__(self) -> None:
        for field in ("message", "remedy"):
            object.__setattr__(self, field, masked(getattr(self, field)))

    @property
    def reason(self) -> str:
        return self.message.removeprefix(f"{self.key}: ")

    def __str__(self) -> str:
        where = "".join(f"{part}:" for part in (self.file, self.line) if part)
        text = f"{where} {'warning' if self.warning else 'error'}: {self.message}".lstrip()
        return f"{text}\n    {self.remedy}" if self.remedy else text


class KubegenError(Exception):
    """kubegen refused or failed. The command line prints `problems` and exits with 1."""

    def __init__(self, message: str, remedy: str = "", file: Path | None = None, line: int | None = None):
        super().__init__(masked(message))
        self.problems: tuple[Problem, ...] = (Problem(message, remedy, file, line),)

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        error = cls("several problems")
        error.problems = tuple(problems)
        return error

    @property
    def message(self) -> str:
        return self.problems[0].message

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@contextmanager
def followed_by(message: str, remedy: str) -> Iterator[None]:
    """Add this problem to any error in the block."""
    try:
        yield
    except KubegenError as error:
        raise KubegenError.of([*error.problems, Problem(message, remedy)]) from None


def format_names(names: Sequence[str], at_most: int = 8) -> str:
    """List the first names for a message, and count the rest."""
    more = len(names) - at_most
    return ", ".join(names[:at_most]) + (f" and {more} more" if more > 0 else "")
