"""Read the TOML tables under modules/. The NixOS modules read them too, so each fact stands once."""

import tomllib
from dataclasses import dataclass
from functools import cache
from typing import Any

from kubegen.support import resources


@cache
def read(name: str) -> dict[str, Any]:
    return tomllib.loads((resources.MODULES / f"{name}.toml").read_text())


CONSTANTS = read("constants")
DEFAULTS = CONSTANTS["defaults"]
PORTS = read("ports")


@dataclass(frozen=True)
class Listener:
    """A firewall must let this traffic through to a node."""

    name: str
    protocol: str
    ports: tuple[int, int] | None
    """These are the first and the last of a range."""
    sources: tuple[str, ...]
    """These are groups, as ports.toml names them."""


def port(name: str) -> int:
    return int(PORTS[name]["port"])


def listener(name: str) -> Listener:
    entry = PORTS[name]
    number = entry.get("port")
    return Listener(name, entry["protocol"], (number, number) if number else None, tuple(entry["from"]))
