"""Keep one IP family's routes to the other nodes' pods in place, with a VXLAN tunnel if there is one."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kubegen_node import files, process
from kubegen_node.network import links, peers
from kubegen_node.network.links import ROUTE_MARK


@dataclass(frozen=True)
class Settings:
    family: int
    address: str
    interface: str | None
    services: str
    known: peers.Known
    tunnel: dict[str, Any] | None
    """It has this node's `pods`, the `port`, the `overhead`, and the uplink's `mtu` or None."""

    @property
    def ip(self) -> tuple[str, str]:
        return "ip", f"-{self.family}"

    @property
    def device(self) -> str:
        return f"kubegen{self.family}"


def main(settings: Settings) -> None:
    def want() -> object:
        return peers.is_complete(settings.known), (others := _others(settings)), _distant(settings, others)

    links.maintain(want, lambda: _routes(settings), lambda: _install(settings))


def commands(
    settings: Settings,
    interface: str,
    others: Mapping[str, str],
    distant: Collection[str],
    present: Iterable[str],
) -> Iterator[str]:
    """Yield the commands of `ip` that turn the `present` routes into those to the `others`."""
    direct = f"dev {interface} src {settings.address} protocol {ROUTE_MARK}"
    # Without some route there, the host's own connections to a Service fail before they are translated.
    yield f"route replace {settings.services} {direct}"
    for pods, address in others.items():
        if settings.tunnel and address in distant:
            # With the node's own address as the source, the peer would answer through the router.
            near, far, device = _end(settings.tunnel["pods"]), _end(pods), settings.device
            yield f"neighbour replace {far} lladdr {_mac(address)} dev {device} nud permanent"
            way = f"via {far} dev {device} src {near} protocol {ROUTE_MARK}"
        else:
            way = f"via {address} {direct}"
        yield f"route replace {pods} {way} onlink"
    wanted = {settings.services, *others}
    yield from (f"route delete {target} protocol {ROUTE_MARK}" for target in present if target not in wanted)


def _others(settings: Settings) -> dict[str, str]:
    """Return the address of each other node by its pod range. WireGuard has routes of its own."""
    others = peers.with_pods(settings.known).values()
    pairs = (pair for peer in others for pair in zip(peer.pods, peer.addresses, strict=False))
    return {pods: address for pods, address in pairs if (":" in address) == (settings.family == 6)}


def _install(settings: Settings) -> None:
    is_complete, others = peers.is_complete(settings.known), _others(settings)
    interface, distant = links.uplink(settings.address, settings.interface), _distant(settings, others)
    if settings.tunnel:
        _make_tunnel(settings, settings.tunnel, interface)
        entries = (f"fdb replace {_mac(to)} dev {settings.device} dst {to} self permanent" for to in distant)
        process.run("bridge", "-batch", "-", stdin=links.batch(entries))
    else:
        links.delete(settings.device)
    present = [route.split()[0] for route in _routes(settings) if is_complete]
    lines = commands(settings, interface, others, distant, present)
    process.run(*settings.ip, "-force", "-batch", "-", stdin=links.batch(lines))


def _routes(settings: Settings) -> list[str]:
    return process.output(*settings.ip, "route", "show", "protocol", ROUTE_MARK).splitlines()


def _distant(settings: Settings, others: Mapping[str, str]) -> set[str]:
    """Return the nodes that this host reaches through a router, or over something other than Ethernet."""
    if not settings.tunnel:
        return set()
    questions = links.batch(f"route get {address}" for address in others.values())
    answers = process.output(*settings.ip, "-oneline", "-force", "-batch", "-", stdin=questions)
    return {
        peer
        for peer, word, device in re.findall(r"(?m)^(\S+) (?:from :: )?(\S+) (\S+)", answers)
        if word != "dev" or files.read(links.INTERFACES / device / "type") != "1"
    }


def _make_tunnel(settings: Settings, tunnel: dict[str, Any], interface: str) -> None:
    device, mtu = settings.device, tunnel["mtu"] or links.mtu_of(interface)
    if files.read(links.INTERFACES / device / "address") != (mac := _mac(settings.address)):
        links.delete(device)
        kind = f"type vxlan id {settings.family} dstport {tunnel['port']} local {settings.address} nolearning"
        process.run("ip", "link", "add", device, "address", mac, *kind.split())
        # Some kernels and virtual cards get the outer checksum wrong.
        process.capture("ethtool", "--offload", device, "tx-checksum-ip-generic", "off")
    process.run("ip", "link", "set", device, "mtu", str(mtu - tunnel["overhead"]), "up")
    process.run(
        "ip", "address", "replace", _end(tunnel["pods"]), "dev", device, *["nodad"] * (settings.family == 6)
    )


def _mac(address: str) -> str:
    """Every node can work it out for every other's end of the tunnel, so nothing needs to be learnt."""
    return (b"\x02" + hashlib.sha256(address.encode()).digest()[:5]).hex(":")


def _end(pods: str) -> str:
    """Each end of the tunnel is the first address of its node's pod range, which no pod gets."""
    return pods.partition("/")[0]
