"""Find the files that a manifest's path stands for: one, all in a folder, or those that match a pattern."""

import glob
from collections.abc import Iterator
from pathlib import Path

from kubegen.inventory.reader.source import Source
from kubegen.inventory.types.values import Invalid

_SUFFIXES = (".yaml", ".yml", ".json", ".yaml.age", ".yml.age", ".json.age")
_KUSTOMIZE = ("kustomization.yaml", "kustomization.yml")


def named_by(written: str, source: Source) -> list[str]:
    """Return the files in the order of their names, with paths as the inventory would write them."""
    path = source.beside(written)
    if path.is_dir():
        matches = [written]
    elif path.exists() or glob.escape(written) == written:
        return [written]
    else:
        pattern = str(path) if written.startswith("~/") else written
        matches = glob.glob(pattern, root_dir=source.file.parent, recursive=True)  # noqa: PTH207
    paths = {
        Path(file) for match in matches for file in _within(match, source) if file.lower().endswith(_SUFFIXES)
    }
    files = [file for file in sorted(paths) if source.beside(str(file)).resolve() != source.file.resolve()]
    if not files:  # Going on would delete every object that they held.
        raise Invalid(f"{written} has no .yaml, .yml or .json file", "Paths are relative to the inventory.")
    for file in (file for file in files if file.name in _KUSTOMIZE):
        message = f"{file} is for Kustomize"
        raise Invalid(message, "Save the output of `kubectl kustomize`, and name that file.")
    return list(map(str, files))


def _within(match: str, source: Source) -> Iterator[str]:
    """Yield all but hidden files, which editors leave behind. Unlike a glob, fail on an unreadable folder."""
    if not (path := source.beside(match)).is_dir():
        yield match
        return
    for entry in path.iterdir():
        if not entry.name.startswith(".") and not (entry.is_symlink() and _leads_back(entry)):
            yield from _within(f"{match}/{entry.name}", source)


def _leads_back(link: Path) -> bool:
    return any(above.resolve().is_relative_to(link.resolve()) for above in link.absolute().parents)
