"""A lab: some nodes on one link or two, and the outside from which clients reach them."""

import contextlib
import functools
import shutil
import socket
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import ClassVar, Self

import pytest

from tests.toolbox import nix, program
from tests.toolbox.sources import CACHE, DEBIAN, HELM, RCLONE, RUNC, Unavailable, host_programs

from . import cgroups, network
from .evaluate import System
from .node import Node


@functools.cache
def why_unavailable() -> str | None:
    try:
        host_programs({"ip": "iproute2", "unshare": "util-linux", "nsenter": "util-linux"})
        for source in (DEBIAN, RUNC, HELM, RCLONE):
            source.require()
    except Unavailable as error:
        return str(error)
    if missing := [name for name in ("go", "cc") if not shutil.which(name)]:
        return f"{missing[0]} is not on the PATH"
    probe = subprocess.run(
        ["unshare", "--net", "--mount", "--cgroup", "true"], capture_output=True, text=True
    )
    return probe.stderr.strip() if probe.returncode else None


def require() -> None:
    """Skips the test on a machine that cannot run a lab. Without nixpkgs, nothing is installed or built."""
    nix.overrides("nixpkgs")
    if reason := why_unavailable():
        pytest.skip(f"the lab cannot run here: {reason}")


class _DualStackServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64


class Lab:
    """Use it in a `with` statement. Any number may exist at once."""

    open: ClassVar[list["Lab"]] = []

    def __init__(self) -> None:
        require()
        (CACHE / "lab").mkdir(exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="kubegen-lab-", dir=CACHE / "lab"))
        self.groups = [parent / self.folder.name for parent in cgroups.parents()]
        self.nodes: dict[str, Node] = {}
        self._numbers: dict[str, int] = {}

        # The janitor also keeps the outside namespace alive. Its own session shields it from Ctrl-C.
        self._janitor = subprocess.Popen(
            ["unshare", "--net", sys.executable, "-I", cgroups.__file__, self.folder, *self.groups],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        Lab.open.append(self)
        assert self._janitor.stdout.readline() == b"ready\n"
        self.namespace = Path(f"/proc/{self._janitor.pid}/ns/net")

        self._outside_groups = [group / "outside" for group in self.groups]
        cgroups.create(self.groups + self._outside_groups)
        cgroups.weigh(self.groups, processes=8)
        network.ip(
            self.namespace,
            "link set lo up",
            "link add lan address 02:00:00:00:00:fe type bridge mcast_snooping 0",
            "link set lan up",
            "link add far address 02:00:00:00:00:fd type bridge mcast_snooping 0",
            "link set far up",
            *(network.add_address(address, "lo") for address in network.OUTSIDE.values()),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        Lab.open.remove(self)
        try:
            for node in self.nodes.values():
                node.reap()
        finally:
            self._janitor.communicate()
        assert self._janitor.returncode == 0, f"{self.folder.name} was not cleaned up"

    def add(self, name: str, system: System) -> Node:
        """A new machine for this system, powered off. It takes the place and port of any of that name."""
        if name in self.nodes:
            self.nodes[name].crash()
        self.plug(system.description["addresses"])
        number = self._numbers.setdefault(name, len(self._numbers) + 1)
        folder = Path(tempfile.mkdtemp(prefix=f"node{number}-", dir=self.folder))
        groups = [group / f"node{number}" for group in self.groups]
        self.nodes[name] = Node(name, number, system, folder, groups, self.namespace)
        return self.nodes[name]

    def plug(self, addresses: list[str]) -> None:
        """Makes the outside the gateway of a machine with these addresses."""
        if (link := network.link_of(addresses)) == "far":
            self._become_router()
        network.ip(self.namespace, *(network.add_address(each, link) for each in network.gateways(addresses)))

    def _become_router(self) -> None:
        settings = {"ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1}
        settings |= {f"bridge/bridge-nf-call-{tool}": 0 for tool in ("iptables", "ip6tables")}
        with self.outside():
            for name, value in settings.items():
                Path("/proc/sys/net", name).write_text(str(value))
        self.run(program("nft"), "--file=-", input=f"flush ruleset\n{network.STRICT_ROUTER}")

    def outside(self) -> contextlib.AbstractContextManager[None]:
        """Within this, Python's own sockets, servers and threads are made in the outside namespace."""
        return network.entered(self.namespace)

    @contextlib.contextmanager
    def serve(self, handler: type[BaseHTTPRequestHandler], tls: ssl.SSLContext | None = None, port: int = 0):
        """An HTTP server on every address of the outside. Yields its port."""
        with self.outside():
            server = _DualStackServer(("::", port), handler)
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, daemon=True).start()
        with server:
            try:
                yield server.server_address[1]
            finally:
                server.shutdown()

    def spawn(self, *command: str | Path, **options) -> subprocess.Popen:
        """Start a program of this machine in the outside namespace. It ends with the lab at the latest."""
        return subprocess.Popen(self._outside(command), text=True, **options)

    def run(self, *command: str | Path, check: bool = True, timeout: float = 600, **options):
        """Run a program of this machine in the outside namespace, and capture its output."""
        result = subprocess.run(
            self._outside(command), capture_output=True, text=True, timeout=timeout, **options
        )
        if check and result.returncode:
            raise AssertionError(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
        return result

    def _outside(self, command: tuple[str | Path, ...]) -> list[str | Path]:
        return [*cgroups.entering(self._outside_groups), "nsenter", f"--net={self.namespace}", *command]
