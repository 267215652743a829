"""Measure what wears out or fills up on a node, for `kubegen status`."""

import json
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kubegen_node import files, process, systemd
from kubegen_node.health import Fault, Trouble

UPLOADS = Path("/var/lib/kubegen-upload")
_FOLDERS = (
    "/",
    "/boot",
    "/nix/store",
    "/var/log",
    "/var/lib/containerd",
    "/var/lib/kubelet",
    "/var/lib/rancher",
)


@dataclass(frozen=True)
class Disk:
    mount: str
    percent: int
    """It counts the space, or the inodes where more of those are used."""
    free: int


@dataclass(frozen=True)
class Vitals:
    """Ages are in seconds, by the node's own clock."""

    failing: tuple[str, ...] = ()
    """These units have failed, and nothing else in the report says so."""
    disks: tuple[Disk, ...] = ()
    served: dict[str, str] = field(default_factory=dict)
    """It holds the certificate that each server presents, as PEM."""
    snapshot_age: int | None = None
    snapshot_late: int | None = None
    """The next snapshot was due this long ago. The number is negative until then."""
    upload_age: int | None = None
    upload_failure: str = ""


def read(facts: Mapping[str, str], troubles: Iterable[Trouble]) -> Vitals:
    now, is_member = time.time(), "ETCD" in facts
    folder = Path(facts["SNAPSHOT_DIR"]) if "SNAPSHOT_DIR" in facts else None
    snapshots = list(folder.glob("etcd-*.db" if is_member else "[!.]*")) if folder else []
    failure = files.read(UPLOADS / "failure") if "UPLOAD_TO" in facts else ""
    known = {f"{trouble.service}.service" for trouble in troubles if trouble.fault is Fault.FAILED}
    known |= {"kubegen-upload.service"} if failure else set()
    since = age([Path(facts["ETCD_DIR"], "member"), *snapshots], now)
    due = _next_snapshot(now - since) if is_member and since is not None else None
    return Vitals(
        failing=tuple(unit for unit in systemd.failing() if unit not in known),
        disks=_disks(*_FOLDERS, facts["ETCD_DIR"], folder or "/"),
        served=json.loads(process.output("kubegen-certificates", "served") or "{}"),
        snapshot_age=age(snapshots, now),
        snapshot_late=due and int(now) - due,
        upload_age=age([UPLOADS / "sent"], now) if "UPLOAD_TO" in facts else None,
        upload_failure=failure,
    )


def age(paths: Iterable[Path], now: float) -> int | None:
    """Return the age of the newest path, without any that a clock which was ahead has written."""
    ages = (int(now) - int(path.stat().st_mtime) for path in paths if path.exists())
    return min((seconds for seconds in ages if seconds >= 0), default=None)


def _next_snapshot(after: float) -> int | None:
    if schedule := re.search(
        r"OnCalendar=([^;]*) ;", systemd.value("kubegen-snapshot.timer", "TimersCalendar")
    ):
        dates = process.output("systemd-analyze", "calendar", f"--base-time=@{after:.0f}", "--", schedule[1])
        if found := re.search(r"Next elapse: (.*)", dates):
            return int(process.output("date", f"--date={found[1]}", "+%s") or 0) or None
    return None


def _disks(*folders: str | Path) -> tuple[Disk, ...]:
    """df runs under a time limit, since a file system may hang."""
    table = process.output(
        "timeout", "10", "df", "--block-size=1", "--output=pcent,ipcent,avail,target", *folders
    )
    rows = re.findall(r"(?m)^ *([0-9]+)% +(?:([0-9]+)%|-) +([0-9]+) (.+)$", table)
    disks = {at: Disk(at, max(int(used), int(inodes or 0)), int(free)) for used, inodes, free, at in rows}
    return tuple(disks.values())
