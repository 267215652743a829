"""Check that the nodes' roles and settings add up to a cluster that can run."""

from kubegen.cluster import program_settings
from kubegen.cluster.model import Network
from kubegen.cluster.program_settings import ProgramSettings
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import suggest

DEFAULT_MAX_PODS = 110
PROXY_MODES = ("nftables", "iptables", "ipvs")
# The bridge takes one address of a node's range; the first and the last are nobody's.
_UNUSABLE_ADDRESSES = 3


def all_known(inventory: Inventory) -> bool:
    """Return whether nothing that could have given a node its role was refused."""
    return not any(
        path[0] in ("nodes", "pools", "defaults")
        and (len(path) <= 2 or path[-1] in ("role", "pool", "count"))
        for path in inventory.source.dropped
    )


def check(inventory: Inventory, network: Network) -> None:
    if all_known(inventory):
        _counts(inventory)
    _proxy(inventory)
    for _, kubelet in program_settings.kubelets(inventory):
        _room_for_pods(inventory, kubelet, network)
    attributes: dict[str, str] = {}
    for node in inventory.nodes:
        _own_entry(inventory, node)
        for key, effects in node.settings.taints.items():
            if effects and len({effect for _, effect in effects}) < len(effects):
                inventory.error(node, "taints", f"{key} has one effect twice", "Keep one.")
        if (other := attributes.setdefault(node.flake_attr, node.name)) != node.name:
            message = f"{other} and {node.name} are both {node.flake_attr!r} in the flake"
            inventory.source.error(("nodes", node.name, "flakeAttr"), message, "Give each its own.")


def _counts(inventory: Inventory) -> None:
    source, members = inventory.source, sum(node.settings.runs_etcd for node in inventory.nodes)
    if all(node.settings.role != "control-plane" for node in inventory.nodes):
        source.error(("nodes",), "no node is a control plane", "Give one `role: control-plane`.")
    elif not members:
        source.error(("nodes",), "no node runs etcd", "Remove `etcd: false`, or add one with `role: etcd`.")
    elif members % 2 == 0:
        message = f"{members} etcd members survive no more failures than {members - 1}"
        source.warn(("nodes",), message, "Use an odd number.")


def _proxy(inventory: Inventory) -> None:
    proxy = inventory.spec.kube_proxy
    if (mode := proxy.settings.get("mode")) not in (None, *PROXY_MODES):
        at = ("kubeProxy", "settings", "mode")
        inventory.source.error(at, f"{mode!r} is not a mode of kube-proxy", suggest(str(mode), PROXY_MODES))
        inventory.source.drop(at)
    if not proxy.enable and inventory.spec.cni in ("routed", "flannel"):
        message = "nothing else implements Services on this pod network, so DNS will not work"
        inventory.source.warn(("kubeProxy", "enable"), message, "Run a service proxy of your own.")


def _own_entry(inventory: Inventory, node: ListedNode) -> None:
    """Refuse keys on a node that its role has no use for. A shared level may hold them."""
    source, here, role = inventory.source, ("nodes", node.name), node.settings.role
    entry = inventory.spec.nodes.get(node.name)
    if entry is None or role == "control-plane" or source.lost(*here, "role") or source.lost(*here, "pool"):
        return
    if role == "etcd" and entry.etcd is False:
        source.error((*here, "etcd"), f"this contradicts the role {role}", "Change `role`, or remove it.")
    if entry.schedulable is not None and entry.schedulable != (role == "worker"):
        remedy = "Remove it. `taints` keep pods off a worker."
        source.error((*here, "schedulable"), f"this contradicts the role {role}", remedy)
    for key in ("labels", "taints", "kubelet") if role == "etcd" else ():
        if key in entry.model_fields_set:
            source.error((*here, key), "a node with the role etcd runs no kubelet", "Remove it.")


def _room_for_pods(inventory: Inventory, kubelet: ProgramSettings, network: Network) -> None:
    name, given = kubelet.given("--max-pods", "maxPods")
    asked = int(given) if str(given).isdecimal() else 0
    max_pods = asked or DEFAULT_MAX_PODS
    for pods, mask in zip(network.pods, network.node_masks, strict=True):
        room = 2 ** (pods.max_prefixlen - mask) - _UNUSABLE_ADDRESSES
        if max_pods > room:
            message = f"a node's /{mask} has addresses for {room} pods, and `maxPods` is {max_pods}"
            remedy = f"Set `kubelet.settings.maxPods` to at most {room}, or shorten `network.nodeMask`."
            inventory.source.error(kubelet.at(name) if asked else ("network", "nodeMask"), message, remedy)
