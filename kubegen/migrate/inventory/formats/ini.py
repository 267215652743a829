"""Have Ansible read an INI inventory, and give it the shape of a YAML one.

Ansible reports no lines. So it reads a copy in which each `=` has its line's number before it.
"""

import json
import re
from bisect import bisect_left
from pathlib import Path
from typing import Any

from kubegen.errors import KubegenError
from kubegen.inventory.reader.document import Plain
from kubegen.migrate.inventory.formats import ansible
from kubegen.migrate.inventory.values import Value

_OWN_GROUP = re.compile(rb"\[kube[_-](control[_-]plane|master|node)(:children)?\]")
_HEADING = re.compile(r"\[[^\s:\]]+(?::(hosts|vars|children))?\]\s*(#.*)?")
_NUMBER = re.compile("\ue000([0-9]+)\ue001")  # no inventory holds these characters, which are for private use
# Ansible's words for a fault are mapped to ours, which quote nothing.
_FAULTS = {
    "Expected key=value": ("expected name=value here", "Put quotes around a value that holds spaces."),
    "No closing quotation": ("a quotation on this line does not end", "Close it."),
    "equal-length": ("the ends of this range of hosts differ in length", "Write it like node[001:100]."),
}


def is_inventory(content: bytes) -> bool:
    """Recognise one in UTF-16 too, so that the refusal can name the cause."""
    return bool(_OWN_GROUP.search(content.replace(b"\0", b"")))


def read(file: Path, content: bytes) -> Value:
    try:
        lines = _numbered(file, content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise KubegenError("this is not UTF-8 text", "Save it as UTF-8.", file, line) from None
    try:
        groups = _list(file, lines)
    except ansible.Refused as refusal:
        raise _locate(file, lines, refusal) from None
    variables = groups.pop("_meta")["hostvars"]
    shared: dict[str, Value] = {}
    hosts = {name: _variables(file, written, shared) for name, written in variables.items()}
    tree: dict[str, Value] = {}
    for name, group in groups.items():
        own = Value(file, 1, data={host: hosts[host] for host in group.get("hosts", ())})
        children = Value(file, 1, data={child: Value(file, 1) for child in group.get("children", ())})
        scope = _variables(file, group.get("vars", {}), shared)
        tree[name] = Value(file, 1, data={"hosts": own, "children": children, "vars": scope})
    return Value(file, 1, data=tree)


def _numbered(file: Path, text: str) -> list[str]:
    """Put in the lines' numbers. A host's line also gets a variable without a name, in case it has none."""
    lines, section = [], "hosts"
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if heading := _HEADING.fullmatch(line):
            section = heading[1] or "hosts"
        elif line.startswith("[") and not re.match(r"\[\w+:\w+(:\d+)?\][\w.-]", line):
            remedy = "Write [name], [name:children] or [name:vars]."
            raise KubegenError("this is not a group's heading", remedy, file, number)
        elif section == "vars":
            line = re.sub(r"\s*=", f"\ue000{number}\ue001=", line, count=1)
        elif section == "hosts" and (host := re.match(r"[^\s#;]+", line)):
            ansible.check_ranges(host[0], Value(file, number))
            line = f"{host[0]} = {line[host.end() :]}".replace("=", f"\ue000{number}\ue001=")
        lines.append(line)
    return lines


def _list(file: Path, lines: list[str]) -> dict[str, Any]:
    return ansible.list_inventory({"hosts.ini": "\n".join(lines)}, file, "--export")


def _locate(file: Path, lines: list[str], refusal: ansible.Refused) -> KubegenError:
    """Find the line at fault, as the shortest beginning of the file that Ansible refuses for that fault."""
    if "undefined group" in refusal.output:
        return KubegenError("a group is named that has no heading of its own", "Add its [name].", file)
    if not (words := next((words for words in _FAULTS if words in refusal.output), None)):
        return refusal

    def has_fault(length: int) -> bool:
        try:
            _list(file, lines[:length])
        except ansible.Refused as error:
            return words in error.output
        return False

    return KubegenError(*_FAULTS[words], file, bisect_left(range(len(lines)), True, key=has_fault))


def _variables(file: Path, written: dict[str, Any], shared: dict[str, Value]) -> Value:
    """Return the variables of a host or a group. The hosts of a range get `shared` values."""
    lines = {name: int(match[1]) for name in written if (match := _NUMBER.search(name))}
    result = Value(file, min(lines.values(), default=1), data={})
    for numbered in sorted(written, key=lambda numbered: lines.get(numbered, 0)):
        if not (name := _NUMBER.sub("", numbered)):
            continue
        data = Plain(written[numbered]) if isinstance(written[numbered], str) else written[numbered]
        value = _value(file, lines.get(numbered, result.line), data)
        if earlier := result.entries.get(name):  # the later wins, and the earlier is still accounted for
            earlier.mark_replaced()
            result.entries[f"{name} {len(result.entries)}"] = earlier
        result.entries[name] = shared.setdefault(f"{numbered} {data}", value)
    return result


def _value(file: Path, line: int, data: Any) -> Value:
    if isinstance(data, dict):
        data = {_NUMBER.sub("", key): _value(file, line, inner) for key, inner in data.items()}
    elif isinstance(data, list):
        data = [_value(file, line, item) for item in data]
    elif isinstance(data, str):
        data = type(data)(_NUMBER.sub("", data))
    elif data is not None:
        data = Plain(json.dumps(data))
    return Value(file, line, data=data)
