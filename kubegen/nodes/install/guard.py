"""Keep an installation away from other operations, and from a member that etcd needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from kubegen.cluster import Node
from kubegen.errors import SEE_STATUS, KubegenError, Problem, followed_by
from kubegen.etcd import joining, snapshot
from kubegen.operation import Machine, Operation, is_core, locking, preflight, probe_all
from kubegen.operation.locking import Locks
from kubegen.operation.probe import probe
from kubegen.pki.issuing import Keyring
from kubegen.ssh.host import Host

_FORCE = "--force erases it anyway."
_LEAVE_SECONDS = 60


def check(keyring: Keyring, host: Host, *, force: bool) -> None:
    target = _target(keyring, host)
    if target and not force:
        _require_expendable(_others(keyring, {host.name, target.name}), target)


@contextmanager
def held(
    keyring: Keyring, host: Host, *, is_member: bool, force: bool, keeps_state: bool = False
) -> Iterator[Locks]:
    """Hold the cluster's lock, but not on the machine itself, since that is about to go down.

    Afterwards the cluster lets the new system in, unless that `keeps_state` on a volume.
    """
    target = _target(keyring, host) if is_member else None
    operation = _others(keyring, {host.name, target.name if target else host.name})
    deployed = [machine.node for machine in operation.machines.values() if machine.facts]
    with locking.on(map(operation.host, deployed)) as locks:
        if target and not force:
            target = _target(keyring, host) or target
            _require_expendable(operation.refreshed(), target)
            if target.has_data and not keeps_state:
                _keep_a_snapshot(operation.refreshed(), target, host)
        after = _once_erased(operation, host.node)
        yield locks
        if after.api_ready and not keeps_state:
            _readmit(after, host.name)


def _keep_a_snapshot(others: Operation, target: Machine, host: Host) -> None:
    # The machine may be reached in another way than the inventory says, or be the only member.
    operation = replace(others, machines=others.machines | {target.name: target})
    snapshot.take_before(operation, f"erasing-{target.name}", host if target.members else None, _FORCE)


def _once_erased(others: Operation, node: Node) -> Operation:
    gone = Problem("it is being installed")
    core = (peer for peer in others.cluster.nodes if is_core(peer) or peer.name == node.name)
    return replace(others, machines={peer.name: Machine(peer, gone) for peer in core} | others.machines)


def _readmit(operation: Operation, name: str) -> None:
    # This goes by the list of members from before, since the new system may have joined by now.
    reason = f"{name} is installed, but has not rejoined the cluster yet"
    with followed_by(reason, f"Run `kubegen deploy {name}`."):
        joining.forget_machine(operation, name, joining.lost_member(operation, name), _LEAVE_SECONDS)


def _others(keyring: Keyring, but: set[str]) -> Operation:
    nodes = [node for node in keyring.cluster.nodes if is_core(node) and node.name not in but]
    return Operation(keyring, probe_all(keyring.cluster, (), nodes))


def _target(keyring: Keyring, host: Host) -> Machine | None:
    """Probe it as the node that it says it is, which need not be its next. Return None for a stranger."""
    machine = probe(host, retry=True)
    preflight.require([machine.error] if machine.error else [])
    if preflight.has_another_ca(machine, keyring.authority):
        return None
    name = machine.facts.get("NODE", host.name)
    return replace(machine, node=replace(host.node, name=name, runs_etcd=machine.has_data))


def _require_expendable(others: Operation, target: Machine) -> None:
    name, cluster = target.name, others.cluster
    quorum = replace(others, machines=others.machines | {name: target}).quorum
    alone = others.machines and all(machine.error for machine in others.machines.values())
    if alone and target.facts and not target.has_data:
        message = f"{name} is part of the cluster, but no control plane or member answers to hold the lock"
        raise KubegenError(message, f"{SEE_STATUS} {_FORCE}")
    if not target.has_data or quorum.excludes(target):
        return
    if [node.name for node in cluster.etcd_members] == [name] and quorum.voters <= {name}:
        return  # The plan says what goes with a sole member.
    if not quorum.stands or quorum.voters == {name}:
        message = f"no other member is in a quorum, so the data on {name} may be the last that can be used"
        raise KubegenError(message, f"Bring the other members back, or restore a snapshot first. {_FORCE}")
    if quorum.needs(name):
        remedy = f"Fix or add a member first, or take it out with `kubegen remove {name}`. {_FORCE}"
        raise KubegenError(f"this would erase {name}, which the quorum needs: {quorum}", remedy)
