"""Define the few forms of rule that the programs' own validation takes, beyond types."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Concatenate, ParamSpec

from kubegen.inventory.programs.reading import Reading, unknown
from kubegen.inventory.programs.validators import Validator
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.types.values import shown

P = ParamSpec("P")
Rule = Callable[[Reading], None]


def _rule(check: Callable[Concatenate[Reading, P], None]) -> Callable[P, Rule]:
    """Let `check` be called without its reading, to give a rule that takes the reading later."""
    return lambda *args, **kwargs: lambda reading: check(reading, *args, **kwargs)


@_rule
def check_values(reading: Reading, names: str, validate: Validator, *, stops: bool = True) -> None:
    """Validate each value or list item under `names`, which spaces separate."""
    for at, value in _items(reading, names):
        with reading.at(at, stops=stops):
            validate(value)


def warn_values(names: str, validate: Validator) -> Rule:
    """Only warn, for values that stop the program on some hosts, or keep it from its work."""
    return check_values(names, validate, stops=False)


def _items(reading: Reading, names: str) -> Iterator[tuple[KeyPath, Any]]:
    for at, value in reading.find(names):
        if isinstance(value, list):
            yield from (((*at, index), item) for index, item in enumerate(value) if item is not None)
        else:
            yield at, value


@_rule
def check_keys(reading: Reading, names: str, validate: Validator) -> None:
    for at, entries in _items(reading, names):
        for key in entries:
            with reading.at((*at, key)):
                validate(key)


@_rule
def listed(
    reading: Reading, names: str, kind: str, what: str, *, also: Iterable[str] = (), prefix: str = ""
) -> None:
    """Require every value to be in the table's list of that `kind`, perhaps after `prefix`."""
    program, known = reading.program, reading.program.table["names"][kind]
    for at, value in _items(reading, names):
        if (name := value.removeprefix(prefix)) not in (*known, *also):
            others = {other.version: other.table["names"][kind] for other in program.other_versions()}
            reading.stop(at, f"{program} has no {what} {shown(name)}", unknown(name, known, others))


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


@_rule
def needs(reading: Reading, name: str, other: str, when: Callable[[Any], object] = bool) -> None:
    if reading.has(name) and when(reading.get(name)) and not reading.get(other):
        reading.stop(name, f"this needs {other}", "Set that too, or remove this.")


@_rule
def excludes(reading: Reading, name: str, others: str) -> None:
    for other in others.split():
        if reading.has(name) and reading.has(other) and reading.get(name) and reading.get(other):
            reading.stop(name, f"this cannot be combined with {other}", "Keep one of them.")


@_rule
def gated(reading: Reading, names: str, gate: str, when: Callable[[Any], object] = bool) -> None:
    for at, value in reading.find(names):
        if when(value) and not reading.is_on(gate):
            reading.stop(at, f"this needs the feature gate {gate}", "Turn that on, or remove this.")


@_rule
def distinct(reading: Reading, name: str) -> None:
    seen = set()
    for at, value in _items(reading, name):
        if value in seen:
            reading.stop(at, f"{shown(value)} is given twice", "Keep one.")
        seen.add(value)


@_rule
def required(reading: Reading, name: str, *fields: str) -> None:
    """Require these fields in each map under `name`."""
    for field, (at, entries) in product(fields, _items(reading, name)):
        refused = any(finding.at == (*at, field) for finding in reading.findings)
        if field not in entries and not refused:
            reading.stop(at, f"`{field}` is missing", "Add it.")


@_rule
def when(reading: Reading, condition: Callable[[Reading], object], *rules: Rule) -> None:
    for inner in rules if condition(reading) else ():
        inner(reading)
