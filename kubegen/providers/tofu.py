"""Write Python values as OpenTofu's JSON, in which every string is a template."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kubegen.cluster import Node
from kubegen.inventory.types.freeform import Json

# `kubegen sync` reads the output of this name.
OUTPUT = "kubegen"
ONE_AT_A_TIME = "Change one node at a time, and wait until `kubegen status` shows it back:"


class Pin(NamedTuple):
    """This pins an OpenTofu provider to the version that is tested."""

    name: str
    source: str
    version: str


@dataclass(frozen=True)
class Expression:
    """OpenTofu evaluates only this kind of value. Its attributes are its items, as in `port["id"]`."""

    code: str

    def __getitem__(self, attribute: str) -> "Expression":
        return Expression(f"{self.code}.{attribute}")


@dataclass
class File:
    blocks: Json = field(default_factory=dict)

    def use(self, provider: Pin, /, **settings: object) -> None:
        pin = {"source": provider.source, "version": provider.version}
        self._add(("terraform", "required_providers", provider.name), pin)
        if settings:
            self._add(("provider", provider.name), settings)

    def resource(self, kind: str, label: str, /, **arguments: object) -> Expression:
        self._add(("resource", kind, label), arguments)
        return Expression(f"{kind}.{label}")

    def data(self, kind: str, label: str, /, **arguments: object) -> Expression:
        self._add(("data", kind, label), arguments)
        return Expression(f"data.{kind}.{label}")

    def output(self, name: str, description: str, value: object) -> None:
        self._add(("output", name), {"description": description, "value": value})

    def local(self, name: str, value: object) -> Expression:
        """Add a local value, which is the safe way to use a user's text in an expression."""
        self.blocks.setdefault("locals", {})[name] = value
        return Expression(f"local.{name}")

    def warn_unless(self, name: str, actual: Expression, wanted: object, message: str) -> None:
        """Add a check. Every plan repeats its warning for as long as the two values differ."""
        condition = Expression(f"{actual.code} == {self.local(name, wanted).code}")
        self._add(("check", name), {"assert": [{"condition": condition, "error_message": message}]})

    def dump(self) -> bytes:
        return (json.dumps(_plain(self.blocks), indent=2) + "\n").encode()

    def _add(self, path: tuple[str, ...], body: Mapping[str, object]) -> None:
        """Add a block. An argument that is None is left to the provider."""
        parent = self.blocks
        for key in path[:-1]:
            parent = parent.setdefault(key, {})
        parent[path[-1]] = {key: value for key, value in body.items() if value is not None}


def label(node: Node) -> str:
    """Prefix the node's name, since a label cannot start with a digit and a name can."""
    return f"node_{node.name}"


def _plain(value: object) -> object:
    match value:
        case None | bool() | int():
            return value
        case Expression(code):
            return f"${{{code}}}"
        case Mapping():
            return {_text(key): _plain(item) for key, item in value.items()}
        case Sequence() if not isinstance(value, str):
            return [_plain(item) for item in value]
    return _text(str(value))


def _text(text: str) -> str:
    return re.sub(r"([$%])\{", r"\1\1{", text)
