"""Check what a deployment of some nodes means for the others, which it leaves as they are."""

from collections.abc import Iterator, Mapping, Sequence

from kubegen.cluster import Node
from kubegen.errors import Problem, format_names
from kubegen.operation import Machine, NodeObjects, Operation, probe_all
from kubegen.operation.kubectl import NodeObject
from kubegen_node.network.peers import TABLE


def knows(facts: Mapping[str, str], node: Node) -> bool:
    """Return whether a system has the routes to this node's pods, and lets the node through its firewall."""
    return not {"published", f"{node.name}/{node.address}"}.isdisjoint(facts.get("PEERS", "").split(","))


def forgotten(operation: Operation, objects: NodeObjects) -> Iterator[Problem]:
    listed = {node.name for node in operation.cluster.nodes if node.runs_kubelet}
    for name in (name for name, known in objects.items() if known.given is not None and name not in listed):
        message = f"the Node {name} is not in the inventory, and its pods would be cut off from the others"
        yield Problem(message, f"Put it back, or first run `kubegen remove {name}`.")


def left_out(operation: Operation, nodes: Sequence[Node], objects: NodeObjects) -> Iterator[Problem]:
    # A node that is new, or has moved, works only if all others know it. One that is down can wait.
    chosen, cluster = {node.name for node in nodes}, operation.cluster
    new = [node for node in nodes if node.runs_kubelet and not _is_there(node, objects.get(node.name))]
    ready = {name for name, known in objects.items() if known.ready} - chosen
    others = [node for node in cluster.nodes if new and node.name in ready]
    probed = probe_all(cluster, (), (node for node in others if node.name not in operation.machines))
    probed |= operation.machines
    machines = [probed[other.name] for other in others]
    yield from (machine.error for machine in machines if machine.error)
    for node in new:
        if unaware := [peer.name for peer in machines if not (peer.error or knows(peer.facts, node))]:
            message = f"the pods on {node.name} would be out of reach"
            remedy = "Deploy those in the same run, or before it."
            yield Problem(f"{message}, since {format_names(unaware)} would not know it", remedy)


def unpublished(operation: Operation, nodes: Sequence[Node]) -> Iterator[Problem]:
    planes = [machine for machine in operation.core if machine.node.is_control_plane and machine.facts]
    will_publish = any(node.is_control_plane for node in nodes) or any("PUBLISHES" in m.facts for m in planes)
    if planes and not will_publish and (workers := [node.name for node in nodes if node.follows]):
        message = (
            f"{format_names(workers)} would not learn the other nodes, which no control plane publishes yet"
        )
        yield Problem(message, "Deploy the control planes in the same run, or before it.")


def unheard(operation: Operation, machine: Machine) -> Iterator[Problem]:
    """Find a worker whose table of nodes is not one that a control plane runs."""
    published = {plane.facts["PUBLISHES"] for plane in operation.ready_planes if "PUBLISHES" in plane.facts}
    if published and (table := machine.learnt.get(TABLE)) and table not in published:
        remedy = f"See `kubegen logs {machine.name} kubegen-peers`."
        yield Problem("it has not heard of the latest change to the nodes", remedy)


def unapplied(nodes: Sequence[Node], objects: NodeObjects) -> Iterator[str]:
    """Yield a warning if these nodes have new labels or taints, which only a control plane would set."""
    behind = [node.name for node in nodes if node.name in objects and _differs(node, objects[node.name])]
    if behind and not any(node.is_control_plane for node in nodes):
        names = format_names(behind)
        yield f"the labels and taints of {names} stay as they are until you deploy a control plane"


def _is_there(node: Node, known: NodeObject | None) -> bool:
    return bool(known and known.address in (None, str(node.address)))


def _differs(node: Node, known: NodeObject) -> bool:
    # A start-up taint may have been lifted, so one that is absent is no sign.
    names = {"labels": sorted(node.labels), "taints": sorted(f"{t.key}:{t.effect}" for t in node.taints)}
    values = {(taint.key, taint.effect): taint.value for taint in known.taints}
    has_taints = all(values.get((t.key, t.effect), t.value) == t.value for t in node.taints)
    has_labels = node.labels.items() <= known.labels.items()
    return known.given is not None and not (has_labels and has_taints and known.given == names)
