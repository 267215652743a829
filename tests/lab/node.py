"""One machine of a lab: systemd in namespaces of its own, with the NixOS test driver's methods."""

import shutil
import signal
import subprocess
import threading
from contextlib import AbstractContextManager
from ipaddress import ip_interface
from pathlib import Path

from tests.toolbox.sources import DEBIAN

from . import cgroups, network
from .evaluate import System
from .machine import Machine
from .store import store
from .waiting import eventually

PATH = "/run/current-system/sw/bin"
PROFILE = "/nix/var/nix/profiles/system"
GUEST = Path(__file__).parent / "guest"
NAMESPACES = ("--net", "--mount", "--uts", "--ipc", "--pid", "--cgroup")


class Node(Machine):
    def __init__(
        self, name: str, number: int, system: System, folder: Path, groups: list[Path], outside: Path
    ):
        self.name = name
        self.system = system
        self.reboots = 0
        """Those that it has asked for, and is back from. A command that runs during one would hold it up."""
        self._number = number
        self._folder = folder
        self._groups = groups
        self._outside = outside
        self._process: subprocess.Popen | None = None
        self._pid = 0
        self._disks = folder / "disks"

    def __repr__(self) -> str:
        return f"<node {self.name}>"

    @property
    def addresses(self) -> list[str]:
        return [str(ip_interface(address).ip) for address in self.system.description["addresses"]]

    @property
    def _bridge(self) -> str:
        return network.link_of(self.addresses)

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    # Power and disks

    def start(self, bare: bool = False) -> None:
        """Boot the installed system; or, if `bare`, a machine that has yet to be switched to it."""
        if self.running:
            return
        self.reap()
        if bare or not (self._disks / "boot/system").exists():
            self._install(self.system.bare if bare else self.system.path)
        cgroups.create(self._groups)
        (self._folder / "pid").write_text("")
        disks = ["/boot", "/nix", "/var", *self.system.description["disks"]]
        settings = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "tree": DEBIAN.require(),
            "folder": self._folder,
            "disks": " ".join(disks),
            "outside": self._outside,
            "port": f"port{self._number}",
            "bridge": self._bridge,
            "mac": f"02:00:00:00:01:{self._number:02x}",
            "link": "\n".join(self._link_commands()),
            "nameserver": network.OUTSIDE[ip_interface(self.addresses[0]).version],
        }
        unshare = [shutil.which("unshare"), *NAMESPACES, "--fork", "--kill-child", GUEST / "boot.sh"]
        console = self._folder / "console.log"
        with console.open("w") as log:
            self._process = subprocess.Popen(
                [*cgroups.entering(self._groups), *unshare],
                env=settings,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        eventually(lambda: not self.running or self._systemd_is_up(), f"{self.name} to boot", interval=0.1)
        assert self.running, f"{self.name} did not boot:\n{console.read_text()}"
        threading.Thread(target=self._return_from_reboot, args=[self._process], daemon=True).start()

    def _return_from_reboot(self, process: subprocess.Popen) -> None:
        """The kernel ends a namespace that asks for a reboot as if by this signal."""
        if process.wait() == -signal.SIGHUP and process is self._process:
            self.start()
            self.reboots += 1

    def shutdown(self) -> None:
        if self.running:
            self.execute("systemctl poweroff")
            self._process.wait(timeout=180)
        self.reap()

    def crash(self) -> None:
        """Pull the plug: the link goes first, so that no peer sees a connection close."""
        if self.running:
            self.block()
            self._process.kill()
        self.reap()

    def reap(self) -> None:
        if self._process:
            cgroups.destroy(self._groups)
            self._process.wait()
            self._process = None
            # The kernel would take its time over a dead namespace's devices.
            unplug = ["nsenter", f"--net={self._outside}", "ip", "link", "delete", f"port{self._number}"]
            subprocess.run(unplug, capture_output=True)

    def wipe(self, persisted_too: bool = False) -> None:
        """Lose what a root on tmpfs loses at power-off, or everything but the installed system."""
        assert not self.running
        disks = ["/var", *(self.system.description["disks"] if persisted_too else [])]
        for path in [self._folder / "upper", *(self._disks / disk[1:] for disk in disks)]:
            if path.exists():
                shutil.rmtree(path)

    def block(self) -> None:
        network.ip(self._outside, f"link set port{self._number} nomaster")

    def unblock(self) -> None:
        network.ip(self._outside, f"link set port{self._number} master {self._bridge}")

    # Generations

    def _install(self, toplevel: str) -> None:
        """The large packages come along, as from a binary cache, so that a deployment need not send them."""
        store.install(toplevel, self._disks)
        store.share(store.large_parts(self.system.path), self._disks)
        (self._disks / "boot").mkdir(exist_ok=True)
        (self._disks / "boot/system").write_text(toplevel)

    def receive(self, system: System) -> str:
        """Put a system into this node's store. Returns its `switch-to-configuration`."""
        store.share([system.path], self._disks)
        return f"{system.path}/bin/switch-to-configuration"

    def add_to_store(self, store_paths: list[str]) -> None:
        """Those of these paths that have been built."""
        store.share([path for path in store_paths if store.locate(path).exists()], self._disks)

    def switch(self, system: System | None = None) -> str:
        """Like `nixos-rebuild switch`: fails if a unit fails or crash-loops. Returns what it did to units."""
        self.system = system or self.system
        command = self.receive(self.system)
        return self.succeed(f"nix-env --profile {PROFILE} --set {self.system.path}; {command} switch 2>&1")

    # Commands

    def failed_units(self) -> list[str]:
        """Those that have failed, or wait to be restarted after failing."""
        return self.succeed("/run/current-system/bin/switch-to-configuration failed").split()

    def copy_from_host(self, source: Path, target: str) -> None:
        """Copy a file, or a folder's contents, to a running node."""
        destination = self.path(target)
        destination.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cp", "-a", "--no-target-directory", source, destination], check=True)

    def path(self, path: str) -> Path:
        """A running node's file, as this process can reach it. Absolute links in it do not resolve."""
        return Path(f"/proc/{self._pid}/root{path}")

    def network(self) -> AbstractContextManager[None]:
        """Within this, Python's own sockets and threads are made in the node's network namespace."""
        return network.entered(Path(f"/proc/{self._pid}/ns/net"))

    def entering(self) -> list[str]:
        """The words that run a command on this node."""
        environment = ["/usr/bin/env", "-i", f"PATH={PATH}", "HOME=/root"]
        return ["nsenter", f"--target={self._pid}", *NAMESPACES, *environment]

    def _run(self, command: str, timeout: float, stdin: str) -> subprocess.CompletedProcess[str]:
        assert self.running, f"{self.name} is powered off"
        shell = ["/usr/bin/timeout", str(timeout), "/bin/bash", "-euo", "pipefail", "-c", command]
        return subprocess.run(
            [*self.entering(), *shell], input=stdin, capture_output=True, text=True, errors="replace"
        )

    def _systemd_is_up(self) -> bool:
        # Written by boot.sh, since only PID 1 itself can tell its number on this machine.
        self._pid = int((self._folder / "pid").read_text() or 0)
        if not self._pid or Path(f"/proc/{self._pid}/comm").read_text() != "systemd\n":
            return False
        return self.path("/run/dbus/system_bus_socket").exists()

    def _link_commands(self) -> list[str]:
        addresses = self.system.description["addresses"]
        return [
            "link set lo up",
            "link set eth1 up",
            *(network.add_address(address, "eth1") for address in addresses),
            *(f"route add {route} dev eth1" for route in self.system.description["routes"]),
            *(f"route add default via {ip_interface(gateway).ip}" for gateway in network.gateways(addresses)),
        ]
