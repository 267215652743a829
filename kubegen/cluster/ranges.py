"""Choose the cluster's pod and service ranges, and each node's share of the pod range."""

from collections.abc import Mapping, Sequence
from ipaddress import ip_network
from itertools import filterfalse

from kubegen.cluster.lock import Lock
from kubegen.cluster.model import Network
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import Source
from kubegen.inventory.types.addresses import Range, by_family
from kubegen.support.tables import DEFAULTS

Shares = Mapping[str, tuple[Range, ...]]

_DEFAULT_PODS: dict[int, Range] = {4: ip_network("10.244.0.0/16"), 6: ip_network("fd00:10:244::/56")}
_DEFAULT_SERVICES: dict[int, Range] = {4: ip_network(DEFAULTS["services"]), 6: ip_network("fd00:10:96::/112")}


def network(inventory: Inventory, lock: Lock | None) -> Network:
    given = inventory.spec.network
    families = _families(inventory, lock)
    pods = _DEFAULT_PODS | by_family(given.pods)
    services = _DEFAULT_SERVICES | by_family(given.services)
    masks = {4: given.node_mask.ipv4, 6: given.node_mask.ipv6}
    return Network(
        pods=tuple(pods[family] for family in families),
        services=tuple(services[family] for family in families),
        node_masks=tuple(masks[family] for family in families),
        domain=given.domain,
    )


def _families(inventory: Inventory, lock: Lock | None) -> Sequence[int]:
    given = inventory.spec.network
    pods, services = list(by_family(given.pods)), list(by_family(given.services))
    if pods and services and pods != services:
        both = f"{listed(given.services)} and the pods' {listed(given.pods)}"
        remedy = "Give both the same families, the primary one first."
        inventory.source.error(("network", "services"), f"{both} differ in their families or order", remedy)
    if pods or services:
        return pods or services
    nodes = sorted(inventory.nodes, key=lambda node: not node.settings.is_control_plane)
    families = list(dict.fromkeys(interface.version for node in nodes for interface in node.addresses)) or [4]
    # The order that is in use stays, whichever node happens to come first now.
    locked = list(by_family(lock.network.pods)) if lock else []
    return locked if set(locked) == set(families) else families


def listed(values: Sequence[object]) -> str:
    return ", ".join(map(str, values))


def check(network: Network, nodes: int, source: Source) -> bool:
    """Report ranges of an unusable size, and return whether every node can have a share."""
    fits = True
    for pods, services, mask in zip(network.pods, network.services, network.node_masks, strict=True):
        bits, mask_key = pods.max_prefixlen, f"nodeMask.ipv{pods.version}"
        if not bits - 20 <= services.prefixlen <= bits - 4:
            size = "large for the API server" if services.prefixlen < bits - 20 else "small to hold DNS"
            remedy = f"Use /{bits - 20} to /{bits - 4}; /{bits - 16} is usual."
            source.error(("network", "services"), f"{services} is too {size}", remedy)
        if mask < pods.prefixlen:
            message = f"{pods} is smaller than one node's /{mask}"
        elif mask - pods.prefixlen > 16 and pods.version == 6:
            message = f"{pods} is more than 16 bits wider than a node's /{mask}"
        elif (capacity := 2 ** (mask - pods.prefixlen)) < nodes:
            message = f"{pods} holds {capacity} ranges of /{mask}, and {nodes} nodes need one each"
        else:
            continue
        fits = False
        if not source.lost("network", "pods") and not source.lost("network", "nodeMask"):
            widest = min(mask - max(nodes - 1, 255).bit_length(), bits)
            source.error(("network", "pods"), message, f"Use a /{max(widest, 1)}, or change `{mask_key}`.")
    return fits


def allocate(network: Network, names: Sequence[str], lock: Lock | None) -> tuple[Shares, Shares]:
    """Return the nodes' pod ranges, and those of removed nodes, which are reused only as a last resort."""
    known: dict[str, tuple[Range, ...]] = {}
    if lock and (lock.network.pods, lock.network.node_masks) == (network.pods, network.node_masks):
        known = {**lock.released_pod_ranges, **lock.pod_ranges}
    wanted = set(names)
    released = {name: ranges for name, ranges in known.items() if name not in wanted}
    taken = {pod_range for ranges in known.values() for pod_range in ranges}
    slots = zip(network.pods, network.node_masks, strict=True)
    unused = (filterfalse(taken.__contains__, whole.subnets(new_prefix=mask)) for whole, mask in slots)
    free, shares = zip(*unused, strict=False), {}
    for name in names:
        shares[name] = known.get(name) or next(free, None) or released.pop(next(iter(released)))
    return shares, released
