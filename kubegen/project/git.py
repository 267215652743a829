"""Ask git which files of a folder Nix sees, which are in conflict, and about its history."""

import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from kubegen.render import writer
from kubegen.support import process


class Conflict(NamedTuple):
    """A side is None if it has no such file."""

    base: bytes | None
    ours: bytes | None
    theirs: bytes | None


def untracked(folder: Path, paths: Iterable[str]) -> list[str]:
    """Return those of `paths`, relative to `folder`, that Nix will not see. It sees all outside git."""
    if not _in_work_tree(folder) or (listing := _ask(folder, "ls-files", "-z", ":/")) is None:
        return []
    tracked = set(listing.split("\0"))
    return sorted(path for path in paths if path not in tracked)


def advice(folder: Path, paths: Iterable[str]) -> str:
    # Any other folder may hold files that must stay out of git.
    tops = {top if (top := path.partition("/")[0]) in writer.FOLDERS else path for path in paths}
    return f"Run: {shlex.join(['git', 'add', *(str(folder / top) for top in sorted(tops))])}"


def conflicts(folder: Path) -> dict[Path, Conflict]:
    """Return the files under `folder` that git could not merge, by their resolved paths."""
    if not _in_work_tree(folder):
        return {}
    stages: dict[Path, dict[str, bytes]] = {}
    listing = process.run(["git", "-C", folder, "ls-files", "--unmerged", "-z"]).stdout
    for entry in filter(None, os.fsdecode(listing).split("\0")):
        about, _, path = entry.partition("\t")
        _, blob, stage = about.split()
        content = process.run(["git", "-C", folder, "cat-file", "blob", blob]).stdout
        stages.setdefault((folder / path).resolve(), {})[stage] = content
    return {path: Conflict(*map(sides.get, "123")) for path, sides in stages.items()}


def head(folder: Path) -> str | None:
    return _ask(folder, "rev-parse", "--verify", "--quiet", "HEAD") if _in_work_tree(folder) else None


def has_ancestor(folder: Path, commit: str) -> bool:
    return _ask(folder, "merge-base", "--is-ancestor", commit, "HEAD") is not None


def is_shallow(folder: Path) -> bool:
    return _ask(folder, "rev-parse", "--is-shallow-repository") == "true"


def uncommitted(folder: Path, limit: int) -> dict[str, str]:
    """Return the id of each tracked file's content, where that differs from the last commit."""
    changed = (_ask(folder, "diff", "--name-only", "--relative", "-z", "HEAD", "--", ".") or "").split("\0")
    regular = [path for path in changed if (folder / path).is_file() and not (folder / path).is_symlink()]
    paths = regular[:limit]
    ids = _ask(folder, "hash-object", "--", *paths) if paths else None
    return dict(zip(paths, ids.split(), strict=True)) if ids else {}


def contents_since(folder: Path, commit: str) -> set[str]:
    """Return the id of each file's content that has been committed after this commit."""
    lines = _ask(folder, "log", "-m", "--raw", "--no-abbrev", "--format=", f"{commit}..HEAD", "--", ".") or ""
    return {line.split()[3] for line in lines.splitlines() if line.startswith(":")}


def once_had(file: Path, pattern: str) -> bool:
    """Return whether a commit has added or removed a line of this file that matches."""
    return bool(_ask(file.parent, "log", "-1", "--format=%h", f"-G{pattern}", "HEAD", "--", file.name))


def _ask(folder: Path, *words: str) -> str | None:
    answer = process.run(["git", "-C", folder, *words], check=False)
    return None if answer.returncode else os.fsdecode(answer.stdout).strip("\n")


def _in_work_tree(folder: Path) -> bool:
    above = (folder / "_").resolve().parents
    return bool(shutil.which("git")) and any((parent / ".git").exists() for parent in above)
