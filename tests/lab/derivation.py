"""Derivations, read from the store: `nix derivation show` costs a process each, or a whole closure."""

import ast
import functools
import json
import re
from dataclasses import dataclass
from typing import Any

from tests.toolbox import nix

STORE_PATH = re.compile(r"/nix/store/[0-9a-z]{32}-[\w+.?=-]*[\w+]")


@dataclass(frozen=True)
class Derivation:
    outputs: dict[str, str]
    inputs: list[str]
    sources: list[str]
    attrs: dict[str, Any]

    @property
    def out(self) -> str:
        return self.outputs["out"]

    @property
    def package(self) -> str:
        """The name without its version."""
        return self.attrs.get("pname") or re.sub(r"-\d.*", "", self.attrs["name"])

    def producers(self) -> dict[str, "Derivation"]:
        """The derivation behind each store path that this one may use."""
        return {path: drv for drv in map(read, self.inputs) for path in drv.outputs.values()}


@functools.cache
def read(path: str) -> Derivation:
    # A .drv file is `Derive(...)` around what happens to be a Python tuple.
    text = nix.on_disk(path).read_text().removeprefix("Derive")
    outputs, inputs, sources, _system, _builder, _arguments, environment = ast.literal_eval(text)
    attrs = dict(environment)
    if "__json" in attrs:
        attrs = json.loads(attrs["__json"]) | {"__json": attrs["__json"]}
    return Derivation({name: out for name, out, *_ in outputs}, [drv for drv, _ in inputs], sources, attrs)
