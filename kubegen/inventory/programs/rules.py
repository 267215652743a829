"""What the programs' own validation asks beyond types, in the few forms that it takes."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from kubegen.inventory.programs.reading import Reading, unknown
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.types.values import Invalid, shown

Rule = Callable[[Reading], None]
Test = Callable[[Any], object]
"""Raises `Invalid` for a value that stops the program."""


def each(names: str, test: Test) -> Rule:
    """Tests what is given under any of `names`, which spaces separate; of a list, every item."""

    def rule(reading: Reading) -> None:
        for at, value in _items(reading, names):
            with reading.at(at):
                test(value)

    return rule


def doubt(names: str, test: Test) -> Rule:
    """Like `each`, for values that stop it only on some hosts or keep it from its work."""

    def rule(reading: Reading) -> None:
        for at, value in _items(reading, names):
            try:
                test(value)
            except Invalid as error:
                reading.warn(at, str(error), error.remedy)

    return rule


def _items(reading: Reading, names: str) -> list[tuple[KeyPath, Any]]:
    found: list[tuple[KeyPath, Any]] = []
    for at, value in (pair for name in names.split() for pair in reading.each(name)):
        found += [((*at, i), x) for i, x in enumerate(value)] if isinstance(value, list) else [(at, value)]
    return [(at, value) for at, value in found if value is not None]


def keys(names: str, test: Test) -> Rule:
    """Tests the keys of these maps."""

    def rule(reading: Reading) -> None:
        for at, entries in _items(reading, names):
            for key in entries:
                with reading.at((*at, key)):
                    test(key)

    return rule


def between(low: float, high: float = float("inf"), unit: str = "") -> Test:
    def test(value: float) -> None:
        if not low <= value <= high:
            span = f"at least {low:.12g}{unit}"
            span = span if high == float("inf") else f"{low:.12g}{unit} to {high:.12g}{unit}"
            raise Invalid(f"{value:.12g}{unit} is out of range", f"Give {span}.")

    return test


def positive(value: float) -> None:
    if value <= 0:
        raise Invalid("this must be more than zero", "Raise it, or remove it.")


def not_negative(value: float) -> None:
    if value < 0:
        raise Invalid("this must not be negative", "Raise it, or remove it.")


def one_of(*choices: str) -> Test:
    def test(value: str) -> None:
        if value not in choices:
            raise Invalid(f"{shown(value)} is not a choice here", unknown(value, filter(None, choices), {}))

    return test


def like(pattern: str, example: str) -> Test:
    def test(value: str) -> None:
        if not re.fullmatch(pattern, value):
            raise Invalid(f"{shown(value)} cannot be used here", f"Write it like {example}.")

    return test


def never(remedy: str) -> Test:
    def test(value: object) -> None:
        if value:
            raise Invalid("this does not work", remedy)

    return test


def listed(names: str, kind: str, what: str, *, also: Iterable[str] = (), prefix: str = "") -> Rule:
    """Every value is in the table's list of that `kind`, perhaps after `prefix`."""

    def rule(reading: Reading) -> None:
        program = reading.program
        for at, value in _items(reading, names):
            if (name := value.removeprefix(prefix)) not in (*program.table["names"][kind], *also):
                others = {each.version: each.table["names"][kind] for each in program.other_versions()}
                remedy = unknown(name, program.table["names"][kind], others)
                reading.stop(at, f"{program} has no {what} {shown(name)}", remedy)

    return rule


@dataclass(frozen=True)
class Below:
    """`lower` times `factor` stays under `upper`, whichever of them is given."""

    lower: str
    upper: str
    or_equal: bool = False
    factor: float = 1

    def __call__(self, reading: Reading) -> None:
        if given := [name for name in (self.lower, self.upper) if reading.has(name)]:
            low, high = reading.get(self.lower), reading.get(self.upper)
            if low is None or high is None or low * self.factor < high:
                return
            if not (self.or_equal and low * self.factor == high):
                times = f"{self.factor:g} times " * (self.factor != 1)
                relation = "at least" if self.or_equal else "more than"
                message = f"{self.upper} ({high:g}) must be {relation} {times}{self.lower} ({low:g})"
                reading.stop(given[0], message, "Set both.", names_flag=given[0].startswith("--"))


def needs(name: str, other: str, when: Callable[[Any], object] = bool) -> Rule:
    def rule(reading: Reading) -> None:
        if reading.has(name) and when(reading.get(name)) and not reading.get(other):
            reading.stop(name, f"this needs {other}", "Set that too, or remove this.")

    return rule


def excludes(name: str, others: str) -> Rule:
    def rule(reading: Reading) -> None:
        for other in others.split():
            if reading.has(name) and reading.has(other) and reading.get(name) and reading.get(other):
                reading.stop(name, f"this cannot be combined with {other}", "Keep one of them.")

    return rule


def gated(names: str, gate: str, when: Callable[[Any], object] = bool) -> Rule:
    def rule(reading: Reading) -> None:
        for at, value in (pair for name in names.split() for pair in reading.each(name)):
            if when(value) and not reading.is_on(gate):
                reading.stop(at, f"this needs the feature gate {gate}", "Turn that on, or remove this.")

    return rule


def distinct(name: str) -> Rule:
    def rule(reading: Reading) -> None:
        seen = set()
        for at, value in _items(reading, name):
            if value in seen:
                reading.stop(at, f"{shown(value)} is given twice", "Keep one.")
            seen.add(value)

    return rule


def required(name: str, field: str) -> Rule:
    """Each map under `name` has this field."""

    def rule(reading: Reading) -> None:
        for at, entries in _items(reading, name):
            refused = any(each.at == (*at, field) for each in reading.findings)
            if field not in entries and not refused:
                reading.stop(at, f"`{field}` is missing", "Add it.")

    return rule


def ignored(names: str, remedy: str) -> Rule:
    def rule(reading: Reading) -> None:
        for name in filter(reading.has, names.split()):
            reading.warn(name, f"{reading.program.name} ignores this", remedy)

    return rule


def when(condition: Callable[[Reading], object], *rules: Rule) -> Rule:
    def rule(reading: Reading) -> None:
        for inner in rules if condition(reading) else ():
            inner(reading)

    return rule
