"""The tables of what each version of a program can be told. They are made from the programs themselves."""

import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

FOLDER = Path(__file__).with_name("tables")

# A type's name, a list of one shape, a map of fields, or a map whose only key is "*".
Shape: TypeAlias = "str | list[Shape] | dict[str, Shape]"


@dataclass(frozen=True)
class Program:
    name: str
    version: str
    table: dict[str, Any] = field(compare=False, repr=False)
    """The whole table of its release, which it shares with the other programs in it."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def flags(self) -> dict[str, dict[str, str]]:
        """Each has a `type` and a `default`, and perhaps the `field` that it sets."""
        return self._part("flags")

    @property
    def fields(self) -> dict[str, Shape]:
        return self._part("fields")

    @property
    def defaults(self) -> dict[str, Any]:
        return self._part("defaults")

    @property
    def lacks_gates(self) -> list[str]:
        """Those that only other programs of its release have."""
        return list(self._part("lacksGates"))

    def other_versions(self) -> list["Program"]:
        return [each for each in every_version(self.name) if each.version != self.version]

    def _part(self, name: str) -> dict[str, Any]:
        part: dict[str, Any] = self.table["programs"][self.name].get(name, {})
        return part


def upstream(program: str) -> str:
    return "etcd" if program == "etcd" else "kubernetes"


@cache
def versions(program: str) -> list[str]:
    """The minor versions that have a table."""
    return sorted(file.stem.partition("-")[2] for file in FOLDER.glob(f"{upstream(program)}-*.json"))


def of(program: str, version: str) -> Program | None:
    table = _read(f"{upstream(program)}-{version}")
    return Program(program, version, table) if table else None


def every_version(program: str) -> list[Program]:
    return [found for version in versions(program) if (found := of(program, version))]


@cache
def _read(name: str) -> dict[str, Any] | None:
    file = FOLDER / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else None
