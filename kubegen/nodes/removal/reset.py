"""Take the cluster off machines, so that they can serve another. Every step can be repeated."""

from collections.abc import Sequence

from kubegen.cluster import Node
from kubegen.deploy import program
from kubegen.errors import KubegenError
from kubegen.etcd import snapshot
from kubegen.nodes.removal import cleaning, remove
from kubegen.nodes.removal.remove import RemovalOptions
from kubegen.operation import Confirm, Log, Machine, Operation, begin, blocking, preflight, select, volumes
from kubegen.pki import deliveries
from kubegen.project import Project
from kubegen.support import files
from kubegen.support.waiting import parallel_map


def reset_all(project: Project, options: RemovalOptions, confirm: Confirm, log: Log) -> None:
    """End the cluster. Nothing is drained, since there is nowhere to go."""
    keyring = project.keys()
    nodes = select(keyring.cluster, (), options.without)
    with begin(keyring, nodes, log) as operation:
        _require_ours(operation, nodes)
        log(f"This ends {keyring.cluster.name}, with all its pods and objects, on {_listed(nodes)}.")
        volumes.announce(operation, [node.name for node in nodes])
        confirm()
        if options.snapshot:
            snapshot.take_before(operation, "reset")
        _clean(project, operation, nodes)
        project.amend_lock(keyring.store, lambda _: {"started": False})
    log("The machines are free. `kubegen deploy` starts an empty cluster on them, with the same keys;")
    log("for new keys, run `kubegen render --new-cluster` first.")


def reset_nodes(project: Project, options: RemovalOptions, confirm: Confirm, log: Log) -> None:
    """Reset some nodes, while the cluster goes on. Those still in it leave first, as by `remove`."""
    keyring, names = project.keys(), options.names
    cluster, listed = keyring.cluster, {node.name for node in keyring.cluster.nodes}
    gone = [name for name in dict.fromkeys(names) if name in cluster.removed and name not in listed]
    others = [name for name in names if name not in gone]
    nodes = [*(select(cluster, others) if others else ()), *map(cluster.machine, gone)]
    with begin(keyring, nodes, log) as operation:
        _require_ours(operation, nodes)
        leaving = _still_in(operation, nodes)
        log(f"This takes {_listed(nodes)} out of {cluster.name}, and deletes the pods and keys there.")
        volumes.announce(operation, [node.name for node in nodes])
        confirm()
        _clean(project, operation, [node for node in nodes if node not in leaving])
        if cleaned := cluster.removed.keys() & {node.name for node in nodes}:
            for name in cleaned if operation.api_ready else ():
                blocking.unblock(operation.api, name)
            left = {name: old for name, old in cluster.removed.items() if name not in cleaned}
            project.amend_lock(keyring.store, lambda _: {"removed": left})
    for node in leaving:
        remove.remove(project, node.name, options, lambda: None, log)


def _require_ours(operation: Operation, nodes: Sequence[Node]) -> None:
    machines = operation.machines_for(nodes)
    preflight.require(preflight.reachable(operation, nodes), preflight.ownership(operation, *machines))


def _still_in(operation: Operation, nodes: Sequence[Node]) -> list[Node]:
    preflight.require(preflight.one_cluster(operation))
    cluster, quorum = operation.cluster, operation.quorum
    for kind, group in (("control plane", cluster.control_planes), ("member", cluster.etcd_members)):
        if all(node in nodes for node in group):
            raise KubegenError(f"no {kind} would be left", "To end the cluster, run `kubegen reset --all`.")
    if not operation.api_ready and operation.has_data:
        remedy = "Repair the cluster first, or end it with `kubegen reset --all`."
        raise KubegenError("no API server is ready, so no node can leave the cluster", remedy)
    inside = {*operation.node_objects(), *(quorum.voters if quorum.stands else ())}
    inside |= {member.name for member in quorum.members}
    # Those that are down go first, since the quorum may need the others until then.
    leaving = (node for node in nodes if node.name in inside)
    return sorted(leaving, key=lambda node: node.name in quorum.healthy)


def _clean(project: Project, operation: Operation, nodes: Sequence[Node]) -> None:
    machines, store = operation.machines_for(nodes), operation.keyring.store
    programs = program.provide(project, operation, machines)

    def clean(machine: Machine) -> None:
        cleaning.clean(operation, machine, programs[machine.name], "reset")
        with files.locked(store.root):
            deliveries.forget(store, machine.name)

    parallel_map(clean, machines)


def _listed(nodes: Sequence[Node]) -> str:
    return ", ".join(node.name for node in nodes)
