"""Read flags and settings as one program does, and record what it would stop at or ignore."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, partial
from typing import Any, NamedTuple

from kubegen.inventory.programs import grammar
from kubegen.inventory.programs.table import Program, Shape
from kubegen.inventory.reader.source import KeyPath, suggest
from kubegen.inventory.types.freeform import Arguments
from kubegen.inventory.types.values import Invalid

_OPPOSITES = (("insecure", "secure"), ("disable", "enable"), ("max", "min"))


class Finding(NamedTuple):
    at: KeyPath
    """This is a flag with its dashes, or the path of a field."""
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
    """These are the settings before any is read."""
    values: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    gates: dict[str, bool] = field(default_factory=dict)
    """These gates are set, in any way."""
    _by_flag: dict[KeyPath, str] = field(default_factory=dict)

    def stop(self, at: KeyPath | str, message: str, remedy: str, *, names_flag: bool = False) -> None:
        self.findings.append(Finding(self._written(at), message, remedy, stops=True, names_flag=names_flag))

    def warn(self, at: KeyPath | str, message: str, remedy: str) -> None:
        self.findings.append(Finding(self._written(at), message, remedy, stops=False))

    @contextmanager
    def at(self, path: KeyPath, *, stops: bool = True) -> Iterator[None]:
        try:
            yield
        except Invalid as error:
            report = self.stop if stops else self.warn
            report((*path, *error.inside), str(error), error.remedy)

    def _written(self, at: KeyPath | str) -> KeyPath:
        path: KeyPath = tuple(at.split(".")) if isinstance(at, str) else at
        for start, flag in self._by_flag.items():
            if path[: len(start)] == start:
                return (flag, *path[len(start) :])
        return path

    def is_from_flag(self, name: str) -> bool:
        return str(self._written(name)[0]).startswith("--")

    def _warn_if_negative(self, at: KeyPath, kind: object, value: Any) -> None:
        """Warn of a negative period. Many programs start with one, and fail when they first use it."""
        if str(kind).startswith("duration") and value and value < 0:
            self.warn(at, "this duration is negative", "Remove the minus sign.")

    def has(self, name: str) -> bool:
        return any(self.find(name))

    def get(self, name: str) -> Any:
        """Return the value that the program ends up with."""
        for _, value in self.find(name):
            return value
        if not name.startswith("--"):
            return next((value for _, value in _under(_defaults(self.program), name.split("."), ())), None)
        known = self.program.flags.get(name[2:], {})
        default = known.get("default", "").strip("[]")
        return grammar.flag(name[2:], known["type"], default) if default else None

    def find(self, names: str) -> Iterator[tuple[KeyPath, Any]]:
        """Yield the place and the value of all that is set under `names`, which spaces separate."""
        for name in names.split():
            yield from _under(self.values, name.split("."), ())

    def is_on(self, gate: str) -> bool:
        known = self.program.table["gates"].get(gate)
        if known is None:  # It has been on for so long that it is gone.
            return True
        whole_stage = self.gates.get(f"All{known['stage'].title()}", known["default"])
        return bool(self.gates.get(gate, whole_stage))

    def read_flags(self, arguments: Arguments) -> None:
        """Read the flags, which win over the fields that they stand for."""
        for written, texts in arguments.items():
            name = written.replace("_", "-")
            if (known := self.program.flags.get(name)) is None:
                if texts:
                    others = {other.version: other.flags for other in self.program.other_versions()}
                    remedy = unknown(name, self.program.flags, others)
                    message = f"{self.program} has no flag --{name}"
                    self.stop((f"--{written}",), message, remedy, names_flag=True)
                continue
            if self.program.name == "etcd" and texts:  # etcd gets one variable, and ignores an empty one.
                texts = tuple(filter(None, [",".join(texts)]))
            with self.at((f"--{written}",)):
                if values := [grammar.flag(name, known["type"], text) for text in texts or ()]:
                    self._set(known.get("field", f"--{name}"), f"--{written}", _joined(values))
                    self._warn_if_negative((f"--{written}",), known["type"], values[-1])

    def _set(self, name: str, flag: str, value: object) -> None:
        *parents, last = path = tuple(name.split("."))
        tree = self.values
        for parent in parents:
            tree = tree.setdefault(parent, {})
        if name == "featureGates" and isinstance(value, dict):  # Only this flag merges with its field.
            self.values["--feature-gates"] = value
            return
        tree[last], self._by_flag[path] = value, flag

    def read_file(self, data: object, shape: Shape, at: KeyPath = (), *, strict: bool = False) -> Any:
        """Return `data` without its faults. A `strict` program stops at an unknown field."""
        with self.at(at):
            if isinstance(shape, str):
                self._warn_if_negative(at, shape, value := grammar.field(shape, data))
                return value
            if not isinstance(data, type(shape)):
                wanted = "a list" if isinstance(shape, list) else "a map"
                remedy = "Write it like [a, b]." if isinstance(shape, list) else "Give it keys and values."
                raise Invalid(f"expected {wanted}, not {grammar.described(data)}", remedy)
            if isinstance(data, list) and isinstance(shape, list):
                read = partial(self.read_file, shape=shape[0], strict=strict)
                return [None if item is None else read(item, at=(*at, i)) for i, item in enumerate(data)]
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
                others = {other.version: other.fields for other in self.program.other_versions()}
                remedy = unknown(name, shape, others if shape is self.program.fields else {})
                report, effect = (self.stop, "") if strict else (self.warn, ", and ignores it")
                report((*at, name), f"{self.program} has no such field{effect}", remedy)
                continue
            value = self.read_file(given, inner, (*at, name), strict=strict)
            zero_counts = "*" in shape or not isinstance(inner, str) or inner.endswith("?")
            if value or (value is not None and (zero_counts or name in ("apiVersion", "kind"))):
                yield name, value


@cache
def _defaults(program: Program) -> Any:
    return Reading(program).read_file(program.defaults, program.fields)


def unknown(name: str, known: Iterable[str], others: Mapping[str, Iterable[str]]) -> str:
    """Return the remedy for a name that this version lacks. `others` has the names of the other versions."""
    if versions := [version for version, names in others.items() if name in names]:
        having = " and ".join(versions)
        return f"Only {having} has it. Remove it, or see the release notes for what replaces it."
    known = tuple(known)
    return suggest(name, known) if len(known) <= 12 else _nearest(name, known)


def _are_opposites(one: str, other: str) -> bool:
    """Detect names such as `min` and `max`, which look alike though neither is a typo of the other."""
    pairs = ((one, other), (other, one))
    return any(no in a and no not in b and yes in b for no, yes in _OPPOSITES for a, b in pairs)


@cache  # Thousands of nodes may have one typo.
def _nearest(name: str, known: tuple[str, ...]) -> str:
    by_lower = {entry.lower(): entry for entry in known}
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
    """Join a repeated flag's values. They add to a list or a map, and replace anything else."""
    if isinstance(values[0], list):
        return [item for part in values for item in part]
    if isinstance(values[0], dict):
        return {key: value for part in values for key, value in part.items()}
    return values[-1]
