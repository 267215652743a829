"""One virtual machine on a lab's link."""

import shlex
import shutil
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

from tests.lab import network
from tests.lab.machine import Machine
from tests.lab.waiting import eventually

from . import emulator
from .store import store
from .tree import TREE

if TYPE_CHECKING:
    from .site import GuestSite

BOOT_SECONDS = 600


class Guest(Machine):
    def __init__(self, site: "GuestSite", name: str, address: str, disk: Path, *, uefi: bool):
        self.name, self.addresses, self.disk = name, [address], disk
        self._site, self._uefi, self._number = site, uefi, int(address.rpartition(".")[2])
        self._process: subprocess.Popen | None = None
        self.console = disk.with_suffix(".console")
        if uefi:
            shutil.copy(TREE.require() / "usr/share/OVMF/OVMF_VARS_4M.fd", disk.with_suffix(".variables"))
        port = f"port{self._number}"
        network.ip(
            site.namespace,
            f"tuntap add {port} mode tap",
            f"link set {port} master {network.link_of([address])} up",
        )

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, system: str | None = None, stick: Path | None = None) -> None:
        """Boots from its disk. Given a system, it starts that directly, and stops in place of a reboot."""
        words = [*emulator.command(), "-m", "3072", "-smp", "2", "-device", "virtio-rng-pci"]
        words += ["-chardev", f"file,id=console,append=on,path={self.console}", "-serial", "chardev:console"]
        words += ["-netdev", f"tap,id=lan,ifname=port{self._number},script=no,downscript=no"]
        words += ["-device", f"virtio-net-pci,netdev=lan,romfile=,mac=02:00:00:00:02:{self._number:02x}"]
        for serial, image in {"disk": self.disk, "stick": stick}.items():
            if image:
                words += ["-drive", f"id={serial},file={image},format=raw,if=none,cache=unsafe"]
                words += ["-device", f"virtio-blk-pci,drive={serial},serial={serial}"]
        if self._uefi:
            firmware = TREE.require() / "usr/share/OVMF/OVMF_CODE_4M.fd"
            words += ["-drive", f"if=pflash,format=raw,readonly=on,file={firmware}"]
            words += ["-drive", f"if=pflash,format=raw,file={self.disk.with_suffix('.variables')}"]
        if system:
            kernel, initrd, given = (
                store.resolve(f"{system}/{n}") for n in ("kernel", "initrd", "kernel-params")
            )
            words += ["-no-reboot", "-kernel", kernel, "-initrd", initrd]
            words += ["-append", f"init={system}/init {given.read_text()}"]
        self._process = self._site.spawn(*words, stdin=subprocess.DEVNULL)
        self.wait_until_up()

    def wait_until_up(self, after: str = "") -> None:
        """Until SSH answers, in another boot than `after`."""
        eventually(
            lambda: not self.running or self.boot_id() != after, f"{self.name} to boot", BOOT_SECONDS, 3
        )
        assert self.running, f"{self.name} has stopped:\n{self.screen()}"

    def reboot(self) -> None:
        before = self.boot_id()
        self.execute("systemctl reboot")
        self.wait_until_up(after=before)

    def wait_until_off(self) -> None:
        self._process.wait(BOOT_SECONDS)

    def reap(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def boot_id(self) -> str:
        return self.succeed("cat /proc/sys/kernel/random/boot_id").strip()

    def failed_units(self) -> list[str]:
        listing = self.succeed("systemctl list-units --plain --no-legend --state=failed")
        return [line.split()[0] for line in listing.splitlines()]

    def systems(self) -> str:
        """What it runs, and every generation of every profile, with the one that is the default."""
        links = "/run/current-system /nix/var/nix/profiles/system*"
        return self.succeed(f"find {links} -type l -printf '%p %l\\n' | sort")

    def screen(self) -> str:
        """All that its serial console has shown."""
        return self.console.read_text(errors="replace")

    def _run(self, command: str, timeout: float, stdin: str) -> subprocess.CompletedProcess[str]:
        """Over a connection that stays open, since a login is dear."""
        settings = {
            "BatchMode": "yes",
            "ConnectTimeout": 20,
            "ControlMaster": "auto",
            "ControlPath": self.disk.with_suffix(".ssh"),
            "ControlPersist": "yes",
            "ServerAliveInterval": 10,
            "StrictHostKeyChecking": "accept-new",
        }
        ssh = ["ssh", "-F", self._site.ssh_config, *(f"-o{name}={value}" for name, value in settings.items())]
        shell = f"timeout {timeout} bash -euo pipefail -c {shlex.quote(command)}"
        options = {"input": stdin, "check": False, "timeout": None, "errors": "replace"}
        return self._site.run(*ssh, f"root@{self.addresses[0]}", shell, **options)
