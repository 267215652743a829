"""A lab's links, and the outside world beyond them: a network namespace with no route to anywhere else."""

import contextlib
import ctypes
import os
import subprocess
from collections.abc import Iterator
from ipaddress import ip_interface, ip_network
from pathlib import Path

# Addresses of the outside that are not on the nodes' link, by IP version.
OUTSIDE = {4: "198.51.100.1", 6: "2001:db8:ffff::1"}

# A node with such an address is on a second link, and the outside routes between the two.
FAR = (ip_network("203.0.113.0/24"), ip_network("2001:db8:2::/64"))
# It forwards nothing from a source that it has no route back to, through that same link.
STRICT_ROUTER = """table inet router {
  chain forward {
    type filter hook forward priority filter;
    fib saddr . iif oif missing counter drop
  }
}"""

CLONE_NEWNET = 0x40000000


def link_of(addresses: list[str]) -> str:
    return "far" if any(ip_interface(addresses[0]).ip in subnet for subnet in FAR) else "lan"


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
