"""Ask a machine about its hardware before it is installed."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from ipaddress import ip_address

from cryptography.hazmat.primitives import serialization

from kubegen.cluster import machines
from kubegen.errors import KubegenError
from kubegen.inventory.types.addresses import IP, address
from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.sizes import DEVICE
from kubegen.ssh.host import Host, script

_MULTI_DISK_TYPES = {
    "zfs_member": "ZFS pool",
    "linux_raid_member": "RAID array",
    "btrfs": "btrfs",
    "bcachefs": "bcachefs",
}
_HOST_KEY_TYPES = ("ed25519", "ecdsa", "rsa")
# The kernel's names may change order at any boot. Every distribution's udev makes these; the best come first.
_STABLE_PREFIXES = (
    *(f"/dev/disk/by-id/{kind}" for kind in ("wwn-", "nvme-eui.", "nvme-", "ata-", "virtio-", "mmc-")),
    "/dev/disk/by-id/scsi-0QEMU",
    "/dev/disk/by-path/pci-",
    "/dev/disk/by-path/",
)


@dataclass(frozen=True)
class Disk:
    names: tuple[str, ...]
    """The kernel's name comes first, and then the links to it."""
    size: int
    model: str
    serial: str
    contents: tuple[str, ...]
    labels: frozenset[str] = frozenset()
    """These are the labels of its partitions."""
    groups: frozenset[str] = frozenset()
    """It is part of these LVM groups, ZFS pools and the like, which it may share with other disks."""

    @property
    def stable_name(self) -> str:
        usable = sorted(name for name in self.names if re.fullmatch(DEVICE, name, re.ASCII))
        stable = (name for prefix in _STABLE_PREFIXES for name in usable if name.startswith(prefix))
        return next(stable, self.names[0])

    def __str__(self) -> str:
        holds = f"holds {', '.join(self.contents)}" if self.contents else ""
        facts = (f"{self.size / 1e9:.1f}GB", self.model, holds)
        return f"{self.names[0]} ({'; '.join(filter(None, facts))})"


@dataclass(frozen=True)
class Link:
    name: str
    mac: str | None
    """Only a physical Ethernet link has one here."""
    mtu: int
    addresses: tuple[IP, ...]
    has_default_route: bool


@dataclass(frozen=True)
class Hardware:
    architecture: str
    disks: tuple[Disk, ...]
    links: tuple[Link, ...]
    nameservers: tuple[IP, ...]
    host_key: str
    private_host_keys: Mapping[str, bytes] = field(repr=False)
    """Each key is under the name of its file."""
    has_uefi: bool = True

    def disk_at(self, path: str) -> Disk | None:
        return next((disk for disk in self.disks if path in disk.names), None)


def read_hardware(host: Host) -> Hardware:
    output = host.run(script("hardware"), machines.host_key_dir(host.node))
    labels, firmware, volumes = host.run(script("labels")).decode(errors="replace").split("\0")
    try:
        *texts, ed25519, ecdsa, rsa, _ = output.split(b"\0")
        decoded = (text.decode(errors="replace") for text in texts)
        architecture, devices, names, links, *routes, resolvers = decoded
        if not ed25519:
            remedy = "Run `ssh-keygen -A` there, and restart its sshd."
            raise KubegenError(f"{host.name} has no ed25519 host key in /etc/ssh", remedy)
        routed = {route.get("dev") for family in routes for route in json.loads(family or "[]")}
        keys = zip(_HOST_KEY_TYPES, (ed25519, ecdsa, rsa), strict=True)
        return Hardware(
            architecture=architecture.strip(),
            disks=tuple(_with_labels_and_groups(disk, labels, volumes) for disk in _disks(devices, names)),
            links=tuple(_link(link, link["ifname"] in routed) for link in json.loads(links)),
            nameservers=tuple(_nameservers(resolvers)),
            host_key=_public_key(ed25519),
            private_host_keys={f"ssh_host_{kind}_key": key for kind, key in keys if key},
            has_uefi="efi" in firmware.split(),
        )
    except (ValueError, LookupError, TypeError) as error:
        message = f"cannot make sense of {host.name}'s description of itself: {type(error).__name__}"
        raise KubegenError(message, "Boot the NixOS installer on it, then try again.") from None


def _with_labels_and_groups(disk: Disk, listing: str, volumes: str) -> Disk:
    devices = json.loads(listing)["blockdevices"]
    device: Json = next((device for device in devices if device["name"] == disk.names[0]), {})
    labels = filter(None, (part.get("partlabel") for part in device.get("children", ())))
    lvm = {words[0]: " ".join(words[1:]) for words in map(str.split, volumes.splitlines()) if words}
    return replace(disk, labels=frozenset(labels), groups=frozenset(_groups(device, lvm)))


def _groups(device: Json, lvm: Mapping[str, str]) -> Iterator[str]:
    # `lvm` has the group of each volume. Without LVM's tools, any two volumes may be of one group.
    kind, uuid = device.get("fstype"), device.get("uuid") or ""
    if kind == "LVM2_member" and (group := lvm.get(uuid, "that it may be in")):
        yield f"LVM group {_printable(group)}"
    elif kind in _MULTI_DISK_TYPES:
        yield f"{_MULTI_DISK_TYPES[kind]} {_printable(device['label'] if kind == 'zfs_member' else uuid)}"
    for child in device.get("children", ()):
        yield from _groups(child, lvm)


def _disks(listing: str, links: str) -> Iterator[Disk]:
    """Yield the disks that could hold a system, which the installer's own medium cannot."""
    pairs = [line.partition(" ") for line in links.splitlines()]
    for device in json.loads(listing)["blockdevices"]:
        name, size, parts = device["name"], int(device["size"] or 0), [device, *device.get("children", ())]
        is_medium = int(device["ro"]) or any(part["fstype"] == "iso9660" for part in parts)
        if device["type"] == "disk" and size and not is_medium and not re.match(r"/dev/(z?ram|fd)\d", name):
            yield Disk(
                names=(name, *(link for target, _, link in pairs if target == name)),
                size=size,
                model=_printable(device["model"]),
                serial=_printable(device["serial"]),
                contents=tuple(_printable(f"{p['fstype']} {p['label'] or ''}") for p in parts if p["fstype"]),
            )


def _printable(text: str | None) -> str:
    return "".join(filter(str.isprintable, text or "")).strip()


def _link(link: Json, has_default_route: bool) -> Link:
    physical = link["link_type"] == "ether" and "info_kind" not in link.get("linkinfo", {})
    return Link(
        name=link["ifname"],
        mac=link.get("permaddr", link["address"]) if physical else None,
        mtu=link["mtu"],
        addresses=tuple(ip_address(entry["local"]) for entry in link["addr_info"]),
        has_default_route=has_default_route,
    )


def _nameservers(resolv_conf: str) -> Iterator[IP]:
    for text in dict.fromkeys(re.findall(r"^nameserver\s+(\S+)", resolv_conf, re.MULTILINE)):
        with suppress(ValueError):  # A resolver on the machine itself goes with the old system.
            yield address(text)


def _public_key(private: bytes) -> str:
    key = serialization.load_ssh_private_key(private, None).public_key()
    return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
