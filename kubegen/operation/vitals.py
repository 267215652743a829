"""What wears out or fills up on a machine, as scripts/health/vitals.sh reports it."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class Disk:
    mount: str
    percent: int
    """Of its space, or of its inodes where more of those are used."""
    free: int


@dataclass(frozen=True)
class Vitals:
    """Ages are in seconds, by the machine's own clock."""

    failing: tuple[str, ...] = ()
    disks: tuple[Disk, ...] = ()
    served: Mapping[str, bytes] = field(default_factory=dict)
    """The certificate that each server presents, as DER."""
    snapshot_age: int | None = None
    snapshot_late: int | None = None
    """How long ago the next snapshot was due. It is negative until then."""
    upload_age: int | None = None
    upload_failure: str = ""

    @classmethod
    def parse(cls, said: Mapping[str, str]) -> Self:
        def age(name: str) -> int | None:
            return int(said["now"]) - int(said[name]) if said[name] else None

        rows = re.findall(r"(?m)^ *([0-9]+)% +(?:([0-9]+)%|-) +([0-9]+) (.+)$", said["disks"])
        disks = {at: Disk(at, max(int(used), int(inodes or 0)), int(free)) for used, inodes, free, at in rows}
        served = re.findall(r"(?m)^(\S+) (\S+)$", said["served"])
        return cls(
            failing=tuple(said["failing"].split()),
            disks=tuple(disks.values()),
            served={name: base64.b64decode(certificate) for name, certificate in served},
            snapshot_age=age("snapshot"),
            snapshot_late=age("snapshot-due"),
            upload_age=age("upload"),
            upload_failure=said["upload-failure"],
        )
