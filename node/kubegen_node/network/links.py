"""Look at the host's interfaces, and keep what has been set up on them in place."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn

from kubegen_node import files, process
from kubegen_node.process import Progress, Refusal

INTERFACES = Path("/sys/class/net")
# No routing daemon uses this number, so it marks our routes, our rule and our table.
ROUTE_MARK = "107"


def interface_of(address: str) -> str | None:
    """Return the interface on which this address is ready for use."""
    words = process.output("ip", "-oneline", "address", "show", "to", address, "-tentative").split()
    return words[1] if words else None


def uplink(address: str, named: str | None) -> str:
    if not (found := interface_of(address)):
        raise Refusal(f"Waiting for this host to have the address {address}.")
    return named or found


def mtu_of(interface: str) -> int:
    mtu = int(files.read(INTERFACES / interface / "mtu") or 0)
    if not mtu:
        raise Refusal(f"Waiting for the interface {interface}.")
    return mtu if mtu < 65536 else 1500  # the address may be on the loopback interface


def exists(interface: str) -> bool:
    return (INTERFACES / interface).exists()


def delete(interface: str) -> None:
    if exists(interface):
        process.run("ip", "link", "delete", interface)


def batch(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def maintain(
    want: Callable[[], object], observe: Callable[[], object], install: Callable[[], None]
) -> NoReturn:
    """Install again whenever either changes. A network manager, or a link going down, drops routes."""
    installed, progress = None, Progress()
    while True:
        try:
            # What is wanted may change during the installation, so it is read only before.
            if (wanted := want(), observe()) != installed:
                install()
                installed = wanted, observe()
        except Refusal as refusal:
            progress(str(refusal))
        time.sleep(3)
