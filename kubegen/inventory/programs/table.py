"""Read the tables of each version's flags and settings, which are made from the programs themselves."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

FOLDER = Path(__file__).with_name("tables")

# A shape is a type's name, a list of one shape, a map of fields, or a map whose only key is "*".
Shape: TypeAlias = "str | list[Shape] | dict[str, Shape]"


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    name: str
    version: str
    flags: dict[str, dict[str, str]]
    """Each flag has a `type` and a `default`, and perhaps the `field` that it sets."""
    fields: dict[str, Shape]
    defaults: dict[str, Any]
    lacks_gates: list[str]
    """Only other programs of its release have these gates."""
    table: dict[str, Any]
    """All programs of a release share this table."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def other_versions(self) -> list["Program"]:
        return [program for program in every_version(self.name) if program.version != self.version]


def upstream(program: str) -> str:
    return "etcd" if program == "etcd" else "kubernetes"


@cache
def versions(program: str) -> list[str]:
    """Return the minor versions that have a table."""
    return sorted(file.stem.partition("-")[2] for file in FOLDER.glob(f"{upstream(program)}-*.json"))


@cache
def of(program: str, version: str) -> Program | None:
    if not (table := _read(f"{upstream(program)}-{version}")):
        return None
    own = table["programs"][program]
    flags, fields, defaults = (own.get(part, {}) for part in ("flags", "fields", "defaults"))
    return Program(program, version, flags, fields, defaults, own.get("lacksGates", []), table)


def every_version(program: str) -> list[Program]:
    return list(filter(None, (of(program, version) for version in versions(program))))


@cache
def _read(name: str) -> dict[str, Any] | None:
    file = FOLDER / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else None
