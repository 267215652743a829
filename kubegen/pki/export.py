"""This module exports a node's files as a folder or an archive, for people who deliver keys their own way."""

import tarfile
from collections.abc import Mapping
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.pki import epochs
from kubegen.pki.epochs import Epoch
from kubegen.pki.store import archive
from kubegen.support import files, ownership


def to_folder(contents: Mapping[str, bytes], folder: Path) -> None:
    """Write the files. Refuse a folder with others, since another node's keys would travel along."""
    present = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    if other := sorted(
        str(path) for path in present if str(path) not in contents and path.parts[0] != files.STAGING
    ):
        message = f"{folder} holds {other[0]}, which is not one of this node's files"
        raise KubegenError(message, "Export to an empty folder.")
    stamp = folder / epochs.FILE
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
    """Return whether `existing` is an export of the cluster that `contents` belong to."""
    try:
        return _same_cluster(archive.unpack(existing).get(epochs.FILE), contents)
    except tarfile.TarError:
        return False


def _same_cluster(stamp: bytes | None, contents: Mapping[str, bytes]) -> bool:
    theirs, ours = Epoch.parse(stamp), Epoch.parse(contents.get(epochs.FILE))
    return bool(theirs and ours and theirs.cluster == ours.cluster)
