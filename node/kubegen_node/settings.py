"""Read what a system says about itself: each command's settings, and the facts in /etc/kubegen/node."""

import json
import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

FACTS = Path("/etc/kubegen/node")


def load(kind: type[T], file: str | Path) -> T:
    """Return the dataclass `kind` with the file's fields. A field that is missing or unknown raises."""
    values: dict[str, Any] = json.loads(Path(file).read_text())
    paths = (field.name for field in fields(kind) if field.type is Path)  # type: ignore[arg-type]
    return kind(**values | {name: Path(values[name]) for name in paths})


def facts() -> dict[str, str]:
    return parse_variables(FACTS.read_text())


def parse_variables(text: str) -> dict[str, str]:
    """Parse a file that a shell can source, such as /etc/kubegen/node or os-release."""
    return dict(word.split("=", 1) for word in shlex.split(text) if "=" in word)
