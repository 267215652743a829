"""Takes a node out of the cluster, whether its machine lives or not. Every step can be repeated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from ipaddress import ip_address
from urllib.parse import urlsplit

from kubegen.cluster import Cluster, Lock, Node, lock
from kubegen.deploy import program
from kubegen.errors import KubegenError
from kubegen.etcd import joining, members, snapshot
from kubegen.health import state
from kubegen.inventory.reader.source import suggest
from kubegen.keys import leftovers
from kubegen.nodes.removal import cleaning
from kubegen.operation import barring, preflight, volumes
from kubegen.operation.context import Operation, Say, begin, keyring_of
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


@dataclass(frozen=True)
class _Shrinking(Project):
    """Reads an inventory that members have left already, which a render would refuse."""

    def lock(self) -> Lock | None:
        locked = super().lock()
        return locked and locked.model_copy(update={"etcd_members": {}})


def remove(
    project: Project,
    name: str,
    confirm: Callable[[], None],
    say: Say,
    *,
    force: bool,
    timeout: float,
    take_snapshot: bool = True,
) -> None:
    keyring = keyring_of(_Shrinking(project.inventory, project.out, project.named_store))
    cluster, locked = keyring.cluster, project.lock()
    assert locked
    with begin(keyring, (), say) as operation:
        preflight.require(*(preflight.ours(operation, m) for m in operation.seen.values() if m.name != name))
        operation = _with_leavers(operation, locked)
        objects = operation.node_objects()
        node = _node(operation, locked, name, objects.get(name))
        machine = probe(operation.host(node)) if node else None
        # At its old address there may be another machine by now.
        alive = machine and machine.facts.get("NODE") == name and not any(preflight.ours(operation, machine))
        host = operation.host(node) if node and alive else None
        member = _member(operation, name, locked)
        _check(operation, name)

        say(f"{name} will leave {cluster.name}." + ("" if host else " Its machine does not answer."))
        volumes.announce(operation, [name])
        confirm()
        programs = program.on(project, operation, [machine] if host and machine else [])
        if member and take_snapshot:
            snapshot.before(operation, f"removing-{name}")
        operation.api.hosts.sort(key=lambda each: each.name == name)
        # The pods of a dead node go with its Node, and no disruption budget should hold that up.
        if (found := objects.get(name)) and found.ready:
            say(f"{name}: draining")
            operation.api.drain(name, timeout, force=force, confirmed=host is not None)
        # The question and the drain may have taken long.
        operation = operation.with_quorum()
        _check(operation, name)
        operation.api.hosts.sort(key=lambda each: each.name == name)
        if host and not operation.distribution.embeds_etcd:
            host.run(script("units"), "stop", *_CLIENTS)
        if member:
            say(f"{name}: leaving etcd")
            members.leave(operation, member, name, timeout)
        if host and operation.distribution.embeds_etcd:
            # Its next start would register the Node again.
            host.run(script("units"), "stop", operation.distribution.etcd_unit)
        if not host:
            barring.bar(operation.api, name)
        if name in objects:
            say(f"{name}: deleting the Node")
            operation.api.kubectl("delete", "node", name, "--ignore-not-found", timeout=timeout)
        state.withdraw(operation.api, name)
        held = leftovers.held(keyring.store, name)
        if host and machine:
            cleaning.clean(operation, host, machine, programs[name], "removed")
            if name == cluster.founder:
                joining.keep_from_founding(host)
        operation.require_lock()
        _record(project, keyring.store, name, None if host else node)

    say(f"Removed {name}.")
    if not host:
        say(f"It cannot register again, but it still has its keys. Wipe it, or run `kubegen reset {name}`.")
    for line in leftovers.still_valid(held):
        say(line)
    step = "Take it out of the inventory, then run" if name in {n.name for n in cluster.nodes} else "Now run"
    say(f"{step} `kubegen render` and `kubegen deploy`.")


def _with_leavers(operation: Operation, locked: Lock) -> Operation:
    """Members that have left the inventory, but not etcd, still count for the quorum."""
    cluster, seen = operation.cluster, dict(operation.seen)
    for name in locked.etcd_members.keys() - {node.name for node in cluster.etcd_members}:
        machine = probe(operation.host(_former(cluster, locked, name, str(locked.etcd_members[name]))))
        if machine.error or (
            machine.facts.get("NODE") == name and not any(preflight.ours(operation, machine))
        ):
            seen[name] = replace(machine, node=replace(machine.node, runs_etcd=True))
    return replace(operation, seen=seen)


def _node(operation: Operation, locked: Lock, name: str, found: NodeObject | None) -> Node | None:
    """None for a known node whose address is lost."""
    cluster = operation.cluster
    listed = {node.name for node in cluster.nodes}
    if address := locked.etcd_members.get(name) or (name not in listed and found and found.address):
        return _former(cluster, locked, name, str(address))
    if name in listed or name in cluster.removed:
        return cluster.machine(name)
    in_etcd = {member.name or member.id for member in operation.quorum.members}
    known = {*listed, *in_etcd, *locked.etcd_members, *locked.pod_ranges, *locked.released_pod_ranges}
    if name not in known and not found:
        raise KubegenError(f"there is no node {name!r}", suggest(name, sorted(known)))
    return None


def _former(cluster: Cluster, locked: Lock, name: str, address: str) -> Node:
    """The node at the address that it had. One that has left the inventory is reached as `defaults` say."""
    listed = next((node for node in cluster.nodes if node.name == name), None)
    node = listed or cluster.stand_in(
        name, ip_address(address), locked.machines.get(name, lock.UNKNOWN_MACHINE)
    )
    return replace(
        node, addresses=(ip_address(address),), runs_etcd=node.runs_etcd or name in locked.etcd_members
    )


def _member(operation: Operation, name: str, locked: Lock) -> Member | None:
    """One that never started has no name, and is known by its address or its id."""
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
        raise KubegenError(
            "etcd has no quorum, so nothing can leave it",
            "Bring members back, or run `kubegen etcd restore FILE`. "
            "If the cluster has never run, change the inventory and render with --fresh.",
        )
    if not any(seen.api_ready for seen in operation.seen.values() if seen.name != name):
        raise KubegenError(
            f"no API server would be left without {name}", "Deploy another control plane first."
        )
    left = quorum.left_by(name)
    if name in quorum.voters and len(left.healthy) < left.needed:
        message = f"without {name}, etcd would have no quorum: {left}"
        raise KubegenError(message, "Fix or remove the members that are down, or add one.")


def _record(project: Project, store: Store, name: str, uncleaned: Node | None) -> None:
    def change(locked: Lock) -> dict[str, object]:
        removed = {other: old for other, old in locked.removed.items() if other != name}
        if uncleaned:
            written = uncleaned.settings.ssh.model_dump(by_alias=True, exclude_none=True)
            ssh = {
                key: str(written[key])
                for key in ("host", "user", "port", "hostKey", "identityFile")
                if key in written
            }
            removed[name] = lock.Removed.model_validate({"address": uncleaned.address, "ssh": ssh})
        left = {other: address for other, address in locked.etcd_members.items() if other != name}
        return {"etcd_members": left, "removed": removed}

    project.amend_lock(store, change)
    with files.locked(store.root):
        deliveries.forget(store, name)
