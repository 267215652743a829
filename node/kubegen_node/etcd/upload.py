"""Implement `kubegen-upload`, which encrypts the newest snapshot and sends it off the cluster.

An upload is called CLUSTER_MEMBER_TIME-ID.db.age, after its snapshot. The file `sent` names the last one.
`failure` says why the last attempt failed, since a switch or a reboot would forget a failed unit.
"""

import os
import signal
import sys
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NoReturn

from kubegen_node import files, process
from kubegen_node.etcd.snapshot import STAMP, surplus
from kubegen_node.process import Failed, Refusal

_NO_SUCH_FOLDER = 3


@dataclass(frozen=True)
class Settings:
    cluster: str
    name: str
    to: str
    keep: int | str
    config_file: Path
    recipients: Path
    snapshots: Path
    state: Path

    @property
    def folder(self) -> str:
        return as_folder(self.to)


def as_folder(to: str) -> str:
    return to if to.endswith((":", "/")) else f"{to}/"


def main(settings: Settings, *arguments: str) -> None:
    os.umask(0o077)
    match arguments:
        case ("send",):
            with files.locked(settings.state):
                _send_and_record(settings)
        case ("list",):
            print(_listing(settings))
        case ("print", name):
            _rclone(settings, "cat", "--", settings.folder + name, output=sys.stdout)
        case _:
            raise Refusal("usage: kubegen-upload send | list | print NAME")


def expired(listed: list[str], new: str, prefix: str, keep: int) -> list[str]:
    """Return this member's oldest uploads. Those with another id are an earlier cluster's, and stay."""
    own = [name for name in listed if fnmatchcase(name, f"{prefix}{STAMP}{new.rpartition('Z')[2]}")]
    if new not in own:
        raise Refusal(f"{new} is not listed after its upload, so no older one is deleted.")
    return surplus(own, new, keep)


def _send_and_record(settings: Settings) -> None:
    def stop(*_: object) -> NoReturn:
        raise Refusal("It was stopped before its end.")

    signal.signal(signal.SIGTERM, stop)
    try:
        _send(settings, settings.state / "part")
    except (Refusal, OSError) as error:
        (settings.state / "part").unlink(missing_ok=True)
        (settings.state / "failure").write_text(str(error).rpartition("\n")[2] + "\n")
        raise
    for name in ("part", "failure"):
        (settings.state / name).unlink(missing_ok=True)


def _send(settings: Settings, encrypted: Path) -> None:
    # The files' times decide, so that one from a clock that was ahead does not stay the newest for good.
    times = {file: file.stat().st_mtime for file in settings.snapshots.glob(f"etcd-{STAMP}*.db")}
    if not (past := [(at, file) for file, at in times.items() if at <= time.time()]):
        raise Refusal("There is no snapshot yet. Start kubegen-snapshot.service.")
    newest, prefix = max(past)[1], f"{settings.cluster}_{settings.name}_"
    name = f"{prefix}{newest.name.removeprefix('etcd-')}.age"
    # With a file in place of a pipe, rclone can neither keep half of it nor skip its checksum.
    process.run("age", f"--recipients-file={settings.recipients}", f"--output={encrypted}", newest)
    # Left alone, rclone first creates the bucket, which a login for backups is seldom allowed to do.
    copy = ("copyto", "--ignore-times", "--s3-no-check-bucket", "--", str(encrypted), settings.folder + name)
    try:
        _rclone(settings, *copy)
    except Failed as refused:
        try:
            _rclone(settings, "mkdir", "--", settings.folder)
        except Failed:
            raise refused from None
        _rclone(settings, *copy)
    (settings.state / "sent").write_text(f"{name}\n")
    print(f"Uploaded {settings.folder}{name}")
    if isinstance(settings.keep, int):
        listed = [line.partition(" ")[2] for line in _listing(settings).splitlines()]
        for old in expired(listed, name, prefix, settings.keep):
            _rclone(settings, "deletefile", "--", settings.folder + old)


def _listing(settings: Settings) -> str:
    """Return a line for each of this cluster's uploads, with its size and its name."""
    flags = (
        "--files-only",
        "--format=sp",
        "--separator= ",
        f"--include={settings.cluster}_*_{STAMP}*.db.age",
    )
    try:
        return _rclone(settings, "lsf", *flags, "--", settings.folder)
    except Failed as error:
        if error.status != _NO_SUCH_FOLDER:
            raise
        return ""


def _rclone(settings: Settings, *arguments: str, **options: Any) -> str:
    if not os.access(settings.config_file, os.R_OK):
        raise Refusal(f"{settings.config_file} is missing, or is not root's.")
    flags = (
        "--ask-password=false",
        "--log-format=",
        "--contimeout=15s",
        "--low-level-retries=3",
        "--retries=2",
    )
    return process.run("rclone", f"--config={settings.config_file}", *flags, *arguments, **options)
