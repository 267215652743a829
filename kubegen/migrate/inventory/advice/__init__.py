"""These tables, one for each old tool, say what to use in place of a key that is not carried over."""

import tomllib
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from kubegen.migrate.inventory.values import NotNeeded

UNKNOWN = "kubegen knows no equivalent. If you need it, look for one in docs/reference/inventory.md."


@cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


COMMON = table("common")


def text_of(entry: str | dict[str, str]) -> str:
    return entry if isinstance(entry, str) else entry.get("say") or NotNeeded(entry["not-needed"])


@cache
def for_keys(tool: str, keys: tuple[str, ...]) -> str:
    """Return the first advice with a pattern for these keys, or for any above them."""
    names = [".".join(keys[:length]) for length in range(1, len(keys) + 1)]
    for entry in (*table(tool)["advice"], *COMMON["advice"]):
        if any(fnmatchcase(name, pattern) for pattern in entry["keys"].split() for name in names):
            return text_of(entry)
    return UNKNOWN
