"""Check that the nodes' addresses, the VIP and the ranges can share one network."""

from collections.abc import Iterator
from functools import partial
from ipaddress import ip_network
from itertools import product

from kubegen.cluster import presets
from kubegen.cluster.model import Network
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.types.addresses import IP, Range, by_family

_USUAL_PREFIX = {4: 24, 6: 64}
_TUNNEL = "The `routed` pod network needs one layer 2 network. Set `network.tunnel: vxlan` to cross routers."
_OR_PREFIX = "If they do share one, add its prefix length to their addresses. `deploy` asks the machines."


def check(inventory: Inventory, network: Network) -> None:
    _distinct(inventory)
    _vip(inventory)
    spec, lost = inventory.spec, inventory.source.lost
    has_tunnel = spec.network.tunnel or lost("network", "tunnel")
    if spec.cni == "routed" and not (has_tunnel or lost("network", "cni")):
        _one_link(inventory)
    if not (lost("network", "pods") or lost("network", "services")):
        _families(inventory, network)
        _outside_ranges(inventory, network)
        _resolvers(inventory, network)
        for preset in presets.every(spec).values():
            preset.check_addresses(inventory, network)


def _line(inventory: Inventory, node: ListedNode) -> int:
    return inventory.source.line(node.origin(inventory.source, "address"))


def _described(inventory: Inventory, node: ListedNode) -> str:
    return f"{node.name} (line {_line(inventory, node)})"


def _distinct(inventory: Inventory) -> None:
    owners: dict[IP, ListedNode] = {}
    for node in inventory.nodes:
        for interface in node.addresses:
            if (owner := owners.setdefault(interface.ip, node)) is not node:
                first, second = sorted((owner, node), key=partial(_line, inventory))
                message = f"{second.name} has {interface.ip}, and so has {_described(inventory, first)}"
                inventory.error(second, "address", message, "Give each node its own address.")
    for vip in inventory.spec.api_server.vip:
        if vip in owners:
            message = f"{vip} is the address of {_described(inventory, owners[vip])}"
            remedy = "The VIP must be an unused address in the nodes' subnet."
            inventory.source.error(("apiServer", "vip"), message, remedy)


def _families(inventory: Inventory, network: Network) -> None:
    for node, pods in product(inventory.nodes, network.pods):
        if pods.version not in by_family(node.addresses):
            message = f"{node.name} has no IPv{pods.version} address, but the cluster has the range {pods}"
            remedy = "Add one, or give `network.pods` and `network.services` only the families that all have."
            inventory.error(node, "address", message, remedy)


def _outside_ranges(inventory: Inventory, network: Network) -> None:
    source = inventory.source

    def described(key: str, whole: Range) -> str:
        origin = f"line {source.line(('network', key))}" if source.has(("network", key)) else "the default"
        return f"the {key.removesuffix('s')} range {whole} ({origin})"

    for pods, services in zip(network.pods, network.services, strict=True):
        if pods.overlaps(services):
            message = f"{described('services', services)} overlaps {described('pods', pods)}"
            key = "services" if source.has(("network", "services")) else "pods"
            source.error(("network", key), message, "Choose ranges that share no address.")
    for key, ranges in (("pods", network.pods), ("services", network.services)):
        remedy = f"Set `network.{key}` to a range that your network does not use."
        for whole in ranges:
            for node in inventory.nodes:
                for interface in node.addresses:
                    if interface.ip in whole or whole.network_address in interface.network:
                        own = interface.ip if interface.ip in whole else interface
                        message = f"{node.name}'s {own} clashes with {described(key, whole)}"
                        inventory.error(node, "address", message, remedy)
            for vip in inventory.spec.api_server.vip:
                if vip in whole:
                    source.error(("apiServer", "vip"), f"{vip} is inside {described(key, whole)}", remedy)


def _links(nodes: list[ListedNode]) -> Iterator[tuple[Range, ListedNode]]:
    """Yield the networks that prefix lengths reveal, each with one node on it."""
    links = {interface.network: node for node in reversed(nodes) for interface in node.addresses}
    return ((link, node) for link, node in reversed(links.items()) if link.num_addresses > 1)


def _one_link(inventory: Inventory) -> None:
    source, nodes = inventory.source, inventory.kubelets
    widest_first = sorted(_links(nodes), key=lambda pair: (pair[0].prefixlen, -int(pair[0][0])))
    narrowest = {link.version: (link, owner) for link, owner in widest_first}
    for node in nodes:
        for interface in node.addresses:
            link, owner = narrowest.get(interface.version, (None, node))
            if link and interface.ip not in link:
                message = f"{interface.ip} is not on {link}, the link of {_described(inventory, owner)}"
                inventory.error(node, "address", message, _TUNNEL)
    for family in _USUAL_PREFIX.keys() - narrowest.keys():
        if pair := _seemingly_apart(nodes, family):
            message = f"{pair[1].name} seems to be on another link than {_described(inventory, pair[0])}"
            source.warn(pair[1].origin(source, "address"), message, f"{_TUNNEL} {_OR_PREFIX}")


def _seemingly_apart(nodes: list[ListedNode], family: int) -> tuple[ListedNode, ListedNode] | None:
    """Find two nodes that are further apart than a usual link, or than this many nodes would need."""
    own = [(address.ip, node) for node in nodes if (address := by_family(node.addresses).get(family))]
    if not own:
        return None
    first, reference = own[0]
    prefix = min(_USUAL_PREFIX[family], first.max_prefixlen - (8 * len(own)).bit_length())
    link = ip_network((first, prefix), strict=False)
    return next(((reference, node) for address, node in own if address not in link), None)


def _vip(inventory: Inventory) -> None:
    control_planes = [node for node in inventory.nodes if node.settings.is_control_plane]
    remedy = "The VIP must be an unused address in the subnet that the control planes share."
    for vip, node in product(inventory.spec.api_server.vip, control_planes):
        own = by_family(node.addresses).get(vip.version)
        if own is None:
            message = f"{vip} is IPv{vip.version}, and {_described(inventory, node)} has no such address"
            inventory.source.error(("apiServer", "vip"), message, remedy)
        elif own.network.num_addresses > 1 and vip not in own.network:
            message = f"{vip} is not on {own.network}, the link of {_described(inventory, node)}"
            inventory.source.error(("apiServer", "vip"), message, remedy)
    known = {link.version for link, _ in _links(control_planes)}
    for vip in (vip for vip in inventory.spec.api_server.vip if vip.version not in known):
        if pair := _seemingly_apart(control_planes, vip.version):
            message = f"it needs one link, and {pair[0].name} and {pair[1].name} seem to be on two"
            remedy = f"Use `apiServer.endpoint` instead. {_OR_PREFIX}"
            inventory.source.warn(("apiServer", "vip"), message, remedy)


def _resolvers(inventory: Inventory, network: Network) -> None:
    source = inventory.source
    for index, upstream in enumerate(inventory.spec.network.upstream_dns):
        if any(upstream == services.network_address + 10 for services in network.services):
            message = f"{upstream} is the cluster's own DNS, which would forward to itself"
            source.error(("network", "upstreamDNS", index), message, "Name a resolver outside the cluster.")
    for node in inventory.nodes:
        for resolver in node.settings.kubelet.cluster_dns:
            if not resolver.is_link_local and not any(resolver in services for services in network.services):
                message = f"{resolver} is outside the service range {network.services[0]}"
                remedy = "Remove it, or give a Service's address or that of a node-local cache (169.254.x.x)."
                inventory.error(node, "kubelet.clusterDNS", message, remedy)
