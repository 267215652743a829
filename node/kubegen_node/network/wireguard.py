"""Keep the WireGuard interfaces and their routes in place. Each of the key slots 0 and 1 has one."""

from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files, process
from kubegen_node.network import links, peers
from kubegen_node.network.links import ROUTE_MARK

_FAMILIES = ("-4", "-6")


@dataclass(frozen=True)
class Settings:
    keys: Path
    """Each line holds a slot and its private key. The first is the one in use."""
    public_keys: Path
    """Each line holds a slot, a node and its key."""
    known: peers.Known
    families: list[dict[str, str]]
    """Each has this node's `address` and `pods`, and the cluster's range as `all_pods`."""
    interface: str | None
    first_port: int
    mtu: int | None
    overhead: int


def main(settings: Settings, verb: str) -> None:
    def want() -> object:
        return peers.with_pods(settings.known), _public_keys(settings)

    if verb == "keep":
        links.maintain(want, _observe, lambda: _install(settings))
    for family in _FAMILIES:
        process.capture("ip", family, "rule", "delete", "priority", ROUTE_MARK)
    for slot in "01":
        links.delete(f"kubegen-wg{slot}")


def configuration(settings: Settings, slot: str, private_key: str) -> str:
    port = settings.first_port + int(slot)
    keys = {node: key for own, node, key in _public_keys(settings) if own == slot}
    sections = [f"[Interface]\nPrivateKey = {private_key}\nListenPort = {port}\n"]
    for node, (addresses, pods) in peers.with_pods(settings.known).items():
        if node in keys:
            host, allowed = (
                f"[{addresses[0]}]" if ":" in addresses[0] else addresses[0],
                ",".join(addresses + pods),
            )
            sections.append(
                f"[Peer]\nPublicKey = {keys[node]}\nEndpoint = {host}:{port}\nAllowedIPs = {allowed}\n"
            )
    return "".join(sections)


def _public_keys(settings: Settings) -> list[list[str]]:
    """The key files come last and so win, since a rotation or a restore reaches them first."""
    return [*peers.learnt(settings.known, peers.KEYS), *files.rows(settings.public_keys)]


def _observe() -> list[str]:
    rules = (process.output("ip", family, "rule", "show", "priority", ROUTE_MARK) for family in _FAMILIES)
    tables = (process.output("ip", family, "route", "show", "table", "all") for family in _FAMILIES)
    routes = (route for table in tables for route in table.splitlines() if " dev kubegen-wg" in route)
    return [process.output("wg", "show", "interfaces"), *rules, *routes]


def _install(settings: Settings) -> None:
    uplink = links.uplink(settings.families[0]["address"], settings.interface)
    mtu, slots = (settings.mtu or links.mtu_of(uplink)) - settings.overhead, dict(files.rows(settings.keys))
    for slot, key in slots.items():
        device = f"kubegen-wg{slot}"
        if not links.exists(device):
            process.run("ip", "link", "add", device, "type", "wireguard")
        wanted = configuration(settings, slot, key)
        process.run("wg", "syncconf", device, "/dev/stdin", stdin=wanted.encode())  # which keeps the sessions
        # In a rotation, answers come in on the other interface. The check is loose only if it has an address.
        Path(f"/proc/sys/net/ipv4/conf/{device}/rp_filter").write_text("2\n")
        process.run("ip", "address", "replace", f"127.0.0.{ROUTE_MARK}/32", "dev", device)
        process.run("ip", "link", "set", device, "mtu", str(mtu), "up")
    _route(settings, f"kubegen-wg{next(iter(slots))}")
    for slot in {"0", "1"} - slots.keys():
        links.delete(f"kubegen-wg{slot}")


def _route(settings: Settings, device: str) -> None:
    """WireGuard's own packets go to the peers' addresses too, so only pods get routes to those."""
    for own in settings.families:
        ip = ("ip", "-6" if ":" in own["address"] else "-4")
        if not process.output(*ip, "rule", "show", "priority", ROUTE_MARK):
            process.run(*ip, "rule", "add", "priority", ROUTE_MARK, "from", own["pods"], "table", ROUTE_MARK)
        process.run(*ip, "route", "replace", own["all_pods"], "dev", device, "src", own["address"])
    wanted = {address for peer in peers.with_pods(settings.known).values() for address in peer.addresses}
    tables = (process.output("ip", family, "route", "show", "table", ROUTE_MARK) for family in _FAMILIES)
    present = {route.split()[0] for table in tables for route in table.splitlines()}
    commands = [f"route replace {address} dev {device} table {ROUTE_MARK}" for address in wanted]
    commands += (f"route delete {address} table {ROUTE_MARK}" for address in present - wanted)
    process.run("ip", "-force", "-batch", "-", stdin=links.batch(commands))
