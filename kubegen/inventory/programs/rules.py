"""Defines the few forms of rule that the programs' own validation takes, beyond types."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from kubegen.inventory.programs.reading import Reading, unknown
from kubegen.inventory.programs.validators import Validator
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.types.values import shown

Rule = Callable[[Reading], None]


def check_values(names: str, validate: Validator, *, stops: bool = True) -> Rule:
    """Validate each value or list item under `names`, which spaces separate."""

    def rule(reading: Reading) -> None:
        for at, value in _items(reading, names):
            with reading.at(at, stops=stops):
                validate(value)

    return rule


def warn_values(names: str, validate: Validator) -> Rule:
    """Only warn, for values that stop the program on some hosts, or keep it from its work."""
    return check_values(names, validate, stops=False)


def _items(reading: Reading, names: str) -> Iterator[tuple[KeyPath, Any]]:
    for at, value in reading.find(names):
        if isinstance(value, list):
            yield from (((*at, index), item) for index, item in enumerate(value) if item is not None)
        else:
            yield at, value


def check_keys(names: str, validate: Validator) -> Rule:

    def rule(reading: Reading) -> None:
        for at, entries in _items(reading, names):
            for key in entries:
                with reading.at((*at, key)):
                    validate(key)

    return rule


def listed(names: str, kind: str, what: str, *, also: Iterable[str] = (), prefix: str = "") -> Rule:
    """Require every value to be in the table's list of that `kind`, perhaps after `prefix`."""

    def rule(reading: Reading) -> None:
        program, known = reading.program, reading.program.table["names"][kind]
        for at, value in _items(reading, names):
            if (name := value.removeprefix(prefix)) not in (*known, *also):
                others = {other.version: other.table["names"][kind] for other in program.other_versions()}
                remedy = unknown(name, known, others)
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
        for at, value in reading.find(names):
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


def required(name: str, *fields: str) -> Rule:
    """Require these fields in each map under `name`."""

    def rule(reading: Reading) -> None:
        for field, (at, entries) in product(fields, _items(reading, name)):
            refused = any(finding.at == (*at, field) for finding in reading.findings)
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
