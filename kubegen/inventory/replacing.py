"""Warns where a pool's or a node's list drops entries that it inherits, since it reads like an addition."""

from collections.abc import Mapping

from kubegen.inventory.reader.source import KeyPath, Source
from kubegen.inventory.sections.node import ADDING_LISTS, Mount, NodeSettings, Opening
from kubegen.inventory.types.section import Section

Levels = Mapping[KeyPath, NodeSettings]
"""This holds what is written under `defaults`, a pool and a node, in that order."""


def check(levels: Levels, source: Source) -> None:
    """Check the last of `levels`. An empty list is never meant as an addition."""
    *earlier, here = levels
    meant = {name for settings in levels.values() for name in settings.replaces}
    for name in ADDING_LISTS:
        path = name.split(".")
        if name in meant or not (own := _written(levels[here], path)):
            continue
        if not (giving := [level for level in earlier if _written(levels[level], path) is not None]):
            continue
        level, kept = giving[-1], set(map(_identity, own))
        inherited = enumerate(map(_identity, _written(levels[level], path) or ()))
        lost = {index: entry for index, entry in inherited if entry not in kept}
        if name == "ssh.authorizedKeys":  # A key is long, and may be a private one by mistake.
            lost = {index: f"the key on line {source.line((*level, *path, index))}" for index in lost}
        if lost:
            where = f"`{'.'.join(map(str, level))}` (line {source.line((*level, *path))})"
            source.warn(
                (*here, *path),
                f"this list replaces the one under {where}, and so drops {', '.join(lost.values())}",
                "Repeat here what you want to keep. "
                f"If you mean to drop it, add `replaces: [{name}]` under `{here[-1]}`.",
            )


def _written(section: Section, path: list[str]) -> tuple[object, ...] | None:
    """Return this level's list. It is empty if the level removes it, and None if the level says nothing."""
    key, *rest = path
    if key in section.removed:
        return ()
    if (field := section.field_names()[key]) not in section.model_fields_set:
        return None
    return _written(getattr(section, field), rest) if rest else tuple(getattr(section, field))


def _identity(entry: object) -> str:
    match entry:
        case Opening(port=(first, last)):
            sources = f" from {' and '.join(sorted(map(str, entry.sources)))}" if entry.sources else ""
            return f"{first if first == last else f'{first}-{last}'}/{entry.protocol}{sources}"
        case Mount():
            return f"the mount at {entry.target}"
    return str(entry)
