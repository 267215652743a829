"""Bootstrap etcd: once, on one member."""

from kubegen.cluster import Node, lock
from kubegen.errors import KubegenError
from kubegen.operation import Log, Operation, begin, preflight
from kubegen.project import Project


def bootstrap_on(operation: Operation, node: Node, *, force: bool = False) -> None:
    operation.log(f"{node.name}: bootstrapping etcd")
    operation.host(node).call("kubegen-etcd", "bootstrap", *(["--force"] if force else []))


def note_start(project: Project, operation: Operation) -> None:
    """Record the start in the lock, which alone outlasts every machine and can tell of lost data."""
    if not operation.cluster.started:
        project.amend_lock(operation.keyring.store, lambda _: {"started": True})
        operation.log(f"{lock.FILE} now records that this cluster has started. Commit it.")


def bootstrap(project: Project, log: Log, *, force: bool, timeout: float) -> None:
    """Bootstrap a cluster that was deployed by other means. Every member must be seen to be empty."""
    keyring = project.keys()
    cluster = keyring.cluster
    with begin(keyring, cluster.etcd_members, log) as operation:
        members = operation.machines_for(cluster.etcd_members)
        preflight.require(preflight.ownership(operation, *members))
        if operation.quorum.stands:
            note_start(project, operation)
            return log(f"etcd is bootstrapped already: {operation.quorum}.")
        preflight.require(machine.error for machine in members if machine.error)
        if holders := [machine.name for machine in members if machine.has_data]:
            remedy = "Bring its other members back, or run `kubegen etcd restore FILE`."
            raise KubegenError(f"{holders[0]} holds the data of a cluster that has no quorum", remedy)
        if (cluster.started or any(machine.was_member for machine in members)) and not force:
            remedy = "Run `kubegen etcd restore FILE`, or bootstrap an empty cluster with --force."
            raise KubegenError("this cluster has run before, and has lost its data", remedy)
        if not (ready := [machine.node for machine in members if machine.is_deployed]):
            raise KubegenError("no member is ready", "Run `kubegen keys push`, and switch the members.")
        bootstrap_on(operation, ready[0], force=force)
        note_start(project, operation)
        for node in ready:
            operation.wait_for(node, timeout)
        return log(f"etcd is bootstrapped, with {', '.join(node.name for node in ready)}.")
