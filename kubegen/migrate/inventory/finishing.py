"""Add gaps for what is missing, and tidy the nodes, once any format has been read."""

import re

from kubegen.cluster.deriving import KUBERNETES, OLDEST_KUBERNETES
from kubegen.inventory.sections.spec import version
from kubegen.migrate.inventory import programs
from kubegen.migrate.inventory.advice import COMMON
from kubegen.migrate.inventory.draft import GAP, Draft, Item, Node, Setting
from kubegen.migrate.inventory.values import Keys

_OWN = ("role", "address", "etcd", "schedulable", "machine", "gateway")
_OF_KUBELETS = ("labels", "taints", "kubelet")
_BGP = 179


def finish(draft: Draft) -> None:
    _finish_name(draft)
    _finish_version(draft)
    _finish_nodes(draft)
    programs.finish(draft)
    _move_to_defaults(draft)
    if ("network", "pods") not in draft.settings:
        draft.gap("network.pods", "the range from which your pod network gives out addresses")
    draft.put("etcd.defragment", "weekly", comment="where that frees enough")


def keep_pod_network(draft: Draft, name: str = "") -> None:
    """Install no pod network. The old one runs as objects, so a second would fight it after the restore."""
    remark = "comes with the etcd snapshot, as do the add-ons: leave presets off"
    draft.put("network.cni", "none", comment=f"{name or 'your pod network'} {remark}")
    if ports := COMMON["ports"].get(name):
        openings = [opening | {"from": "nodes"} for opening in ports]
        draft.defaults.put("firewall.allow", openings, comment=f"{name}'s usual ports")
    else:
        draft.tasks.append("Open your pod network's ports between the nodes, in `defaults.firewall.allow`.")
    if not ports or {"port": _BGP} in ports:
        draft.tasks.append(COMMON["notes"]["ip-in-ip"])


def _finish_name(draft: Draft) -> None:
    old = draft.get("name") or ""
    if label := re.sub(r"[^a-z0-9]+", "-", old.lower())[:63].strip("-"):
        if label != old:
            setting = draft.settings["name",]
            setting.data, setting.comment = label, f"was {old}, which is no DNS label"
    elif old or ("name",) not in draft.settings:
        draft.remove("name", "A cluster's name is made of the letters a to z, digits and hyphens.")
        draft.gap("name", "the cluster's name, a DNS label")


def _finish_version(draft: Draft) -> None:
    if not (written := draft.get("kubernetesVersion")):
        draft.gap("kubernetesVersion", "the old API server's version, which `kubectl version` shows")
    elif (wanted := version(written)) < OLDEST_KUBERNETES:
        draft.tasks.append(
            f"kubegen needs Kubernetes {OLDEST_KUBERNETES} or later, and is tested with {KUBERNETES}. "
            "Upgrade the old cluster first, and then write its new version in `kubernetesVersion`."
        )
    elif wanted != KUBERNETES:
        other = f" Or upgrade the old cluster to {KUBERNETES} first." if wanted < KUBERNETES else ""
        if wanted.minor == KUBERNETES.minor - 1:
            other = f" Or write {KUBERNETES} in `kubernetesVersion`, and the move is an upgrade too."
        draft.tasks.append(
            f"The nixpkgs that kubegen pins has Kubernetes {KUBERNETES}, so {wanted} would be built from "
            f"source. To avoid that, choose a `nixpkgs` that has {wanted}.{other}"
        )


def _finish_nodes(draft: Draft) -> None:
    if not draft.knows_all_nodes:
        draft.tasks.append(
            f"{draft.tool}'s files do not list the cluster's nodes. Add each under `nodes`, or import again "
            "with the output of `kubectl get nodes -o yaml` as one more file."
        )
    if all(node.get("role") != "control-plane" for node in draft.nodes):
        draft.nodes.insert(0, Node(draft.documents[0]))
        draft.nodes[0].put("role", "control-plane")
    named: dict[str, Node] = {}
    for node in draft.nodes:
        if node.name and (other := named.setdefault(node.name, node)) is not node:
            message = f"this node and the one at {other.source.place} are both called {node.name}"
            raise node.source.error(message, "Give each node once, under a name of its own.")
        if ("address",) not in node.settings:
            node.gap("address", "the machine's fixed address")
        if node.get("role") != "control-plane":
            node.remove("schedulable", "It is for control planes. Use `taints` to keep pods off a worker.")
    if not all(node.name for node in draft.nodes):
        draft.tasks.append(
            f"Replace each {GAP}_<number> under `nodes` with the name of that machine's old Node. "
            "With the output of `kubectl get nodes -o yaml` as one more file, an import finds the names."
        )


def _move_to_defaults(draft: Draft) -> None:
    grouped = {node: _grouped(node) for node in draft.nodes}
    with_kubelet = [node for node in draft.nodes if node.get("role") != "etcd"]
    for at, first in grouped[with_kubelet[0]].items():
        nodes = with_kubelet if at[0] in _OF_KUBELETS else draft.nodes
        groups = (first, *(grouped[node].get(at, {}) for node in nodes))
        data, *others = ([(keys, setting.data) for keys, setting in group.items()] for group in groups)
        if at[0] in _OWN or len(nodes) < 2 or any(other != data for other in others):
            continue
        for keys, setting in first.items():
            origins = [origin for node in nodes for origin in node.settings.pop(keys).origins]
            draft.defaults.put(keys, setting.data, *origins, comment=setting.comment, public=True)


def _grouped(node: Node) -> dict[Keys, dict[Keys, Setting]]:
    """Group a node's settings. The items of a list stay together, since it replaces that of `defaults`."""
    groups: dict[Keys, dict[Keys, Setting]] = {}
    for keys, setting in node.settings.items():
        groups.setdefault(keys[:-1] if isinstance(keys[-1], Item) else keys, {})[keys] = setting
    return groups
