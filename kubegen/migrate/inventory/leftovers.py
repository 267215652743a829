"""List whatever was read and not used. No format can forget a key, since none is asked."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kubegen import secrecy
from kubegen.migrate.inventory import advice, layout
from kubegen.migrate.inventory.values import NotNeeded, Value

_REPLACED = NotNeeded("another setting in these files wins over it.")
_GLUE = "\N{OPEN BOX}"


class Leftover(NamedTuple):
    value: Value  # with all that is inside it
    advice: str


def find(documents: list[Value], tool: str) -> list[Leftover]:
    leaves = (leaf for document in documents for leaf in document.leaves())
    explained = (Leftover(value, reason) for leaf in leaves for reason, value in leaf.reasons.items())
    unexplained = (leftover for document in documents for leftover in _unexplained(document, tool)[0])
    return [*dict.fromkeys(explained), *unexplained]


def _unexplained(value: Value, tool: str) -> tuple[list[Leftover], bool]:
    """Return the unused parts, and whether they are all of `value`. If so, one advice lists it whole."""
    own = _REPLACED if value.replaced else advice.for_keys(tool, value.keys)
    if isinstance(value.data, str):
        return ([], False) if value.used or value.reasons else ([Leftover(value, own)], True)
    parts = [_unexplained(child, tool) for child in value.children]
    unused = [leftover for inner, _ in parts for leftover in inner]
    is_whole = all(whole for _, whole in parts)
    # A few unknown keys are named one by one, since the key above them may well be known.
    is_many = len(unused) > (3 if own == advice.UNKNOWN else 1)
    if value.keys and is_whole and is_many and all(leftover.advice == own for leftover in unused):
        unused = [Leftover(value, own)]
    return unused, is_whole


def lines(leftovers: list[Leftover]) -> Iterator[str]:
    """Yield each piece of advice once, and under it the lines and keys that it is for, but never a value."""
    groups: dict[str, dict[Path, dict[str, set[int]]]] = {}
    for value, text in sorted(leftovers, key=lambda left: (str(left.value.file), left.value.line)):
        keys = ("(hidden)" if secrecy.suspects_text(key) else key for key in value.keys)
        name = ".".join(keys) or "(all of it)"
        groups.setdefault(text, {}).setdefault(value.file, {}).setdefault(name, set()).add(value.line)
    for text in sorted(groups, key=lambda text: isinstance(text, NotNeeded)):
        yield from layout.wrap(text, "- ", "  ")
        for file, names in groups[text].items():
            places = (f"{','.join(map(str, sorted(at)))}:{_GLUE}{name}" for name, at in names.items())
            packed = layout.wrap(f"{file}:{'; '.join(places)}", " " * 4, " " * 6)
            yield from (line.replace(_GLUE, " ") for line in packed)
