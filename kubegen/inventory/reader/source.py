"""Track where each value stands in the inventory's file, and what has been found wrong."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from kubegen.errors import KubegenError, Problem
from kubegen.inventory.reader.document import Map, Seq
from kubegen.inventory.reader.limits import Budget

KeyPath = tuple[str | int, ...]

_NAMED_AT_MOST = 40


@dataclass
class Source:
    file: Path
    root: Map
    problems: list[Problem] = field(default_factory=list)
    # These values were refused and left out, so that the rest could still be checked.
    dropped: set[KeyPath] = field(default_factory=set)
    budget: Budget = field(default_factory=Budget)
    _above_dropped: set[KeyPath] = field(default_factory=set)

    def fork(self) -> Self:
        """Return a copy whose new problems stay its own."""
        return replace(self, problems=list(self.problems))

    def beside(self, written: str) -> Path:
        """Resolve a path that is relative to the inventory's folder."""
        return self.file.parent / (Path.home() / written[2:] if written.startswith("~/") else written)

    def locate(self, path: KeyPath) -> tuple[KeyPath, int]:
        """Return as much of `path` as the file holds, and its line."""
        tree: Any = self.root
        present: KeyPath = ()
        line = self._first_line
        for key in path:
            if isinstance(key, int) and not isinstance(tree, Seq):
                continue  # One value stood for a list.
            if not isinstance(tree, Map | Seq) or key not in tree.lines:
                break
            present, line = (*present, key), tree.lines[key]
            tree = tree.get(str(key)) if isinstance(tree, Map) else tree[int(key)]
        return present, line

    @cached_property
    def _first_line(self) -> int:
        return min(self.root.lines.values(), default=1)

    def line(self, path: KeyPath) -> int:
        return self.locate(path)[1]

    def has(self, path: KeyPath) -> bool:
        return self.locate(path)[0] == path

    def error(self, path: KeyPath, message: str, remedy: str, *, warning: bool = False) -> None:
        subject = ".".join(key for key in path if isinstance(key, str))
        text = f"{subject}: {message}" if subject else message
        self.problems.append(Problem(text, remedy, self.file, self.line(path), warning, subject))

    def warn(self, path: KeyPath, message: str, remedy: str) -> None:
        self.error(path, message, remedy, warning=True)

    def abort(self, path: KeyPath, message: str, remedy: str) -> None:
        self.error(path, message, remedy)
        self.finish()

    def drop(self, path: KeyPath) -> None:
        self.dropped.add(path)
        self._above_dropped.update(path[:length] for length in range(len(path)))

    def lost(self, *path: str) -> bool:
        """Return whether anything at, above or below `path` was dropped. A check of it would mislead."""
        return path in self._above_dropped or any(path[:end] in self.dropped for end in range(len(path) + 1))

    def finish(self) -> tuple[Problem, ...]:
        """Return the warnings. If there is any error, raise all problems in the file's order."""
        distinct = dict.fromkeys(self.problems)
        problems = sorted(distinct, key=lambda problem: (problem.warning, problem.line or 0))
        if any(not problem.warning for problem in problems):
            raise KubegenError.of(problems)
        return tuple(problems)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a remedy for a word that is not among `choices`."""
    by_lower = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=0.7):
        return f"Did you mean {by_lower[close[0]]}?"
    named = [*by_lower.values()][:_NAMED_AT_MOST] + ["and more"] * (len(by_lower) > _NAMED_AT_MOST)
    return f"Choose from: {', '.join(named)}." if named else "None is defined."
