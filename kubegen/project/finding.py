"""Find the inventory that a folder stands for."""

import os
import re
import shlex
from pathlib import Path

from kubegen.cluster import lock
from kubegen.errors import KubegenError

INVENTORY = "cluster.yaml"
SUB_FOLDER = "kubernetes"
"""`init` puts the inventory there in a flake of the user's own."""


def inventory_at(path: Path) -> Path:
    """Return the file itself, a folder's cluster.yaml, or the only inventory in a flake's sub-folders."""
    if not path.is_dir():
        return path
    if os.path.lexists(own := path / INVENTORY):
        return own
    files = in_sub_folders(path)
    # A folder with a lock is a cluster of its own, whose inventory has another name or is lost.
    if len(files) == 1 and (path / "flake.nix").is_file() and not (path / lock.FILE).exists():
        return files[0]
    where = "this folder" if path == Path() else str(path)
    if not files:
        remedy = "Name the inventory with -i FILE, or start one with `kubegen init`."
        raise KubegenError(f"there is no {INVENTORY} in {where}", remedy)
    raise KubegenError(
        f"there is no {INVENTORY} in {where}, but {'several' if files[1:] else 'one'} in its sub-folders",
        f"Name the one that you mean: {', or '.join(f'-i {shlex.quote(str(file))}' for file in files)}",
    )


def in_sub_folders(folder: Path) -> list[Path]:
    files = (child / INVENTORY for child in sorted(folder.glob("[!.]*")))
    return [file for file in files if _is_inventory(file)]


def is_default(file: Path) -> bool:
    """Return whether a command in the current folder finds this inventory without -i."""
    try:
        return inventory_at(Path()).resolve() == file.resolve()
    except KubegenError:
        return False


def _is_inventory(file: Path) -> bool:
    # Other tools have a cluster.yaml too. Ours is where `init` put it, has a lock, or names its flake.
    try:
        return file.is_file() and (
            file.parent.name == SUB_FOLDER
            or file.with_name(lock.FILE).exists()
            or bool(re.search(rb"(?m)^flake:", file.read_bytes()))
        )
    except OSError:
        return False
