"""What one program makes of its flags and settings: their values, and what it would stop at or ignore."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple

from kubegen.inventory.programs import grammar
from kubegen.inventory.programs.table import Program, Shape
from kubegen.inventory.reader.source import KeyPath, suggest
from kubegen.inventory.types.freeform import Arguments
from kubegen.inventory.types.values import Invalid

_OPPOSITES = (("insecure", "secure"), ("disable", "enable"), ("max", "min"))


class Finding(NamedTuple):
    at: KeyPath
    """A flag with its dashes, or the path of a field."""
    message: str
    remedy: str
    stops: bool
    names_flag: bool = False
    """The message already says which flag it is about."""


@dataclass
class Reading:
    """A name is a flag with its dashes, or a field's path with dots. A path goes through lists unseen."""

    program: Program
    written: Mapping[str, Any] = field(default_factory=dict)
    """The settings, before any is read."""
    values: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    gates: dict[str, bool] = field(default_factory=dict)
    """Those that are set, in any way."""
    _by_flag: dict[KeyPath, str] = field(default_factory=dict)

    def stop(self, at: KeyPath | str, message: str, remedy: str, *, names_flag: bool = False) -> None:
        self.findings.append(Finding(self._written(at), message, remedy, stops=True, names_flag=names_flag))

    def warn(self, at: KeyPath | str, message: str, remedy: str) -> None:
        self.findings.append(Finding(self._written(at), message, remedy, stops=False))

    @contextmanager
    def at(self, path: KeyPath) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            self.stop((*path, *error.inside), str(error), error.remedy)

    def _written(self, at: KeyPath | str) -> KeyPath:
        path: KeyPath = tuple(at.split(".")) if isinstance(at, str) else at
        for start, flag in self._by_flag.items():
            if path[: len(start)] == start:
                return (flag, *path[len(start) :])
        return path

    def is_from_flag(self, name: str) -> bool:
        return str(self._written(name)[0]).startswith("--")

    def _doubt_if_negative(self, at: KeyPath, kind: object, value: Any) -> None:
        """Many a program starts with such a period, and fails when it first uses it."""
        if str(kind).startswith("duration") and value and value < 0:
            self.warn(at, "this duration is negative", "Remove the minus sign.")

    def has(self, name: str) -> bool:
        return any(self.each(name))

    def get(self, name: str) -> Any:
        """The value that the program ends up with."""
        for _, value in self.each(name):
            return value
        if not name.startswith("--"):
            return next((value for _, value in _under(_defaults(self.program), name.split("."), ())), None)
        known = self.program.flags.get(name[2:], {})
        default = known.get("default", "").strip("[]")
        return grammar.flag(name[2:], known["type"], default) if default else None

    def each(self, name: str) -> Iterator[tuple[KeyPath, Any]]:
        """What was given under this name, and where."""
        return _under(self.values, name.split("."), ())

    def is_on(self, gate: str) -> bool:
        known = self.program.table["gates"].get(gate)
        if known is None:  # it has been on for so long that it is gone
            return True
        whole_stage = self.gates.get(f"All{known['stage'].title()}", known["default"])
        return bool(self.gates.get(gate, whole_stage))

    def read_flags(self, arguments: Arguments) -> None:
        """They win over the fields that they stand for."""
        for written, texts in arguments.items():
            name = written.replace("_", "-")
            if (known := self.program.flags.get(name)) is None:
                if texts:
                    others = {each.version: each.flags for each in self.program.other_versions()}
                    remedy = unknown(name, self.program.flags, others)
                    self.stop(
                        (f"--{written}",), f"{self.program} has no flag --{name}", remedy, names_flag=True
                    )
                continue
            if self.program.name == "etcd" and texts:  # it gets one variable, and ignores an empty one
                texts = tuple(filter(None, [",".join(texts)]))
            with self.at((f"--{written}",)):
                if values := [grammar.flag(name, known["type"], text) for text in texts or ()]:
                    self._set(known.get("field", f"--{name}"), f"--{written}", _joined(values))
                    self._doubt_if_negative((f"--{written}",), known["type"], values[-1])

    def _set(self, name: str, flag: str, value: object) -> None:
        *parents, last = path = tuple(name.split("."))
        tree = self.values
        for parent in parents:
            tree = tree.setdefault(parent, {})
        if name == "featureGates" and isinstance(value, dict):  # the only one that merges
            self.values["--feature-gates"] = value
            return
        tree[last], self._by_flag[path] = value, flag

    def read_file(self, data: object, shape: Shape, at: KeyPath = (), *, strict: bool = False) -> Any:
        """`data`, less all that is wrong with it. A `strict` program stops at an unknown field."""
        with self.at(at):
            if isinstance(shape, str):
                self._doubt_if_negative(at, shape, value := grammar.field(shape, data))
                return value
            if not isinstance(data, type(shape)):
                wanted = "a list" if isinstance(shape, list) else "a map"
                remedy = "Write it like [a, b]." if isinstance(shape, list) else "Give it keys and values."
                raise Invalid(f"expected {wanted}, not {grammar.described(data)}", remedy)
            if isinstance(data, list) and isinstance(shape, list):
                items = enumerate(data)
                return [
                    x if x is None else self.read_file(x, shape[0], (*at, i), strict=strict) for i, x in items
                ]
            if isinstance(data, dict) and isinstance(shape, dict):
                return dict(self._fields(data, shape, at, strict))
        return None

    def _fields(
        self, data: dict[str, Any], shape: dict[str, Shape], at: KeyPath, strict: bool
    ) -> Iterator[tuple[str, Any]]:
        for name, given in data.items():
            if given is None:
                continue
            if (inner := shape.get(name, shape.get("*"))) is None:
                others = {each.version: each.fields for each in self.program.other_versions()}
                remedy = unknown(name, shape, others if shape is self.program.fields else {})
                if strict:
                    self.stop((*at, name), f"{self.program} has no such field", remedy)
                else:
                    self.warn((*at, name), f"{self.program} has no such field, and ignores it", remedy)
                continue
            value = self.read_file(given, inner, (*at, name), strict=strict)
            zero_counts = "*" in shape or not isinstance(inner, str) or inner.endswith("?")
            if value or (value is not None and (zero_counts or name in ("apiVersion", "kind"))):
                yield name, value


@cache
def _defaults(program: Program) -> Any:
    return Reading(program).read_file(program.defaults, program.fields)


def unknown(name: str, known: Iterable[str], others: Mapping[str, Iterable[str]]) -> str:
    """The remedy for a name that this version lacks. `others` has the names of the other versions."""
    if versions := [version for version, names in others.items() if name in names]:
        return (
            f"Only {' and '.join(versions)} has it. Remove it, or see the release notes for what replaces it."
        )
    if len(known := list(known)) <= 12:
        return suggest(name, known)
    return _nearest(name, tuple(known))


def _are_opposites(one: str, other: str) -> bool:
    """Such names are spelt much alike, but neither is a typo of the other."""
    pairs = ((one, other), (other, one))
    return any(no in a and no not in b and yes in b for no, yes in _OPPOSITES for a, b in pairs)


@cache  # thousands of nodes may have one typo
def _nearest(name: str, known: tuple[str, ...]) -> str:
    by_lower = {each.lower(): each for each in known}
    close = get_close_matches(name[:100].lower(), by_lower, n=1, cutoff=0.75)
    if close and not _are_opposites(name.lower(), close[0]):
        return f"Did you mean {by_lower[close[0]]}?"
    return "Remove it. If an earlier version had it, the release notes say what replaces it."


def _under(tree: Any, names: list[str], at: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    if not names:
        yield from [(at, tree)] if tree is not None else ()
    elif isinstance(tree, list):
        for index, item in enumerate(tree):
            yield from _under(item, names, (*at, index))
    elif isinstance(tree, dict):
        for key in tree if names[0] == "*" else tree.keys() & names[:1]:
            yield from _under(tree[key], names[1:], (*at, key))


def _joined(values: list[Any]) -> Any:
    """A flag that is repeated adds to a list or a map, and replaces anything else."""
    if isinstance(values[0], list):
        return [item for each in values for item in each]
    if isinstance(values[0], dict):
        return {key: value for each in values for key, value in each.items()}
    return values[-1]
