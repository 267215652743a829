"""In a git work tree, Nix sees only the files that git tracks."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from kubegen import process


def untracked(folder: Path, paths: Iterable[str]) -> list[str]:
    """Those of `paths`, relative to `folder`, that Nix will not see; none outside a work tree."""
    if not shutil.which("git") or not any(
        (each / ".git").exists() for each in (folder / "_").resolve().parents
    ):
        return []
    listing = process.run(["git", "-C", folder, "ls-files", "-z"], check=False)
    if listing.returncode:
        return []
    tracked = set(os.fsdecode(listing.stdout).split("\0"))
    return sorted(path for path in paths if path not in tracked)
