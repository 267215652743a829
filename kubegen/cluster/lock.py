"""Define `cluster.lock.json`, which holds what one render must remember for the next. It is public."""

import json
import re
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, ValidationError
from pydantic.alias_generators import to_camel

from kubegen.errors import KubegenError
from kubegen.inventory.types.addresses import IP, Range
from kubegen.inventory.types.sizes import DEVICE

FILE = "cluster.lock.json"
FORMAT = 2
RESTORE = "Restore it from version control, or from the copy in the cluster's key store."
MERGE = "Resolve the inventory, then run `kubegen merge` before `git add`."

_Address = Annotated[IP, PlainValidator(lambda value: ip_address(str(value))), PlainSerializer(str)]
_Range = Annotated[Range, PlainValidator(lambda value: _range(value)), PlainSerializer(str)]
_Version = Annotated[str, Field(pattern=r"^[0-9]\.[0-9]{1,3}$")]
_Device = Annotated[str, Field(pattern=f"^{DEVICE}$")]


class Stored(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, extra="forbid", frozen=True, defer_build=True
    )


class LockedNetwork(Stored):
    pods: tuple[_Range, ...] = Field(min_length=1)
    services: tuple[_Range, ...]
    node_masks: tuple[int, ...]
    domain: str
    cni: str = "routed"


class Uplink(Stored):
    """`install` found this link. Under a network of the node's own, it may have found none."""

    mac: Annotated[str, Field(pattern=r"^[0-9a-f]{2}(:[0-9a-f]{2}){5}$")] | None
    mtu: Annotated[int, Field(ge=68)] | None
    nameservers: tuple[_Address, ...] = ()


class LockedMachine(Stored):
    """These facts are known only once the machine exists."""

    public_addresses: tuple[_Address, ...] = ()
    volume_id: Annotated[str, Field(pattern=r"^[0-9a-f-]{20,}$")] | None = None
    install_disk: _Device | None = None
    data_disk: _Device | None = None
    uplink: Uplink | None = None
    disk_id: Annotated[str, Field(pattern=r"^[0-9a-f]{8}$")] | None = None
    """The labels of the system's partitions contain it. The first release's installations have none."""
    installations: Annotated[int, Field(ge=0)] = 0
    """Only those that succeeded count. The first release did not count any."""


class Removed(Stored):
    """This machine did not answer when it was removed, and so still has its keys."""

    address: _Address
    ssh: dict[Literal["host", "user", "port", "hostKey", "identityFile"], str] = {}


UNKNOWN_MACHINE = LockedMachine.model_construct()


class State(Stored):
    """The serial rises whenever the digest of the in-cluster state changes."""

    serial: int = Field(ge=1)
    digest: str


class Lock(Stored):
    format: Literal[2] = 2
    name: str
    id: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")] | None = None
    fingerprints: dict[str, str] = {}
    """These identify the CAs and the other shared keys, once those have been made."""
    distribution: str
    kubernetes_version: _Version
    etcd_version: _Version
    network: LockedNetwork
    etcd_members: dict[str, _Address]
    founder: str | None = None
    """This k3s server starts the cluster."""
    started: bool | None = False
    """It is true once etcd has had data, and None after format 1. Only False lets etcd start empty."""
    removed: dict[str, Removed] = {}
    pod_ranges: dict[str, tuple[_Range, ...]]
    released_pod_ranges: dict[str, tuple[_Range, ...]]
    machines: dict[str, LockedMachine] = {}
    state: State

    @classmethod
    def parse(cls, data: bytes, file: Path, *, clashes: bool = False) -> Self:
        """Parse and check a lock. With `clashes`, two nodes may have one range, as after a merge."""
        if marker := re.search(rb"(?m)^<{7} ", data):
            at = data.count(b"\n", 0, marker.start()) + 1
            raise KubegenError("a merge has left a conflict in the lock", MERGE, file, at)
        try:
            fields = json.loads(data, object_pairs_hook=_without_repeats)
            if isinstance(written := fields["format"], int) and written > FORMAT:
                message = f"the lock has format {written}, and this kubegen knows only {FORMAT}"
                raise KubegenError(message, "Upgrade kubegen.", file)
            if written == 1:  # It lacks only fields that have defaults.
                fields |= {"format": FORMAT, "started": None if fields.get("fingerprints") else False}
            lock = cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            reason = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise KubegenError(f"the lock is damaged: {reason}", RESTORE, file) from None
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            line = getattr(error, "lineno", None)
            raise KubegenError(f"the lock is damaged: {error}", RESTORE, file, line) from None
        lock._check(file, clashes)
        return lock

    def dump(self) -> bytes:
        return (json.dumps(self.model_dump(mode="json", by_alias=True), indent=2) + "\n").encode()

    def _check(self, file: Path, clashes: bool) -> None:
        if self.fingerprints and not self.id:
            raise KubegenError("the lock names keys, but no cluster id", RESTORE, file)
        remedy = "After a merge, run `kubegen merge`, or delete the entry of the node that was not deployed."
        slots = list(zip(self.network.pods, self.network.node_masks, strict=False))
        owners: dict[object, str] = {}
        for name, ranges in (*self.pod_ranges.items(), *self.released_pod_ranges.items()):
            if len(ranges) != len(slots) or not all(
                own.prefixlen == mask and own.network_address in whole
                for own, (whole, mask) in zip(ranges, slots, strict=True)
            ):
                raise KubegenError(f"the pod ranges of {name} do not fit the lock's network", remedy, file)
            for own in () if clashes else ranges:
                if (owner := owners.setdefault(own, name)) != name:
                    raise KubegenError(f"{owner} and {name} both have the pod range {own}", remedy, file)


def _range(value: object) -> Range:
    return value if isinstance(value, Range) else ip_network(str(value))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if result.setdefault(key, value) != value:
            raise ValueError(f"{key!r} is there twice")
    return result
