"""Have a new machine join the running cluster, where the distribution would not see to that."""

from kubegen.cluster import Node
from kubegen.etcd import members
from kubegen.operation import Operation
from kubegen.ssh.host import Host, script
from kubegen.support.tables import CONSTANTS
from kubegen_node.etcd.client import Member

JOIN_ONLY: str = CONSTANTS["joinOnly"]


def could_found(operation: Operation, node: Node) -> bool:
    """Return whether its system, if 0.1.0 has built that, starts a cluster when alone with its keys."""
    is_founder = node.name == operation.cluster.founder
    return is_founder and node.runs_etcd and not operation.machines[node.name].has_data


def must_not_found(operation: Operation, node: Node) -> bool:
    """Return whether it could start a cluster, though not every other member is seen to be new."""
    peers = (peer for peer in operation.cluster.etcd_members if peer.name != node.name)
    others = (operation.machines[peer.name] for peer in peers)
    return could_found(operation, node) and any(m.has_data or m.was_member or m.error for m in others)


def keep_from_founding(host: Host) -> None:
    host.run(script("files"), "mark_private", host.node.key_dir, JOIN_ONLY)


def lost_member(operation: Operation, name: str) -> Member | None:
    """Return the member of a node that has no data. An embedded etcd admits no other of its name."""
    if not operation.distribution.embeds_etcd or operation.machines[name].has_data:
        return None
    return next((member for member in operation.quorum.members if member.name == name), None)


def forget_machine(operation: Operation, name: str, lost: Member | None, timeout: float) -> None:
    """Have the cluster drop what it knows of the machine that this node had before. The Node stays."""
    if secret := operation.distribution.password_secret(name):
        operation.api.kubectl("delete", "secret", "--namespace=kube-system", "--ignore-not-found", secret)
    if lost:
        members.leave(operation, lost, name, timeout)
