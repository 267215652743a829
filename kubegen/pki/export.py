"""Export a node's files as a folder or an archive, for people who deliver keys their own way."""

import tarfile
from collections.abc import Mapping
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.support import files, ownership
from kubegen_node.keys import epoch
from kubegen_node.keys.epoch import Epoch
from kubegen_node.keys.unseal import unpack


def to_folder(contents: Mapping[str, bytes], folder: Path) -> None:
    """Write the files. Refuse a folder with others, since another node's keys would travel along."""
    present = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    others = sorted(str(path) for path in present if path.parts[0] != files.STAGING)
    if other := next((path for path in others if path not in contents), None):
        message = f"{folder} holds {other}, which is not one of this node's files"
        raise KubegenError(message, "Export to an empty folder.")
    stamp = folder / epoch.FILE
    earlier = stamp.is_file() and _same_cluster(stamp.read_bytes(), contents)
    for path in contents:
        if not ownership.may_replace(folder / path, lambda _: earlier):
            message = f"{folder / path} exists, and is not what kubegen wrote for this cluster"
            raise KubegenError(message, "Export to an empty folder.")
    files.make_folder(folder, private=True)
    with files.locked(folder):
        folder.chmod(0o700)
        files.write(folder, contents, private=True)


def is_earlier_archive(existing: bytes, contents: Mapping[str, bytes]) -> bool:
    try:
        return _same_cluster(unpack(existing).get(epoch.FILE), contents)
    except tarfile.TarError:
        return False


def _same_cluster(stamp: bytes | None, contents: Mapping[str, bytes]) -> bool:
    theirs, ours = Epoch.parse(stamp), Epoch.parse(contents.get(epoch.FILE))
    return bool(theirs and ours and theirs.cluster == ours.cluster)
