"""`reset`: takes the cluster off machines, so that they can serve another. Every step can be repeated."""

from collections.abc import Callable, Sequence

from kubegen.cluster import Node
from kubegen.deploy import program
from kubegen.errors import KubegenError
from kubegen.etcd import snapshot
from kubegen.nodes.removal import cleaning, remove
from kubegen.operation import barring, preflight, volumes
from kubegen.operation.context import Operation, Say, begin, keyring_of, select
from kubegen.pki import deliveries
from kubegen.project import Project
from kubegen.support import files
from kubegen.support.waiting import parallel_map


def everything(
    project: Project,
    without: Sequence[str],
    confirm: Callable[[], None],
    say: Say,
    *,
    take_snapshot: bool = True,
) -> None:
    """Ends the cluster. Nothing is drained, since there is nowhere to go."""
    keyring = keyring_of(project)
    nodes = select(keyring.cluster, (), without)
    with begin(keyring, nodes, say) as operation:
        _require_ours(operation, nodes)
        say(f"This ends {keyring.cluster.name}, with all its pods and objects, on {_listed(nodes)}.")
        volumes.announce(operation, [node.name for node in nodes])
        confirm()
        if take_snapshot:
            snapshot.before(operation, "reset")
        _clean(project, operation, nodes)
        project.amend_lock(keyring.store, lambda _: {"started": False})
    say("The machines are free. `kubegen deploy` starts an empty cluster on them, with the same keys;")
    say("for new keys, run `kubegen render --new-cluster` first.")


def some(
    project: Project,
    names: Sequence[str],
    confirm: Callable[[], None],
    say: Say,
    *,
    force: bool,
    timeout: float,
    take_snapshot: bool = True,
) -> None:
    """The rest of the cluster goes on. Nodes that are still part of it leave first, as by `remove`."""
    keyring = keyring_of(project)
    cluster, listed = keyring.cluster, {node.name for node in keyring.cluster.nodes}
    gone = [name for name in dict.fromkeys(names) if name in cluster.removed and name not in listed]
    others = [name for name in names if name not in gone]
    nodes = [*(select(cluster, others) if others else ()), *map(cluster.machine, gone)]
    with begin(keyring, nodes, say) as operation:
        _require_ours(operation, nodes)
        leaving = _still_in(operation, nodes)
        say(
            f"This takes {_listed(nodes)} out of {keyring.cluster.name}, and deletes the pods and keys there."
        )
        volumes.announce(operation, [node.name for node in nodes])
        confirm()
        _clean(project, operation, [node for node in nodes if node not in leaving])
        if cleaned := cluster.removed.keys() & {node.name for node in nodes}:
            for name in cleaned if operation.api_ready else ():
                barring.lift(operation.api, name)
            left = {name: old for name, old in cluster.removed.items() if name not in cleaned}
            project.amend_lock(keyring.store, lambda _: {"removed": left})
    for node in leaving:
        remove.remove(
            project, node.name, lambda: None, say, force=force, timeout=timeout, take_snapshot=take_snapshot
        )


def _require_ours(operation: Operation, nodes: Sequence[Node]) -> None:
    machines = [operation.seen[node.name] for node in nodes]
    preflight.require(
        preflight.reachable(operation, nodes), *(preflight.ours(operation, m) for m in machines)
    )


def _still_in(operation: Operation, nodes: Sequence[Node]) -> list[Node]:
    preflight.require(preflight.one_cluster(operation))
    cluster, quorum = operation.cluster, operation.quorum
    for kind, group in (("control plane", cluster.control_planes), ("member", cluster.etcd_members)):
        if all(node in nodes for node in group):
            raise KubegenError(f"no {kind} would be left", "To end the cluster, run `kubegen reset --all`.")
    if not operation.api_ready and any(machine.has_data for machine in operation.seen.values()):
        remedy = "Repair the cluster first, or end it with `kubegen reset --all`."
        raise KubegenError("no API server is ready, so no node can leave the cluster", remedy)
    inside = {*operation.node_objects(), *(quorum.voters if quorum.stands else ())}
    inside |= {member.name for member in quorum.members}
    # Those that are down go first, since the quorum may need the others until then.
    return sorted(
        (node for node in nodes if node.name in inside), key=lambda node: node.name in quorum.healthy
    )


def _clean(project: Project, operation: Operation, nodes: Sequence[Node]) -> None:
    programs = program.on(project, operation, [operation.seen[node.name] for node in nodes])

    def clean(node: Node) -> None:
        cleaning.clean(
            operation, operation.host(node), operation.seen[node.name], programs[node.name], "reset"
        )
        with files.locked(operation.keyring.store.root):
            deliveries.forget(operation.keyring.store, node.name)

    parallel_map(clean, nodes)


def _listed(nodes: Sequence[Node]) -> str:
    return ", ".join(node.name for node in nodes)
