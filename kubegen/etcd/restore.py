"""Restore etcd from a snapshot: as a new cluster of one member, which the others then join.

A new token gives it a new id, so a member that was away keeps its old data to itself for good.
"""

import secrets
from dataclasses import dataclass, replace
from pathlib import Path

from kubegen.errors import KubegenError, followed_by
from kubegen.etcd import backups, bootstrap, embedded
from kubegen.migrate.data import conversion
from kubegen.migrate.data.conversion import Conversion
from kubegen.operation import Confirm, Log, Machine, Operation, begin, delivery, is_core, preflight, probe_all
from kubegen.pki.catalogue import SECRETS
from kubegen.pki.store.authority import Authority
from kubegen.project import Project, job
from kubegen.snapshots.contents import Contents, Snapshot, verify
from kubegen.ssh.host import Host, script
from kubegen.support.waiting import parallel_map

# These hold caches of what is about to go back in time.
_CONTROL_PLANE = ("kubegen-apply", "kube-controller-manager", "kube-scheduler", "kube-apiserver")
_MARGIN = 1_000_000_000


@dataclass(frozen=True, kw_only=True)
class RestoreOptions:
    force: bool
    timeout: float
    encryption: Path | None
    """This file holds the keys for another tool's snapshot."""
    allow_plain: bool


def restore(project: Project, name: str, options: RestoreOptions, confirm: Confirm, log: Log) -> None:
    """Restore the snapshot that has this path, or this name in the list of backups."""
    keyring = project.keys()
    with backups.plain_file(project, name, log) as plain, backups.private_folder(keyring) as folder:
        source, keyring = _examine(plain, name, keyring.authority, options), project.keys()
        with begin(keyring, filter(is_core, keyring.cluster.nodes), log) as operation:
            _check(operation, force=options.force)
            if isinstance(source, Conversion):
                if not (planes := _planes(operation)):
                    remedy = "Run `kubegen deploy --no-bootstrap`."
                    raise KubegenError("no control plane is there to convert it on", remedy)
                source = source.run(operation, planes[0], folder / "converted")
            log(str(replace(source, file=Path(name))))
            _restore(project, operation, source, confirm, options.timeout)


def _examine(file: Path, name: str, authority: Authority, options: RestoreOptions) -> Snapshot | Conversion:
    try:
        if conversion.is_foreign(contents := Contents.read(file), authority):
            return Conversion.prepare(contents, authority, options.encryption, options.allow_plain)
        return verify(contents, authority)
    except KubegenError as error:
        named = (replace(p, file=Path(name)) if p.file == file else p for p in error.problems)
        raise KubegenError.of(named) from None


def _restore(project: Project, operation: Operation, source: Snapshot, ask: Confirm, timeout: float) -> None:
    log, members = operation.log, _members(operation)
    away = [machine for machine in operation.machines.values() if machine.error]
    log(f"It replaces all that the cluster holds, on {', '.join(machine.name for machine in members)}.")
    for machine in away:
        log(f"{machine.name} does not answer, and is left out.")
    ask()
    with followed_by("the restore is not finished", "No data were deleted. Fix that, and run it again."):
        if operation.distribution.embeds_etcd:
            embedded.restore(operation, source.file, members, _suffix(operation), timeout)
        else:
            _revive(project, operation, source)
            _replace(operation, source, timeout)
    bootstrap.note_start(project, operation)
    log("Restored. Run `kubegen deploy` if the inventory has changed since the snapshot.")
    for other in (machine.name for machine in away if machine.node.runs_etcd):
        log(f"{other} cannot rejoin with its old data.")
        log(f"When it is back, run `kubegen remove {other}`, render and deploy.")


def _members(operation: Operation) -> list[Machine]:
    return [machine for machine in operation.members if machine.is_deployed]


def _planes(operation: Operation) -> list[Host]:
    return [operation.host(m.node) for m in operation.core if m.is_deployed and m.node.is_control_plane]


def bump(source: Snapshot, current: int, now: float) -> int:
    """Return how far to raise the revision, so that no client has seen one as high.

    If the last one is lost with the members, the clock's milliseconds carry a second restore past the first.
    """
    return max(source.revision, current, int(now * 1000)) + _MARGIN - source.revision


def _suffix(operation: Operation) -> str:
    return f"before-restore-{operation.keyring.now:%Y%m%dT%H%M%SZ}"


def _check(operation: Operation, *, force: bool) -> None:
    preflight.require(preflight.ownership(operation, *operation.machines.values()))
    if not (members := _members(operation)):
        remedy = "Bring a member up. New machines get their system from `kubegen deploy --no-bootstrap`."
        raise KubegenError("no member is there to restore on", remedy)
    absent = [machine.name for machine in operation.members if machine.error]
    voters = operation.quorum.voters if operation.quorum.members else operation.cluster.etcd_members
    if len(absent) > len(voters) // 2 and not force:
        message = f"{', '.join(absent)} do not answer, and are enough to go on as a second cluster"
        remedy = "Bring them back; or make sure that they never start again with their data, and add --force."
        raise KubegenError(message, remedy)
    preflight.require(preflight.reachable(operation, [machine.node for machine in members]))


def _revive(project: Project, operation: Operation, source: Snapshot) -> None:
    """Give the control planes back each Secrets key that a rotation has retired since the snapshot."""
    with project.keyring() as keyring:
        before = keyring.authority
        if not source.keys <= set(before.generations.accepted(SECRETS)):
            keyring = replace(keyring, authority=before.at(before.generations.revive(SECRETS, source.keys)))
            keyring.store.keep(keyring.authority, before)
        if source.keys <= {before.generations.of(SECRETS)}:
            return
        keyring.update([])
    job.reseal(project)
    for host in _planes(operation):
        operation.log(f"{host.name}: pushing the snapshot's Secrets key")
        delivery.push(keyring.store, host, keyring.node_files(host.node))


def _replace(operation: Operation, source: Snapshot, timeout: float) -> None:
    log, now, members, planes = operation.log, operation.keyring.now, _members(operation), _planes(operation)
    hosts = [operation.host(machine.node) for machine in members]
    first = hosts[0]
    current = max((machine.etcd.revision for machine in members if machine.etcd), default=0)

    log(f"{first.name}: unpacking the snapshot")
    stage = ("kubegen-snapshot", "stage", secrets.token_hex(16), str(bump(source, current, now.timestamp())))
    first.call(*stage, stdin=source.file, timeout=None)
    log("Stopping the control planes and etcd")
    parallel_map(lambda host: host.run(script("units"), "stop", *_CONTROL_PLANE), planes)
    # All stop before any loses its data, so that none finds the old quorum and joins that.
    parallel_map(lambda host: host.call("systemctl", "stop", "etcd"), hosts)
    for host in hosts:
        if place := host.run(script("restore"), "move_aside", _suffix(operation)).decode().strip():
            log(f"{host.name}: its old data are in {place}")
    first.run(script("restore"), "use_restored")
    log("Starting etcd and the control planes")
    for host in hosts:
        host.call("systemctl", "start", "etcd")
    parallel_map(lambda host: host.run(script("units"), "start", *reversed(_CONTROL_PLANE)), planes)
    for machine in (machine for machine in operation.machines.values() if machine.is_deployed):
        log(f"{machine.name}: waiting until it is healthy")
        operation.wait_for(machine.node, timeout)
    if planes:
        _register(operation.refreshed(), timeout)


def _register(operation: Operation, timeout: float) -> None:
    # A kubelet registers only when it starts, so one whose Node the snapshot lacks must start again.
    cluster, known = operation.cluster, operation.api.nodes()
    probed = probe_all(cluster, (), (n for n in cluster.nodes if n.runs_kubelet and n.name not in known))
    for name in (name for name, machine in probed.items() if machine.error):
        operation.log(f"{name} does not answer. If it is running, restart its kubelet.")
    nodes = [m.node for m in probed.values() if m.is_deployed and not any(preflight.ownership(operation, m))]
    if not nodes:
        return
    operation.log(f"Registering {', '.join(node.name for node in nodes)}")
    parallel_map(lambda node: operation.host(node).call("systemctl", "restart", "kubelet"), nodes)
    names = {node.name for node in nodes}
    if left := operation.wait(lambda: sorted(names - operation.api.nodes().keys()), timeout):
        remedy = f"See `kubegen logs {left[0]} kubelet`."
        raise KubegenError(f"after {timeout:g} s, these nodes have not registered: {', '.join(left)}", remedy)
