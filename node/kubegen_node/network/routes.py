"""Keep one IP family's routes to the other nodes' pods in place, with a VXLAN tunnel if there is one."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from kubegen_node import files, process
from kubegen_node.network import links
from kubegen_node.network.links import ROUTE_MARK


@dataclass(frozen=True)
class Settings:
    family: int
    address: str
    interface: str | None
    services: str
    peers: list[dict[str, str]]
    """Each has its `pods`, its `address`, and the `mac` of its tunnel."""
    tunnel: dict[str, Any] | None
    """It has this node's `pods` and `mac`, the `port`, the `overhead`, and the uplink's `mtu` or None."""

    @property
    def ip(self) -> tuple[str, str]:
        return "ip", f"-{self.family}"

    @property
    def device(self) -> str:
        return f"kubegen{self.family}"


def main(settings: Settings) -> None:
    links.maintain(lambda: (_distant(settings), _routes(settings)), lambda: _install(settings))


def commands(
    settings: Settings, interface: str, distant: Collection[str], present: Iterable[str]
) -> Iterator[str]:
    """Yield the commands of `ip` that turn the `present` routes into the wanted ones."""
    direct = f"dev {interface} src {settings.address} protocol {ROUTE_MARK}"
    # Without some route there, the host's own connections to a Service fail before they are translated.
    yield f"route replace {settings.services} {direct}"
    for peer in settings.peers:
        if settings.tunnel and peer["address"] in distant:
            # With the node's own address as the source, the peer would answer through the router.
            near, far, device = _end(settings.tunnel["pods"]), _end(peer["pods"]), settings.device
            yield f"neighbour replace {far} lladdr {peer['mac']} dev {device} nud permanent"
            way = f"via {far} dev {device} src {near} protocol {ROUTE_MARK}"
        else:
            way = f"via {peer['address']} {direct}"
        yield f"route replace {peer['pods']} {way} onlink"
    wanted = {settings.services, *(peer["pods"] for peer in settings.peers)}
    yield from (f"route delete {target} protocol {ROUTE_MARK}" for target in present if target not in wanted)


def _install(settings: Settings) -> None:
    interface, distant = links.uplink(settings.address, settings.interface), _distant(settings)
    if settings.tunnel:
        _make_tunnel(settings, settings.tunnel, interface)
        peers = (peer for peer in settings.peers if peer["address"] in distant)
        entries = (
            f"fdb replace {peer['mac']} dev {settings.device} dst {peer['address']} self permanent"
            for peer in peers
        )
        process.run("bridge", "-batch", "-", stdin=links.batch(entries))
    else:
        links.delete(settings.device)
    present = (route.split()[0] for route in _routes(settings))
    process.run(
        *settings.ip,
        "-force",
        "-batch",
        "-",
        stdin=links.batch(commands(settings, interface, distant, present)),
    )


def _routes(settings: Settings) -> list[str]:
    return process.output(*settings.ip, "route", "show", "protocol", ROUTE_MARK).splitlines()


def _distant(settings: Settings) -> set[str]:
    """Return the nodes that this host reaches through a router, or over something other than Ethernet."""
    if not settings.tunnel:
        return set()
    questions = links.batch(f"route get {peer['address']}" for peer in settings.peers)
    answers = process.output(*settings.ip, "-oneline", "-force", "-batch", "-", stdin=questions)
    return {
        peer
        for peer, word, device in re.findall(r"(?m)^(\S+) (?:from :: )?(\S+) (\S+)", answers)
        if word != "dev" or files.read(links.INTERFACES / device / "type") != "1"
    }


def _make_tunnel(settings: Settings, tunnel: dict[str, Any], interface: str) -> None:
    device, mtu = settings.device, tunnel["mtu"] or links.mtu_of(interface)
    if files.read(links.INTERFACES / device / "address") != tunnel["mac"]:
        links.delete(device)
        process.run(
            *(
                "ip",
                "link",
                "add",
                device,
                "address",
                tunnel["mac"],
                "type",
                "vxlan",
                "id",
                str(settings.family),
            ),
            *("dstport", str(tunnel["port"]), "local", settings.address, "nolearning"),
        )
        # Some kernels and virtual cards get the outer checksum wrong.
        process.capture("ethtool", "--offload", device, "tx-checksum-ip-generic", "off")
    process.run("ip", "link", "set", device, "mtu", str(mtu - tunnel["overhead"]), "up")
    process.run(
        "ip", "address", "replace", _end(tunnel["pods"]), "dev", device, *["nodad"] * (settings.family == 6)
    )


def _end(pods: str) -> str:
    """Each end of the tunnel is the first address of its node's pod range, which no pod gets."""
    return pods.partition("/")[0]
