"""Take a node out of the cluster, even a dead one. Every step can be repeated."""

from dataclasses import dataclass, replace
from ipaddress import ip_address
from urllib.parse import urlsplit

from kubegen.cluster import Cluster, Lock, Node, lock
from kubegen.deploy import program
from kubegen.deploy.options import DeployOptions
from kubegen.errors import KubegenError
from kubegen.etcd import joining, members, snapshot
from kubegen.health import state
from kubegen.inventory.reader.source import suggest
from kubegen.keys import leftovers
from kubegen.nodes.removal import cleaning
from kubegen.operation import Confirm, Log, Machine, Operation, begin, blocking, preflight, volumes
from kubegen.operation.kubectl import NodeObject
from kubegen.operation.probe import probe
from kubegen.pki import deliveries
from kubegen.pki.store.directory import Store
from kubegen.project import Project
from kubegen.ssh.host import script
from kubegen.support import files
from kubegen_node.etcd.client import Member

# The API server goes before its etcd, so that it can hand its clients over.
_CLIENTS = ("kubelet", "kubegen-apply", "kube-controller-manager", "kube-scheduler", "kube-apiserver")
_SSH_KEYS = ("host", "user", "port", "hostKey", "identityFile")


@dataclass(frozen=True, kw_only=True)
class RemovalOptions(DeployOptions):
    force: bool = False
    """A drain then also deletes the pods that no controller would bring back."""


@dataclass(frozen=True)
class _Shrinking(Project):
    """It reads an inventory that members have left already, which a render would refuse."""

    def lock(self) -> Lock | None:
        locked = super().lock()
        return locked and locked.model_copy(update={"etcd_members": {}})


def remove(project: Project, name: str, options: RemovalOptions, confirm: Confirm, log: Log) -> None:
    keyring = _Shrinking(project.inventory, project.out, project.named_store).keys()
    cluster, locked, timeout = keyring.cluster, project.lock(), options.timeout
    assert locked
    with begin(keyring, (), log) as operation:
        others = (machine for machine in operation.machines.values() if machine.name != name)
        preflight.require(preflight.ownership(operation, *others))
        operation = _with_leavers(operation, locked)
        objects = operation.node_objects()
        node = _node(operation, locked, name, objects.get(name))
        machine = probe(operation.host(node)) if node else None
        # At its old address there may be another machine by now.
        alive = machine and _is_that_node(operation, machine)
        host = operation.host(node) if node and alive else None
        member = _member(operation, name, locked)
        _check(operation, name)

        log(f"{name} will leave {cluster.name}." + ("" if host else " Its machine does not answer."))
        volumes.announce(operation, [name])
        confirm()
        programs = program.provide(project, operation, [machine] if host and machine else [])
        if member and options.snapshot:
            snapshot.take_before(operation, f"removing-{name}")
        operation.api.hosts.sort(key=lambda plane: plane.name == name)
        # The pods of a dead node go with its Node, and no disruption budget should hold that up.
        if (known := objects.get(name)) and known.ready:
            log(f"{name}: draining")
            operation.api.drain(name, timeout, force=options.force, confirmed=host is not None)
        # The question and the drain may have taken long.
        operation = operation.with_quorum()
        _check(operation, name)
        operation.api.hosts.sort(key=lambda plane: plane.name == name)
        if host and not operation.distribution.embeds_etcd:
            host.run(script("units"), "stop", *_CLIENTS)
        if member:
            log(f"{name}: leaving etcd")
            members.leave(operation, member, name, timeout)
        if host and operation.distribution.embeds_etcd:
            # Its next start would register the Node again.
            host.run(script("units"), "stop", operation.distribution.etcd_unit)
        if not host:
            blocking.block(operation.api, name)
        if name in objects:
            log(f"{name}: deleting the Node")
            operation.api.kubectl("delete", "node", name, "--ignore-not-found", timeout=timeout)
        state.withdraw(operation.api, name)
        held = leftovers.held(keyring.store, name)
        if host and machine:
            cleaning.clean(operation, machine, programs[name], "removed")
            if name == cluster.founder:
                joining.keep_from_founding(host)
        operation.locks.require()
        _record(project, keyring.store, name, None if host else node)

    log(f"Removed {name}.")
    if not host:
        log(f"It cannot register again, but it still has its keys. Wipe it, or run `kubegen reset {name}`.")
    for line in leftovers.still_valid(held):
        log(line)
    step = "Take it out of the inventory, then run" if name in {n.name for n in cluster.nodes} else "Now run"
    log(f"{step} `kubegen render` and `kubegen deploy`.")


def _is_that_node(operation: Operation, machine: Machine) -> bool:
    return machine.facts.get("NODE") == machine.name and not any(preflight.ownership(operation, machine))


def _with_leavers(operation: Operation, locked: Lock) -> Operation:
    """Add the members that have left the inventory but not etcd, since they still count for the quorum."""
    cluster, machines = operation.cluster, dict(operation.machines)
    for name in locked.etcd_members.keys() - {node.name for node in cluster.etcd_members}:
        machine = probe(operation.host(_former(cluster, locked, name, str(locked.etcd_members[name]))))
        if machine.error or _is_that_node(operation, machine):
            machines[name] = replace(machine, node=replace(machine.node, runs_etcd=True))
    return replace(operation, machines=machines)


def _node(operation: Operation, locked: Lock, name: str, known: NodeObject | None) -> Node | None:
    """Return the node, or None for a known one whose address is lost."""
    cluster = operation.cluster
    listed = {node.name for node in cluster.nodes}
    stranger_address = name not in listed and known and known.address
    if address := locked.etcd_members.get(name) or stranger_address:
        return _former(cluster, locked, name, str(address))
    if name in listed or name in cluster.removed:
        return cluster.machine(name)
    in_etcd = {member.name or member.id for member in operation.quorum.members}
    names = {*listed, *in_etcd, *locked.etcd_members, *locked.pod_ranges, *locked.released_pod_ranges}
    if name not in names and not known:
        raise KubegenError(f"there is no node {name!r}", suggest(name, sorted(names)))
    return None


def _former(cluster: Cluster, locked: Lock, name: str, address: str) -> Node:
    """Return the node at its old address. One that has left the inventory is reached as `defaults` say."""
    ip, listed = ip_address(address), next((node for node in cluster.nodes if node.name == name), None)
    node = listed or cluster.stand_in(name, ip, locked.machines.get(name, lock.UNKNOWN_MACHINE))
    return replace(node, addresses=(ip,), runs_etcd=node.runs_etcd or name in locked.etcd_members)


def _member(operation: Operation, name: str, locked: Lock) -> Member | None:
    """Find the member. One that never started has no name, and is known by its address or its id."""
    for member in operation.quorum.members:
        hosts = {urlsplit(url).hostname for url in member.peer_urls}
        unstarted = not member.name and str(locked.etcd_members.get(name)) in hosts
        if unstarted or name in (member.name, member.id):
            return member
    return None


def _check(operation: Operation, name: str) -> None:
    preflight.require(preflight.one_cluster(operation))
    quorum = operation.quorum
    preflight.require(preflight.could_look(operation))
    if not quorum.stands:
        remedy = "Bring members back, or run `kubegen etcd restore FILE`."
        if_new = "If the cluster has never run, change the inventory and render with --fresh."
        raise KubegenError("etcd has no quorum, so nothing can leave it", f"{remedy} {if_new}")
    if not any(plane.name != name for plane in operation.ready_planes):
        message = f"no API server would be left without {name}"
        raise KubegenError(message, "Deploy another control plane first.")
    left = quorum.left_by(name)
    if name in quorum.voters and len(left.healthy) < left.needed:
        message = f"without {name}, etcd would have no quorum: {left}"
        raise KubegenError(message, "Fix or remove the members that are down, or add one.")


def _record(project: Project, store: Store, name: str, uncleaned: Node | None) -> None:
    def change(locked: Lock) -> dict[str, object]:
        removed = {other: old for other, old in locked.removed.items() if other != name}
        if uncleaned:
            written = uncleaned.settings.ssh.model_dump(by_alias=True, exclude_none=True)
            ssh = {key: str(written[key]) for key in _SSH_KEYS if key in written}
            removed[name] = lock.Removed.model_validate({"address": uncleaned.address, "ssh": ssh})
        left = {other: address for other, address in locked.etcd_members.items() if other != name}
        return {"etcd_members": left, "removed": removed}

    project.amend_lock(store, change)
    with files.locked(store.root):
        deliveries.forget(store, name)
