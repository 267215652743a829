"""Ask Ansible for an inventory's hosts, with their groups and the variables that win for each.

Ansible reads a copy in which each value is replaced by the number of the map that holds it. So it sees no
secret and no template, and its answer leads back to the value's own text, file and line.
"""

import json
import math
import os
import re
import shlex
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

from kubegen import secrecy
from kubegen.errors import KubegenError
from kubegen.inventory.sections.node import MAX_NODES
from kubegen.migrate.inventory import values
from kubegen.migrate.inventory.values import Value
from kubegen.support import files, process

Variables = dict[str, Value]

_PROGRAM = "ansible-inventory"
_RANGE = re.compile(r"\[([0-9]{0,9}|[a-zA-Z]):([0-9]{1,9}|[a-zA-Z])(?::([1-9][0-9]{0,8}))?\]")
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_SUFFIXES = ("", ".yml", ".yaml", ".json")
_TOO_MANY = (f"more than {MAX_NODES:,} hosts", "Kubernetes supports no more.")


@dataclass
class Host:
    name: str
    source: Value
    groups: set[str]
    scopes: list[Value]  # the maps of variables that apply to it, whether or not their values win
    variables: Variables = field(default_factory=dict)


class Inventory:
    """This holds the hosts of some inventories. `implied` gives groups one more parent each."""

    def __init__(self, documents: list[Value], implied: list[tuple[str, str]]):
        self.scopes: dict[str, Value] = {}  # each map of variables, by its name in Ansible's copy
        self.documents_beside: list[Value] = []
        self._host_entries: set[Value] = set()
        self._parents: set[tuple[str, str]] = set()
        copy: dict[str, str] = {}
        for number, folder in enumerate(dict.fromkeys(document.file.parent for document in documents)):
            for index, document in enumerate(documents):
                if document.file.parent == folder:
                    copy[f"{number}/{index}.json"] = json.dumps(self._copy_groups(document, "all"))
            copy |= {f"{number}/{name}": text for name, text in self._copy_beside(folder)}
        more: dict[str, Any] = {}
        for child, parent in implied:
            if (parent, child) not in self._parents:  # Ansible refuses a circle
                more.setdefault(parent, {"children": {}})["children"][child] = None
        groups = list_inventory(copy | {"implied.json": json.dumps(more)}, documents[0].file)
        winners = groups.pop("_meta")["hostvars"]
        if len(winners) > MAX_NODES:
            raise documents[0].error(*_TOO_MANY)
        members = {group: dict.fromkeys(_members(groups, group)) for group in groups}
        groups_of = {name: {group for group in groups if name in members[group]} for name in members["all"]}
        hosts = (self._host(name, own, winners[name]) for name, own in groups_of.items())
        self.hosts = sorted(hosts, key=attrgetter("source.file", "source.line"))

    def _copy_groups(self, groups: Value, parent: str) -> dict[str, Any]:
        copy = {}
        for name, group in groups.entries.items():
            self._parents.add((name, parent))
            if group["hosts"] and not isinstance(group["hosts"].data, dict):
                raise group["hosts"].error("expected a map of hosts", "Write each as `name:`, with no dash.")
            variables: dict[str, Any] = self._copy_variables(group["vars"])
            if (priority := group["vars.ansible_group_priority"]).text:
                variables["ansible_group_priority"] = priority.use()
            hosts = {}
            for pattern, entry in group["hosts"].entries.items():
                check_ranges(pattern, entry)
                self._host_entries.add(entry)
                hosts[pattern] = self._copy_variables(entry)
            children = self._copy_groups(group["children"], name)
            copy[name] = {"vars": variables, "hosts": hosts, "children": children}
        return copy

    def _copy_beside(self, folder: Path) -> Iterator[tuple[str, str]]:
        """Yield the name and the copy of all in group_vars and host_vars that Ansible may read."""
        for entry in sorted([*folder.glob("group_vars/[!.]*"), *folder.glob("host_vars/[!.]*")]):
            if entry.is_dir():
                yield f"{entry.relative_to(folder)}/", ""
            for file in sorted(entry.rglob("[!.]*")) if entry.is_dir() else [entry]:
                is_named = file.suffix in _SUFFIXES or file.parent == folder / "host_vars"  # a host has dots
                if is_named and file.is_file() and not file.name.endswith("~"):
                    variables: dict[str, str] = {}
                    for document in values.read(file):
                        self.documents_beside.append(document)
                        variables |= self._copy_variables(document)
                    yield str(file.relative_to(folder)), json.dumps(variables)

    def _copy_variables(self, scope: Value) -> dict[str, str]:
        """Give each variable the name of its map. One more variable, which nothing overrides, is so named."""
        self.scopes[label := f"kubegen_scope_{len(self.scopes)}"] = scope
        for name, value in scope.entries.items():
            value.move((name.partition(" ")[0],))
        return dict.fromkeys([label, *filter(str.isidentifier, scope.entries)], label)

    def _host(self, name: str, groups: set[str], winners: dict[str, Any]) -> Host:
        scopes = {label: self.scopes[label] for label in winners if label in self.scopes}
        source = min(self._host_entries.intersection(scopes.values()), key=attrgetter("file", "line"))
        host = Host(name, source, groups, list(scopes.values()))
        if isinstance(port := winners.get("ansible_port"), int):  # it was written as name:port
            host.variables["ansible_port"] = source.derive(str(port))
        for scope in scopes.values():
            for variable, value in scope.entries.items():
                if scopes.get(str(winners.get(variable))) is scope:
                    host.variables[variable] = value
                elif variable in winners:
                    value.mark_replaced()
        return host


class Refused(KubegenError):
    """Ansible cannot read an inventory. Its `output` may quote a secret, and is never shown."""

    def __init__(self, source: Path, output: str):
        remedy = f"To see why, run `{_PROGRAM} --list -i {shlex.quote(str(source))}`."
        super().__init__("Ansible cannot read this inventory", remedy, source)
        self.output = output


def list_inventory(contents: Mapping[str, str], source: Path, *options: str) -> dict[str, Any]:
    """Return what `--list` prints for `contents`, which stand for the user's file `source`.

    The files outside group_vars and host_vars are the inventories. A name that ends in a slash is a folder.
    Ansible would run inventory scripts, the plug-ins beside an inventory or in ~/.ansible, and whatever an
    ansible.cfg or an ANSIBLE_* variable names. So it gets a folder and settings of its own.
    """
    # pipx and uv do not put the programs of a dependency on the PATH.
    if not (program := shutil.which(_PROGRAM, path=sysconfig.get_path("scripts")) or shutil.which(_PROGRAM)):
        raise KubegenError(f"{_PROGRAM} is not on the PATH", "Install ansible-core, then try again.")
    with tempfile.TemporaryDirectory(prefix="kubegen-") as scratch:
        for name, text in {**contents, "ansible.cfg": ""}.items():
            files.make_folder(Path(scratch, name.rpartition("/")[0]), private=True)
            if not name.endswith("/"):
                Path(scratch, name).write_text(text, encoding="utf-8")
        settings = {
            "ANSIBLE_CONFIG": f"{scratch}/ansible.cfg",
            "ANSIBLE_HOME": scratch,
            "ANSIBLE_INVENTORY_PLUGINS": f"{scratch}/plugins",
            "ANSIBLE_VARS_PLUGINS": f"{scratch}/plugins",
            "ANSIBLE_INVENTORY_ENABLED": "yaml,ini",
            "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",  # Ansible insists on UTF-8
        }
        inherited = (name for name in os.environ.keys() - settings if name.lstrip("_").startswith("ANSIBLE_"))
        command = ["env", *(f"-u{name}" for name in inherited), os.path.realpath(program), "--list", *options]
        command += [f"--inventory={name}" for name in contents if "_vars/" not in name]
        result = process.run(command, env=settings, cwd=Path(scratch), check=False)
    if result.returncode:
        raise Refused(source, " ".join(result.stderr.decode(errors="replace").split()))
    return dict(json.loads(result.stdout))


def _members(groups: dict[str, Any], name: str) -> Iterator[str]:
    yield from groups.get(name, {}).get("hosts", ())
    for child in groups.get(name, {}).get("children", ()):
        yield from _members(groups, child)


def may_be_inventory(content: bytes) -> bool:
    return bool(re.search(rb"kube[_-](control.plane|master)[\"']?[\]:]", content.replace(b"\0", b"")))


def check_ranges(pattern: str, source: Value) -> None:
    """Refuse a range of hosts that Ansible would skip in silence, or would take hours to expand."""
    count = math.prod(
        len(range(_position(first), _position(last) + 1, int(step or 1)))
        for first, last, step in _RANGE.findall(pattern)
    )
    if not count:
        raise source.error("this range of hosts does not count up", "Write it like node[01:03] or node[a:c].")
    if count > MAX_NODES:
        raise source.error(*_TOO_MANY)


def _position(bound: str) -> int:
    return ord(bound.swapcase()) if bound.isalpha() else int(bound or 0)  # Ansible counts a-z, then A-Z


def follow_reference(value: Value, variables: Mapping[str, Value]) -> Value:
    """Follow `{{ name }}` where that is the whole value. All other Jinja stays a template."""
    seen = [value]
    while (match := _REFERENCE.fullmatch(seen[-1].text)) and not secrecy.suspects_name(match[1]):
        if (target := variables.get(match[1])) is None or target in seen:
            return value
        seen.append(target)
    return seen[-1]
