"""An Ansible inventory's hosts, each with its groups and the variables that win for it."""

import re
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kubegen import secrecy
from kubegen.inventory.sections.node import MAX_NODES
from kubegen.migrate.inventory import values
from kubegen.migrate.inventory.values import Value

Variables = dict[str, Value]

_RANGE = re.compile(r"\[([0-9]{1,9}|[a-zA-Z]):([0-9]{1,9}|[a-zA-Z])(?::([1-9][0-9]{0,8}))?\]")
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


def may_be_inventory(content: bytes) -> bool:
    return bool(re.search(rb"kube[_-](control.plane|master)[\"']?[\]:]", content.replace(b"\0", b"")))


@dataclass
class Host:
    name: str
    source: Value
    groups: set[str] = field(default_factory=set)
    own: Variables = field(default_factory=dict)


@dataclass
class Inventory:
    hosts: dict[str, Host] = field(default_factory=dict)
    parents: dict[str, set[str]] = field(default_factory=dict)
    variables: dict[str, Variables] = field(default_factory=dict)
    """Of each group, as far as the inventory itself holds them."""
    beside: dict[tuple[str, str], Variables] = field(default_factory=dict)
    """From group_vars and host_vars, by that folder and the owner's name."""

    def add(self, groups: Value, parent: str | None = None) -> None:
        for name, group in groups.entries.items():
            self.parents.setdefault(name, set()).update([parent] if parent else [])
            _update(self.variables.setdefault(name, {}), group["vars"])
            if group["hosts"] and not isinstance(group["hosts"].data, dict):
                raise group["hosts"].error("expected a map of hosts", "Write each as `name:`, with no dash.")
            for pattern, entry in group["hosts"].entries.items():
                self._add_hosts(name, pattern, entry)
            self.add(group["children"], name)

    def _add_hosts(self, group: str, pattern: str, entry: Value) -> None:
        with_port = re.fullmatch(r"((?:[^:\[]|\[[^\]]*\])+):([0-9]+)", pattern)
        for name in _expanded(with_port[1] if with_port else pattern, entry):
            host = self.hosts.setdefault(name, Host(name, entry))
            host.groups.add(group)
            if with_port:
                host.own["ansible_port"] = Value(entry.file, entry.line, data=with_port[2])
            _update(host.own, entry)
            if len(self.hosts) > MAX_NODES:
                raise entry.error(f"more than {MAX_NODES:,} hosts", "Kubernetes supports no more.")

    def read_beside(self, folder: Path) -> list[Value]:
        found = []
        for kind in ("group_vars", "host_vars"):
            for entry in sorted((folder / kind).glob("[!.]*")):
                owner = entry.stem if entry.suffix in (".yml", ".yaml", ".json") else entry.name
                for file in _files(entry):
                    found += (documents := values.read(file))
                    for document in documents:
                        _update(self.beside.setdefault((kind, owner), {}), document)
        return found

    def groups_of(self, host: Host) -> list[str]:
        """From the outermost to the innermost, which is the order in which their variables win."""
        depths: dict[str, int] = {}

        def depth(group: str) -> int:
            if group not in depths:
                depths[group] = 0  # which also ends a circle
                if group != "all":
                    depths[group] = 1 + max(map(depth, self.parents.get(group) or ["all"]))
            return depths[group]

        for group in ("all", *sorted(host.groups)):
            depth(group)
        return sorted(depths, key=lambda group: (depths[group], group))

    def variables_of(self, host: Host) -> Variables:
        groups = self.groups_of(host)
        levels = [
            *(self.variables.get(group, {}) for group in groups),
            *(self.beside.get(("group_vars", group), {}) for group in groups),
            host.own,
            self.beside.get(("host_vars", host.name), {}),
        ]
        found: Variables = {}
        for level in levels:
            _override(found, level)
        return found


def resolved(value: Value, variables: Mapping[str, Value]) -> Value:
    """Follows `{{ name }}` where that is the whole value. All other Jinja stays a template."""
    seen = [value]
    while (found := _REFERENCE.fullmatch(seen[-1].text)) and not secrecy.suspects_name(found[1]):
        if (target := variables.get(found[1])) is None or target in seen:
            return value
        seen.append(target)
    return seen[-1]


def _update(variables: Variables, written: Value) -> None:
    for name, value in written.entries.items():
        value.move((name.partition(" ")[0],))
    _override(variables, written.entries)


def _override(variables: Variables, later: Variables) -> None:
    for name in variables.keys() & later.keys():
        for leaf in variables[name].leaves():
            leaf.replaced = True
    variables.update(later)


def _files(entry: Path) -> list[Path]:
    found = sorted(entry.rglob("[!.]*")) if entry.is_dir() else [entry]
    is_named_as_host = entry.parent.name == "host_vars" and entry.is_file()  # with dots, and no ending
    wanted = (file for file in found if is_named_as_host or file.suffix in ("", ".yml", ".yaml", ".json"))
    return [file for file in wanted if file.is_file() and not file.name.endswith("~")]


def _expanded(pattern: str, source: Value) -> Iterator[str]:
    if not (found := _RANGE.search(pattern)):
        yield pattern
        return
    first, last, step = found[1], found[2], int(found[3] or 1)
    if first.isdecimal() and last.isdecimal() and int(first) <= int(last):
        width = len(first) if first.startswith("0") else 0
        parts = (str(number).zfill(width) for number in range(int(first), int(last) + 1, step))
    elif first.isalpha() and last.isalpha() and (start := _letter(first)) <= _letter(last):
        parts = (letter for letter in string.ascii_letters[start : _letter(last) + 1 : step])
    else:
        raise source.error("this range of hosts does not count up", "Write it like node[01:03] or node[a:c].")
    for part in parts:
        yield from _expanded(pattern[: found.start()] + part + pattern[found.end() :], source)


def _letter(letter: str) -> int:
    return string.ascii_letters.index(letter)
