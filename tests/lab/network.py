"""A lab's one link, and the outside world beyond it: a network namespace with no route to anywhere else."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator
from ipaddress import ip_interface
from pathlib import Path

# Addresses of the outside that are not on the nodes' link, by IP version.
OUTSIDE = {4: "198.51.100.1", 6: "2001:db8:ffff::1"}

CLONE_NEWNET = 0x40000000


def gateways(addresses: list[str]) -> list[str]:
    """The outside's address, with its prefix length, on each subnet that a node's addresses have."""
    subnets = (ip_interface(address).network for address in addresses)
    return [f"{subnet[-2]}/{subnet.prefixlen}" for subnet in subnets if subnet.num_addresses > 2]


def host_port(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def ip(namespace: Path, *commands: str) -> None:
    batch = ["nsenter", f"--net={namespace}", "ip", "-batch", "-"]
    subprocess.run(batch, input="\n".join(commands), text=True, check=True)


def add_address(address: str, device: str) -> str:
    return f"address replace {address} dev {device}" + (" nodad" if ":" in address else "")


@contextlib.contextmanager
def entered(namespace: Path) -> Iterator[None]:
    """Move this thread into a network namespace. Sockets, threads and processes made meanwhile stay there."""
    with Path("/proc/thread-self/ns/net").open() as home, namespace.open() as target:
        _setns(target.fileno())
        try:
            yield
        finally:
            _setns(home.fileno())


def _setns(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
