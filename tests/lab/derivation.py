"""Derivations, read from the store: `nix derivation show` costs a process each, or a whole closure."""

import ast
import functools
import json
import re
from dataclasses import dataclass
from typing import Any

from tests.toolbox import nix


@dataclass(frozen=True)
class Derivation:
    path: str
    outputs: dict[str, str]
    inputs: list[str]
    attrs: dict[str, Any]

    @property
    def package(self) -> str:
        """The name without its version. A package's smaller variant counts as the package."""
        name = self.attrs.get("pname") or re.sub(r"-\d.*", "", self.attrs["name"])
        return name.lower().removesuffix("-minimal")

    @property
    def version(self) -> str:
        return self.attrs.get("version") or self.attrs["name"].rpartition("-")[2]

    @property
    def is_assembled(self) -> bool:
        """Whether it is made by a script from what is there, with no compiler and no download."""
        if self.package == "stdenv-linux":
            return True
        # The second kind is `replaceVars`.
        scripted = "buildCommand" in self.attrs or "--replace-fail" in self.attrs.get("buildPhase", "")
        _hash, _, stdenv = self.attrs.get("stdenv", "").partition("-")
        return scripted and stdenv == "stdenv-linux" and "outputHash" not in self.attrs


@functools.cache
def read(path: str) -> Derivation:
    # A .drv file is `Derive(...)` around what happens to be a Python tuple.
    text = nix.on_disk(path).read_text().removeprefix("Derive")
    outputs, inputs, _sources, _system, _builder, _arguments, environment = ast.literal_eval(text)
    attrs = dict(environment)
    if "__json" in attrs:
        attrs = json.loads(attrs["__json"])
    return Derivation(path, {name: out for name, out, *_ in outputs}, [drv for drv, _ in inputs], attrs)
