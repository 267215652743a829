"""Makes flags, settings and gates to try on a program: every name in its table, with good and bad values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from kubegen.inventory.programs import checking
from kubegen.inventory.programs.table import Program
from kubegen.inventory.sections import owned
from kubegen.inventory.types.section import merge

from . import values

OWNED = {
    "etcd": owned.ETCD_FLAGS,
    "kube-apiserver": owned.API_SERVER_FLAGS,
    "kube-controller-manager": owned.CONTROLLER_MANAGER_FLAGS,
    "kube-scheduler": owned.SCHEDULER_FLAGS | owned.SCHEDULER_SETTINGS,
    "kubelet": owned.KUBELET_FLAGS | owned.KUBELET_SETTINGS,
    "kube-proxy": owned.KUBE_PROXY_SETTINGS,
}


@dataclass(frozen=True)
class Sample:
    flags: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    gates: dict = field(default_factory=dict)
    names: frozenset[str] = frozenset()

    def __add__(self, other: "Sample") -> "Sample":
        settings = merge(self.settings, other.settings)
        return Sample(self.flags | other.flags, settings, self.gates | other.gates, self.names | other.names)

    def __repr__(self) -> str:
        return " ".join(repr(part) for part in (self.flags, self.settings, self.gates) if part)

    def verdict(self, program: Program) -> str:
        findings = checking.check(program, self.flags, self.settings, self.gates)
        return "error" if any(finding.stops for finding in findings) else "warning" if findings else "silent"


def single(program: Program) -> list[Sample]:
    """Return samples that each have one name, or a few that belong together."""
    samples = [*_flags(program), *_fields(program, program.fields, ())]
    for together in values.TOGETHER.get(program.name, ()):
        flags = {name[2:]: (value,) for name, value in together.items() if name.startswith("--")}
        settings = {name: value for name, value in together.items() if not name.startswith("--")}
        samples.append(Sample(flags, settings, names=frozenset(together)))
    return samples


def gates(program: Program) -> list[Sample]:
    names = [
        name for name in (*program.table["gates"], "NoSuchGate") if not re.fullmatch(values.HOST_GATES, name)
    ]
    shared = [name for name in names if name not in program.lacks_gates]  # The modules do the same.
    return [Sample(gates={name: on}, names=frozenset([name])) for name in shared for on in (True, False)]


def _is_free(program: Program, name: str) -> bool:
    is_owned = any(
        fnmatchcase(name, f"{pattern}*" if "." in pattern else pattern) for pattern in OWNED[program.name]
    )
    return not (is_owned or re.fullmatch(values.OF_THE_HOST, name))


def _flags(program: Program) -> Iterator[Sample]:
    if program.name == "kube-proxy":  # It takes no flags beside a file.
        return
    for name, known in (program.flags | {"no-such-flag": {"type": "bool"}}).items():
        if _is_free(program, name) and _is_free(program, known.get("field", name)):
            pool = values.FLAGS.get(
                re.sub(r"^u?int\d*$|^float\d*$", "number", known["type"]), values.FLAGS["string"]
            )
            for text in (*pool, *values.NAMED.get(name, ())):
                yield Sample({name: (text,)}, names=frozenset([f"--{name}", known.get("field", f"--{name}")]))


def _fields(program: Program, shape: dict, above: tuple[str, ...]) -> Iterator[Sample]:
    for key, inner in shape.items():
        if not _is_free(program, name := ".".join((*above, key))):
            continue
        if isinstance(inner, dict) and "*" not in inner:
            yield from _fields(program, inner, (*above, key))
            pool = ["text"]
        elif isinstance(inner, str):
            pool = values.FIELDS[re.sub(r"^u?int\d*$|^float\d*$", "number", inner.rstrip("?"))]
        elif isinstance(inner, list):
            pool = [[], "text", ["nonsense"]]
        else:
            pool = [{}, ["text"], {"nonsense": "1"}]
        for value in (*pool, *values.NAMED.get(name, ())):
            for parent in reversed((*above, key)):
                value = {parent: value}
            yield Sample(settings=value, names=frozenset([name]))


def packed(program: Program, samples: list[Sample], size: int) -> Iterator[Sample]:
    """Pack the silent samples into groups that are silent too, so that one start tries many."""
    while samples:
        group, left, count = Sample(), [], 0
        for sample in samples:
            fits = count < size and not any(_overlap(a, b) for a in group.names for b in sample.names)
            if fits and not _shares_a_port(group + sample) and (group + sample).verdict(program) == "silent":
                group, count = group + sample, count + 1
            else:
                left.append(sample)
        samples = left
        yield group


def _shares_a_port(sample: Sample) -> bool:
    """Detect a clash of ports. The check of a node's listeners refuses it, and no program's own rules do."""
    first, second = (
        str(sample.flags.get(flag, [sample.settings.get(name)])[-1])
        for flag, name in (("port", "port"), ("read-only-port", "readOnlyPort"))
    )
    return first == second and first.isdigit() and first != "0"


def _overlap(first: str, second: str) -> bool:
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")
