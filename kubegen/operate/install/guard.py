"""Keeps an installation away from other operations, and from a member that etcd needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from kubegen.errors import KubegenError
from kubegen.operate import preflight
from kubegen.operate.operation import Operation
from kubegen.pki.issuing import Keyring
from kubegen.remote import locking
from kubegen.remote.locking import Locks
from kubegen.remote.probe import Machine, is_core, probe, probe_all
from kubegen.remote.ssh import Host

_FORCE = "--force erases it all the same."


def check(keyring: Keyring, host: Host, *, force: bool) -> None:
    target = _target(keyring, host)
    if target and not force:
        _judge(_others(keyring, {host.name, target.name}), target)


@contextmanager
def held(keyring: Keyring, host: Host, *, is_member: bool, force: bool) -> Iterator[Locks]:
    """The machine itself holds no lock, since it is about to go down."""
    target = _target(keyring, host) if is_member else None
    operation = _others(keyring, {host.name, target.name if target else host.name})
    deployed = [machine.node for machine in operation.seen.values() if machine.facts]
    with locking.on(map(operation.host, deployed)) as locks:
        if target and not force:
            _judge(operation.refreshed(), _target(keyring, host) or target)
        yield locks


def _others(keyring: Keyring, but: set[str]) -> Operation:
    nodes = [node for node in keyring.cluster.nodes if is_core(node) and node.name not in but]
    return Operation(keyring, probe_all(keyring.cluster, (), nodes))


def _target(keyring: Keyring, host: Host) -> Machine | None:
    """As the node that it says it is, which need not be the one that it will be. None for a stranger."""
    machine = probe(host, retry=True)
    preflight.require([machine.error] if machine.error else [])
    if any(not preflight.trusts(pem, keyring.authority.ever_trusted(ca)) for ca, pem in machine.cas.items()):
        return None
    name = machine.facts.get("NODE", host.name)
    return replace(machine, node=replace(host.node, name=name, runs_etcd=machine.has_data))


def _judge(others: Operation, target: Machine) -> None:
    name, cluster = target.name, others.cluster
    quorum = replace(others, seen=others.seen | {name: target}).quorum
    alone = others.seen and all(machine.error for machine in others.seen.values())
    if alone and target.facts and not target.has_data:
        message = f"{name} is part of the cluster, but no control plane or member answers to hold the lock"
        raise KubegenError(message, f"`kubegen status` tells more. {_FORCE}")
    if not target.has_data or quorum.excludes(target):
        return
    if [node.name for node in cluster.etcd_members] == [name] and quorum.voters <= {name}:
        return  # the plan says what goes with a sole member
    if not quorum.stands or quorum.voters == {name}:
        message = f"no other member is in a quorum, so the data on {name} may be the last that can be used"
        raise KubegenError(message, f"Bring the other members back, or restore a snapshot first. {_FORCE}")
    if quorum.needs(name):
        raise KubegenError(
            f"this would erase {name}, which the quorum needs: {quorum}",
            f"Fix or add a member first, or take it out with `kubegen remove {name}`. {_FORCE}",
        )
