"""Define field types for sizes, which always carry their unit, and for the choice of a disk."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, NamedTuple

from pydantic import PlainValidator, WithJsonSchema

from kubegen.inventory.types.values import Invalid, as_list, scalar, shown, text

_UNITS: dict[str, int] = {
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("MGT", 2)},
    **{f"{prefix}{end}": 1024**power for power, prefix in enumerate("MGT", 2) for end in ("iB", "i")},
}
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "==": operator.eq, "<": operator.lt, ">": operator.gt}
# disko puts a device's path into its scripts unquoted.
DEVICE = r"/dev(/\w[\w.:+@=-]*)+"


def size(value: str) -> Fraction:
    """Parse a size into bytes."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(\w+)", value.strip())
    if not match or match[2] not in _UNITS:
        raise Invalid(f"{shown(value)} is not a size", "Write it with its unit, like 512MiB, 50GiB or 2TB.")
    return Fraction(match[1]) * _UNITS[match[2]]


def whole(unit: str, least: int) -> Callable[[str], int]:
    """Return a parser of sizes into whole numbers of `unit`, which is all that a provider accepts."""

    def parse(value: str) -> int:
        count = size(value) / _UNITS[unit]
        if count < least:
            raise Invalid(f"{value} is too small for a node", f"Give at least {least}{unit}.")
        if count.denominator != 1:
            raise Invalid(f"{value} is not a whole number of {unit}", f"Write {round(count)}{unit}.")
        return int(count)

    return parse


def _quota(value: str) -> int:
    if (quota := size(value)) < 32 * _UNITS["MiB"]:
        raise Invalid(f"{value} is too small for a cluster", "etcd's own default is 2GiB.")
    if quota > _UNITS["TiB"]:
        raise Invalid(f"{value} is more than etcd can hold", "The etcd project advises at most 8GiB.")
    return int(quota)


def format_size(count: float) -> str:
    """Format a number of bytes for people."""
    unit = next((unit for unit in ("TiB", "GiB") if count >= _UNITS[unit]), "MiB")
    return f"{round(count / _UNITS[unit], 1):g} {unit}"


class Bound(NamedTuple):
    comparison: str
    size: Fraction
    written: str


@dataclass(frozen=True)
class DiskFilter:
    """Without bounds it admits any disk."""

    bounds: tuple[Bound, ...] = ()

    def admits(self, size: int) -> bool:
        return all(_COMPARISONS[bound.comparison](size, bound.size) for bound in self.bounds)

    def __str__(self) -> str:
        return " and ".join(bound.written for bound in self.bounds)


def _bound(value: str) -> Bound:
    written = value.strip()
    comparison = next(filter(written.startswith, _COMPARISONS), "")
    return Bound(comparison or "==", size(value.lstrip().removeprefix(comparison)), written)


def _install_disk(written: object) -> str | DiskFilter:
    if isinstance(written, str) and re.fullmatch(DEVICE, written, re.ASCII):
        return str(written)
    if isinstance(written, dict) and list(written) == ["size"] and (bounds := written["size"]):
        return DiskFilter(tuple(_bound(text(bound)) for bound in as_list(bounds)))
    remedy = 'Give a path, like /dev/nvme0n1, or a filter, like { size: "< 60GB" }.'
    raise Invalid(f"{shown(written)} does not choose a disk", remedy)


_SIZE = {"size": {"type": ["string", "array"], "items": {"type": "string"}}}
_FILTER = {"type": "object", "properties": _SIZE, "required": ["size"], "additionalProperties": False}
_DISK_SCHEMA = WithJsonSchema({"anyOf": [{"type": "string"}, _FILTER]})

DiskGiB = Annotated[int, scalar(whole("GiB", 8))]
VolumeGiB = Annotated[int, scalar(whole("GiB", 1))]
MemoryMiB = Annotated[int, scalar(whole("MiB", 1536))]  # The installer needs this much.
QuotaBytes = Annotated[int, scalar(_quota)]
InstallDisk = Annotated[str | DiskFilter, PlainValidator(_install_disk), _DISK_SCHEMA]
