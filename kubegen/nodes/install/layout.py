"""Tell what a host's disko configuration would do, and whether it can on this machine."""

import os
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from kubegen.cluster import Cluster, Node, machines
from kubegen.errors import KubegenError
from kubegen.inventory.encrypted import Ciphertext
from kubegen.nix import evaluation
from kubegen.nodes.install import anywhere, choice
from kubegen.nodes.install.probe import Disk, Hardware
from kubegen.pki import decrypted
from kubegen.project import Project
from kubegen.render import nix

SYSTEM = "system"
_LABEL_PREFIX = "disk-system-"
_PARTITIONS = ("bios", "boot", "root", "nix")


class DeclaredDisk(BaseModel):
    """This is an entry of `disko.devices.disk`."""

    device: str
    erased: bool
    labels: tuple[str, ...]


class Layout(BaseModel):
    """This is the host's `kubegen.machine.installation`."""

    model_config = ConfigDict(alias_generator=to_camel)

    disks: dict[str, DeclaredDisk]
    label_prefix: str
    key_files: tuple[str, ...]
    asks_passphrase: bool
    needs_uefi: bool
    script: str

    @property
    def erased(self) -> dict[str, str]:
        return {name: disk.device for name, disk in self.disks.items() if disk.erased}

    def other_disks(self, hardware: Hardware) -> list[Disk]:
        disks = (hardware.disk_at(disk.device) for name, disk in self.disks.items() if name != SYSTEM)
        return list(filter(None, disks))


def evaluate(project: Project, node: Node, *, whole: bool) -> Layout:
    """Evaluate the node's layout. With `whole`, the rest of the host must evaluate too."""
    imports = f"disko's module, modules/machine and hosts/{node.name}/machine.nix"
    function = (
        f"hosts: let inherit (hosts.{nix.name(node.flake_attr)}) config; in "
        f"if !(config ? kubegen.machine) then throw {nix.dumps(f'the host must import {imports}')} else "
        f"builtins.seq {'config.system.build.toplevel.drvPath' if whole else 'null'} "
        "config.kubegen.machine.installation"
    )
    try:
        return Layout.model_validate(evaluation.apply_to_hosts(project.flake, function))
    except evaluation.Failed as error:
        raise KubegenError(f"{node.name} does not evaluate", error.reason) from None


@dataclass(frozen=True)
class Placement:
    cluster: Cluster
    node: Node
    layout: Layout
    hardware: Hardware
    system: Disk
    data: Disk | None

    def check(self) -> None:
        name, users = self.node.name, dict[Disk, str]()
        for entry, disk in self._disks.items():
            if disk is None and self._is_custom:
                choices = "".join(f"\n    {real}: {real.stable_name}" for real in self.hardware.disks)
                message = f"{name} has no disk {self.layout.disks[entry].device} (disko.devices.disk.{entry})"
                raise self._refusal(message, f"Name one of:{choices}")
            if disk and (other := users.setdefault(disk, entry)) != entry:
                message = f"{disk} of {name} is both disko.devices.disk.{other} and {entry}"
                raise self._refusal(message, "Give each a disk of its own. `installDisk` chooses `system`.")
        for entry, declared in self.layout.disks.items():
            labels = set(declared.labels) - self._generated_labels
            for disk in self._kept if self._disks[entry] else ():
                if disk != self._disks[entry] and (shared := sorted(labels & disk.labels)):
                    raise self._refusal(
                        f"{disk} of {name} has a partition {shared[0]}, which disko would take for its own",
                        f"Wipe that disk, or give the partitions of disko.devices.disk.{entry} a `label`.",
                    )
        for erased in (disk for disk in self.hardware.disks if disk not in self._kept):
            for kept in (disk for disk in self._kept if disk.groups & erased.groups):
                raise self._refusal(
                    f"erasing {erased} of {name} would destroy the {min(kept.groups & erased.groups)}, "
                    f"with what that has on {kept}",
                    "Take the first disk out of it. If those data may go too, wipe the second.",
                )
        if self.layout.needs_uefi and not self.hardware.has_uefi:
            message = f"{name} was not booted by UEFI, and its layout boots only that way"
            own = "Give it GRUB and a partition of type EF02, or boot it by UEFI."
            board = "Give the board UEFI firmware, or install NixOS yourself: see docs/installing.md."
            raise self._refusal(message, own if self.hardware.architecture == "x86_64" else board)

    def disk_id(self) -> str | None:
        """Return the id in the labels. It stays if that is safe, so a machine fits after a failed attempt."""
        locked = self.node.machine
        stays = locked.install_disk in self.system.names and not self._is_custom
        if stays and all(self._generated_labels.isdisjoint(disk.labels) for disk in self._kept):
            return locked.disk_id
        return secrets.token_hex(4)

    def stale_disks(self) -> list[Disk]:
        unused = (disk for disk in self._kept if disk not in self._disks.values())
        return [disk for disk in unused if any(label.startswith(_LABEL_PREFIX) for label in disk.labels)]

    @property
    def _is_custom(self) -> bool:
        return bool(machines.described(self.node).disko)

    @property
    def _generated_labels(self) -> set[str]:
        """Return the labels that another id would change."""
        return set() if self._is_custom else {f"{self.layout.label_prefix}{name}" for name in _PARTITIONS}

    @property
    def _disks(self) -> dict[str, Disk | None]:
        """Return each entry's disk. The lock does not name the system's disk and the volume yet."""
        disks = {name: self.hardware.disk_at(disk.device) for name, disk in self.layout.disks.items()}
        return disks | {SYSTEM: self.system} | ({"data": self.data} if self.data else {})

    @property
    def _kept(self) -> list[Disk]:
        erased = [self._disks[name] for name in self.layout.erased]
        return [disk for disk in self.hardware.disks if disk not in erased]

    def _refusal(self, message: str, remedy: str) -> KubegenError:
        setting = ("machine", "disko") if self._is_custom else ("machine",)
        return choice.refusal(self.cluster, self.node, setting, message, remedy)


def check_keys(cluster: Cluster, node: Node, layout: Layout, passed: Sequence[str]) -> None:
    """Check that each disk key is there, since disko would miss one only after it has erased the disks."""
    machine = machines.described(node)
    if not machine.disko:
        return
    for target, source in machine.key_files().items():
        at, file = ("machine", "diskKeys", target), cluster.inventory.path(source)
        if target not in layout.script:
            message = f"nothing in {node.name}'s layout reads {target}, so this key would protect nothing"
            raise choice.refusal(cluster, node, at, message, "Name it there, as a LUKS `passwordFile`.")
        if ciphertext := Ciphertext.at(file):
            has_key = bool(decrypted.decrypt(ciphertext))
        else:
            is_readable = os.access(file, os.R_OK)
            has_key = is_readable and (file.is_fifo() or (file.is_file() and file.stat().st_size > 0))
        if not has_key:
            message = f"there is no key to read in {file}"
            raise choice.refusal(cluster, node, at, message, "Put the passphrase or key into that file.")
    given = {*machine.key_files(), *(word for flag, word in pairwise(passed) if flag == anywhere.KEY_FLAG)}
    at_disko = ("machine", "disko")
    if missing := [path for path in layout.key_files if path not in given]:
        remedy = f"Set `machine.diskKeys: {{ {missing[0]}: FILE }}`, a file encrypted or outside the flake."
        message = f"{node.name}'s layout reads a key at {missing[0]}, and nothing puts it there"
        raise choice.refusal(cluster, node, at_disko, message, remedy)
    if layout.asks_passphrase and not sys.stdin.isatty():
        remedy = "Run this in a terminal, or give the layout a `passwordFile` and set `machine.diskKeys`."
        raise choice.refusal(cluster, node, at_disko, f"{node.name}'s layout asks for a passphrase", remedy)
