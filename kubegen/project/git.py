"""What git knows of a folder: which files it tracks, and so shows to Nix, and which are in conflict."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kubegen.support import process


class Conflict(NamedTuple):
    """None where that side has no such file."""

    base: bytes | None
    ours: bytes | None
    theirs: bytes | None


def untracked(folder: Path, paths: Iterable[str]) -> list[str]:
    """Those of `paths`, relative to `folder`, that Nix will not see; none outside a work tree."""
    if not _in_work_tree(folder):
        return []
    listing = process.run(["git", "-C", folder, "ls-files", "-z"], check=False)
    if listing.returncode:
        return []
    tracked = set(os.fsdecode(listing.stdout).split("\0"))
    return sorted(path for path in paths if path not in tracked)


def conflicts(folder: Path) -> dict[Path, Conflict]:
    """The files under `folder` that git could not merge, by their resolved paths."""
    if not _in_work_tree(folder):
        return {}
    stages: dict[Path, dict[str, bytes]] = {}
    listing = process.run(["git", "-C", folder, "ls-files", "--unmerged", "-z"]).stdout
    for entry in filter(None, os.fsdecode(listing).split("\0")):
        about, _, path = entry.partition("\t")
        _, blob, stage = about.split()
        content = process.run(["git", "-C", folder, "cat-file", "blob", blob]).stdout
        stages.setdefault((folder / path).resolve(), {})[stage] = content
    return {path: Conflict(*map(found.get, "123")) for path, found in stages.items()}


def _in_work_tree(folder: Path) -> bool:
    above = (folder / "_").resolve().parents
    return bool(shutil.which("git")) and any((each / ".git").exists() for each in above)
