"""Find what time does to a cluster: units fail, disks and etcd fill up, and backups stop."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from kubegen.errors import Problem
from kubegen.inventory.types.sizes import format_size
from kubegen.operation import Machine
from kubegen.support.tables import CONSTANTS, DEFAULTS

_ETCD = CONSTANTS["etcd"]
# A snapshot or an upload has this long to end.
_GRACE_SECONDS = 3600

_DELETING = "Delete old systems there with `nix-collect-garbage --delete-older-than 30d`"
FREEING_BOOT = f"{_DELETING}, then run `/run/current-system/bin/switch-to-configuration boot`."


@dataclass(frozen=True)
class Measured(Problem):
    """Its message has a figure. Nodes with the same `subject` have the same trouble, whatever the figure."""

    subject: tuple[str, ...] = ()


def machine_problems(machine: Machine) -> Iterator[Problem]:
    for unit in machine.vitals.failing:
        yield Problem(f"{unit} has failed", f"See `kubegen logs {machine.name} {unit}`.")
    yield from _disks(machine)
    if machine.has_data:
        yield from _backups(machine)


def etcd_problems(machines: Iterable[Machine], to_defragment: str) -> Iterator[Problem]:
    members = [(machine, machine.etcd) for machine in machines if machine.etcd]
    if not members:
        return
    fullest, etcd = max(members, key=lambda pair: pair[1].size / quota(pair[0]))
    percent = etcd.size * 100 // quota(fullest)
    if any("NOSPACE" in error for _, status in members for error in status.errors):
        yield Problem("etcd is full, and takes no writes (alarm NOSPACE)", to_defragment)
    elif percent >= _ETCD["tightPercent"]:
        message = f"etcd on {fullest.name} is at {percent}% of its quota, at which all writes stop"
        yield Problem(message, f"{to_defragment} If that frees too little, raise `etcd.quota`.")
    # Every member reports an alarm, which names the one that it is about.
    errors = {error for _, status in members for error in status.errors if "CORRUPT" in error}
    for error in sorted(errors):
        odd = next((m.name for m, status in members if f":{int(status.id, 16)} " in error), None)
        remedy = f"Run `kubegen remove {odd or 'NODE'}`, then `kubegen-etcd ctl alarm disarm` on another."
        yield Problem(f"etcd has stopped, since {odd or 'a member'} holds other data (alarm CORRUPT)", remedy)


def quota(machine: Machine) -> int:
    return machine.etcd.quota if machine.etcd and machine.etcd.quota > 0 else declared_quota(machine.facts)


def declared_quota(facts: Mapping[str, str]) -> int:
    # For etcd, 0 means its default and less than that means none.
    given = int(facts.get("ETCD_QUOTA", 0)) or int(_ETCD["quota"])
    return given if given > 0 else sys.maxsize


def format_duration(seconds: int) -> str:
    minutes = seconds // 60
    if minutes < 120:
        return f"{minutes} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // (24 * 60)} days"


def _disks(machine: Machine) -> Iterator[Problem]:
    limit = int(machine.facts.get("DISK_PERCENT", DEFAULTS["diskPercent"]))
    # Bind mounts show one file system several times.
    full = {(d.percent, d.free >> 24): d for d in reversed(machine.vitals.disks) if d.percent >= limit}
    for disk in full.values():
        message = f"{disk.mount} is {disk.percent}% full, with {format_size(disk.free)} left"
        remedy = FREEING_BOOT if disk.mount == "/boot" else f"{_DELETING}, or make it larger."
        yield Measured(message, remedy, subject=("disk", disk.mount))


def _backups(machine: Machine) -> Iterator[Problem]:
    vitals, name = machine.vitals, machine.name
    if vitals.snapshot_late and vitals.snapshot_late > _GRACE_SECONDS:
        message = f"a snapshot was due {format_duration(vitals.snapshot_late)} ago"
        yield Problem(message, f"See `kubegen logs {name} kubegen-snapshot`, and start that unit.")
    remedy = f"See `kubegen logs {name} kubegen-upload`, and start that unit."
    if vitals.upload_failure:
        # rclone's last line is long, and ends with the cause.
        reason = vitals.upload_failure
        reason = reason if len(reason) <= 140 else f"…{reason[-140:].partition(' ')[2]}"
        yield Problem(f"the last upload failed: {reason.rstrip('.')}", remedy)
    elif "UPLOAD_TO" in machine.facts and (age := vitals.snapshot_age) is not None:
        is_sent = vitals.upload_age is not None and vitals.upload_age <= age
        if not is_sent and age > _GRACE_SECONDS:
            yield Problem(f"its snapshot of {format_duration(age)} ago has not been uploaded", remedy)
