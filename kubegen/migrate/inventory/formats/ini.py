"""Ansible's INI inventory, read into the shape of its YAML one.

configparser cannot read it: a host's line holds several variables, and no line numbers come back.
"""

import re
import shlex
from contextlib import suppress
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.inventory.reader.document import Plain
from kubegen.migrate.inventory.values import Value

_OWN_GROUP = re.compile(rb"\[kube[_-](control[_-]plane|master|node)(:children)?\]")
_HEADING = re.compile(r"\[([^\s:\]]+)(?::(vars|children))?\]\s*([#;].*)?")


def is_inventory(content: bytes) -> bool:
    """Also in UTF-16, so that the refusal can name the cause."""
    return bool(_OWN_GROUP.search(content.replace(b"\0", b"")))


def read(file: Path, content: bytes) -> Value:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        at = content.count(b"\n", 0, error.start) + 1
        raise KubegenError("this is not UTF-8 text", "Save it as UTF-8.", file, at) from None
    root = Value(file, 1, data={})
    group, kind = "ungrouped", "hosts"
    for number, written in enumerate(re.split(r"\r\n?|\n", text), 1):
        line, here = written.strip(), Value(file, number)
        if not line or line.startswith(("#", ";")):
            continue
        if heading := _HEADING.fullmatch(line):
            group, kind = heading[1], heading[2] or "hosts"
            _map(root, number, group, kind)
        elif line.startswith("[") and not re.match(r"\[\w+:\w+(:\d+)?\][\w.-]", line):
            raise here.error("this is not a group's heading", "Write [name], [name:children] or [name:vars].")
        elif kind == "vars":
            name, equals, value = line.partition("=")
            _assign(
                _map(root, number, group, kind), f"{name.strip()}{equals}{_unquoted(value.strip())}", here
            )
        else:
            name, *variables = _split(line, here)
            for variable in variables:
                _assign(_map(root, number, group, kind, name), variable, here)
            _map(root, number, group, kind, name)
    return root


def _map(root: Value, line: int, *keys: str) -> Value:
    for key in keys:
        root = root.entries.setdefault(key, Value(root.file, line, (*root.keys, key), {}))
    return root


def _split(line: str, here: Value) -> list[str]:
    try:
        return shlex.split(line, comments=True)
    except ValueError:
        raise here.error("a quotation on this line does not end", "Close it.") from None


def _unquoted(text: str) -> str:
    """Ansible reads a value as a Python literal where it can, and only then does a comment end it."""
    found = re.fullmatch(r"""(?:"([^"]*)"|'([^']*)'|(\d+|True|False))\s*(?:#.*)?""", text)
    return "".join(filter(None, found.groups())) if found else text


def _assign(owner: Value, assignment: str, here: Value) -> None:
    name, equals, text = assignment.partition("=")
    if not (equals and re.fullmatch(r"[\w.-]+", name)):
        raise here.error("expected name=value here", "Put quotes around a value that holds spaces.")
    if earlier := owner.entries.get(name):  # the later wins, and the earlier is still accounted for
        for leaf in earlier.leaves():
            leaf.replaced = True
        owner.entries[f"{name} {len(owner.entries)}"] = earlier
    value = owner.entries[name] = Value(here.file, here.line, (*owner.keys, name), Plain(text))
    if re.match(r"\[|\{(?![{%])", text):
        with suppress(KubegenError):
            value.data = value.unfold(value.keys)[0].data
