"""Implement `kubegen-snapshot`, which takes verified snapshots and unpacks one for a restore.

A snapshot is called etcd-TIME-ID.db. The id is etcd's own, and is new after a reset or a restore.
"""

import hashlib
import mmap
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files, process
from kubegen_node.etcd.client import Client, Status
from kubegen_node.process import Failed, Refusal

STAMP = "????????T??????Z"
_CHECKSUM_BYTES = 32


@dataclass(frozen=True)
class Settings:
    name: str
    peer_urls: list[str]
    data_dir: Path
    folder: Path
    keep: int


def main(settings: Settings, *arguments: str) -> None:
    os.umask(0o077)
    draft = settings.folder / ".part/db"
    # Under the lock, whatever a killed run has left behind is this run's to delete.
    with files.locked(settings.folder):
        shutil.rmtree(draft.parent, ignore_errors=True)
        draft.parent.mkdir()
        try:
            match arguments:
                case ("save",):
                    save(settings, draft)
                case ("print",):
                    _require_room(settings.folder, 2 * _status().size)
                    _take(draft)
                    files.print_file(draft)
                case ("stage", token, revisions):
                    _stage(settings, draft, token, revisions)
                case _:
                    raise Refusal("usage: kubegen-snapshot save | print | stage TOKEN REVISIONS <FILE")
        finally:
            shutil.rmtree(draft.parent)


def save(settings: Settings, draft: Path) -> None:
    status, folder = _status(), settings.folder
    older = sorted(folder.glob(f"etcd-{STAMP}-{status.cluster_id:0>16}.db"))
    needed = status.size + spare_bytes(status.size, shutil.disk_usage(folder).total)
    while shutil.disk_usage(folder).free < needed and len(older) > 1:
        print(f"Deleting {older[0]} to make room.")
        older.pop(0).unlink()
        process.run("sync", "--file-system", folder)
    _require_room(folder, needed)
    _take(draft)
    files.flush(draft)
    file = draft.rename(
        folder / f"etcd-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{status.cluster_id:0>16}.db"
    )
    files.flush(folder)
    print(f"Saved {file}")
    for name in surplus([path.name for path in older], file.name, settings.keep):
        (folder / name).unlink()


def spare_bytes(size: int, disk: int) -> int:
    """etcd needs room to grow and to defragment, and a kubelet evicts pods from a disk that is 85% full."""
    return max(size, min(disk * 15 // 100, 2 << 30))


def surplus(names: list[str], new: str, keep: int) -> list[str]:
    """Return the oldest names beyond those to keep. The new one stays, even after the clock has gone back."""
    return sorted(set(names) - {new}, reverse=True)[keep - 1 :]


def has_right_checksum(data: mmap.mmap | bytes) -> bool:
    """A snapshot ends with the SHA-256 of the rest."""
    with memoryview(data) as view, view[:-_CHECKSUM_BYTES] as body:
        return hashlib.sha256(body).digest() == data[-_CHECKSUM_BYTES:]


def _status() -> Status:
    """A member without a quorum would give old data, and its snapshots would push the good ones out."""
    etcd = Client()
    for _ in range(5):
        if etcd.has_quorum() and (status := etcd.status()):
            return status
        time.sleep(1)
    raise Refusal("This member is not part of a quorum, so its data may be old.")


def _require_room(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise Refusal(
            f"{folder} has {free >> 20} MiB free, and needs {(needed >> 20) + 1} MiB for a snapshot."
        )


def _take(draft: Path) -> None:
    try:
        Client().call("snapshot", "save", str(draft))
    except Failed as error:
        raise Refusal(error.last_line) from None
    with draft.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if not has_right_checksum(data):
            raise Refusal("The snapshot's checksum is wrong.")
    process.run("etcdutl", "snapshot", "status", draft)


def _stage(settings: Settings, draft: Path, token: str, revisions: str) -> None:
    """Make the data of a new cluster that has this member alone, beside the data in use."""
    files.save_input(draft)
    shutil.rmtree(restored := settings.data_dir / "restored", ignore_errors=True)
    process.run(
        *("etcdutl", "snapshot", "restore", draft, f"--data-dir={restored}", f"--name={settings.name}"),
        "--initial-cluster=" + ",".join(f"{settings.name}={url}" for url in settings.peer_urls),
        "--initial-advertise-peer-urls=" + ",".join(settings.peer_urls),
        *(f"--initial-cluster-token={token}", f"--bump-revision={revisions}", "--mark-compacted"),
    )
    process.run("chown", "-R", f"--reference={settings.data_dir}", restored)
