"""Restores etcd from a snapshot: as a new cluster of one member, which the others then join.

A new token gives it a new id, so a member that was away keeps its old data to itself for good.
"""

import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from kubegen.errors import KubegenError, Problem
from kubegen.etcd import backups, bootstrap, embedded
from kubegen.migrate.data import conversion
from kubegen.migrate.data.conversion import Conversion
from kubegen.operation import delivery, preflight
from kubegen.operation.context import Operation, Say, begin, keyring_of
from kubegen.operation.probe import Machine, is_core, probe_all
from kubegen.pki.catalogue import SECRETS
from kubegen.pki.store.authority import Authority
from kubegen.project import Project, job
from kubegen.snapshots.contents import Contents, Snapshot, verify
from kubegen.ssh.host import Host, script
from kubegen.support.waiting import parallel_map

# These hold caches of what is about to go back in time.
_CONTROL_PLANE = ("kubegen-apply", "kube-controller-manager", "kube-scheduler", "kube-apiserver")
_MARGIN = 1_000_000_000


def restore(
    project: Project,
    file: Path | str,
    confirm: Callable[[], None],
    say: Say,
    *,
    force: bool,
    timeout: float,
    encryption: Path | None = None,
    allow_plain: bool = False,
) -> None:
    """`file` may also be a backup's name. `encryption` holds the keys for another tool's snapshot."""
    keyring = keyring_of(project)
    with backups.plain_file(project, str(file), say) as plain, backups.private_folder(keyring) as folder:
        try:
            found = _examine(plain, keyring.authority, encryption, allow_plain)
        except KubegenError as error:
            named = (
                replace(each, file=Path(file)) if each.file == plain else each for each in error.problems
            )
            raise KubegenError.of(named) from None
        _restore(project, found, str(file), folder, confirm, say, force=force, timeout=timeout)


def _examine(
    file: Path, authority: Authority, encryption: Path | None, allow_plain: bool
) -> Snapshot | Conversion:
    if conversion.is_foreign(contents := Contents.read(file), authority):
        return Conversion.prepare(contents, authority, encryption, allow_plain=allow_plain)
    return verify(contents, authority)


def _restore(
    project: Project,
    found: Snapshot | Conversion,
    name: str,
    folder: Path,
    confirm: Callable[[], None],
    say: Say,
    *,
    force: bool,
    timeout: float,
) -> None:
    keyring = keyring_of(project)
    with begin(keyring, filter(is_core, keyring.cluster.nodes), say) as operation:
        preflight.require(*(preflight.ours(operation, machine) for machine in operation.seen.values()))
        present = [machine for machine in operation.seen.values() if machine.facts and machine.cas]
        members = [machine for machine in present if machine.node.runs_etcd]
        away = [machine for machine in operation.seen.values() if machine.error]
        _check(operation, members, away, force=force)
        if isinstance(found, Conversion):
            found = found.run(operation, _control_plane(operation, present), folder / "converted")
        say(str(replace(found, file=Path(name))))
        say(f"It replaces all that the cluster holds, on {', '.join(machine.name for machine in members)}.")
        for machine in away:
            say(f"{machine.name} does not answer, and is left out.")
        confirm()
        try:
            if operation.distribution.embeds_etcd:
                embedded.restore(operation, found.file, members, _suffix(operation), timeout)
            else:
                _revive(project, operation, found, present)
                _replace(operation, found, present, members, timeout)
        except KubegenError as error:
            again = Problem(
                "the restore is not finished", "No data were deleted. Fix that, and run it again."
            )
            raise KubegenError.of([*error.problems, again]) from None
        bootstrap.note_start(project, operation)
        say("Restored. Run `kubegen deploy` if the inventory has changed since the snapshot.")
        for other in (machine.name for machine in away if machine.node.runs_etcd):
            say(f"{other} cannot rejoin with its old data.")
            say(f"When it is back, run `kubegen remove {other}`, render and deploy.")


def bump(found: Snapshot, current: int, now: float) -> int:
    """No client may have seen a revision as high. Where the last one is lost with the members, the clock's
    milliseconds still carry a second restore of one snapshot beyond the first."""
    return max(found.revision, current, int(now * 1000)) + _MARGIN - found.revision


def _suffix(operation: Operation) -> str:
    return f"before-restore-{operation.keyring.now:%Y%m%dT%H%M%SZ}"


def _check(operation: Operation, members: list[Machine], away: list[Machine], *, force: bool) -> None:
    if not members:
        remedy = "Bring a member up. New machines get their system from `kubegen deploy --no-bootstrap`."
        raise KubegenError("no member is there to restore on", remedy)
    absent = [machine.name for machine in away if machine.node.runs_etcd]
    voters = operation.quorum.voters if operation.quorum.members else operation.cluster.etcd_members
    if len(absent) > len(voters) // 2 and not force:
        raise KubegenError(
            f"{', '.join(absent)} do not answer, and are enough to go on as a second cluster",
            "Bring them back; or make sure that they never start again with their data, and add --force.",
        )
    preflight.require(preflight.reachable(operation, [machine.node for machine in members]))


def _control_plane(operation: Operation, present: list[Machine]) -> Host:
    if not (planes := [machine.node for machine in present if machine.node.is_control_plane]):
        raise KubegenError(
            "no control plane is there to convert it on", "Run `kubegen deploy --no-bootstrap`."
        )
    return operation.host(planes[0])


def _revive(project: Project, operation: Operation, found: Snapshot, present: list[Machine]) -> None:
    """The control planes get back each Secrets key that a rotation has retired since the snapshot."""
    with project.keyring() as keyring:
        before = keyring.authority
        if not found.keys <= set(before.generations.accepted(SECRETS)):
            keyring = replace(keyring, authority=before.at(before.generations.reviving(SECRETS, found.keys)))
            keyring.store.keep(keyring.authority, before)
        if found.keys <= {before.generations.of(SECRETS)}:
            return
        keyring.update([])
    job.reseal(project)
    for node in (machine.node for machine in present if machine.node.is_control_plane):
        operation.say(f"{node.name}: pushing the snapshot's Secrets key")
        delivery.push(keyring.store, operation.host(node), keyring.node_files(node))


def _replace(
    operation: Operation, found: Snapshot, present: list[Machine], members: list[Machine], timeout: float
) -> None:
    say, now = operation.say, operation.keyring.now
    first, *others = hosts = [operation.host(machine.node) for machine in members]
    planes = [operation.host(machine.node) for machine in present if machine.node.is_control_plane]
    current = max((machine.etcd.revision for machine in members if machine.etcd), default=0)

    say(f"{first.name}: unpacking the snapshot")
    stage = ("kubegen-snapshot", "stage", secrets.token_hex(16), str(bump(found, current, now.timestamp())))
    first.call(*stage, stdin=found.file, timeout=None)
    say("Stopping the control planes and etcd")
    parallel_map(lambda host: host.run(script("units"), "stop", *_CONTROL_PLANE), planes)
    # All stop before any loses its data, so that none finds the old quorum and joins that.
    parallel_map(lambda host: host.call("systemctl", "stop", "etcd"), hosts)
    for host in hosts:
        if place := host.run(script("restore"), "move_aside", _suffix(operation)).decode().strip():
            say(f"{host.name}: its old data are in {place}")
    first.run(script("restore"), "use_restored")
    say("Starting etcd and the control planes")
    for host in (first, *others):
        host.call("systemctl", "start", "etcd")
    parallel_map(lambda host: host.run(script("units"), "start", *reversed(_CONTROL_PLANE)), planes)
    for machine in present:
        say(f"{machine.name}: waiting until it is healthy")
        operation.wait_for(machine.node, timeout)
    if planes:
        _register(operation.refreshed(), timeout)


def _register(operation: Operation, timeout: float) -> None:
    """A kubelet registers only when it starts, so one whose Node the snapshot lacks must start again."""
    cluster, known = operation.cluster, operation.api.nodes()
    seen = probe_all(cluster, (), (n for n in cluster.nodes if n.runs_kubelet and n.name not in known))
    for name in (name for name, machine in seen.items() if machine.error):
        operation.say(f"{name} does not answer. If it is running, restart its kubelet.")
    ours = [m.node for m in seen.values() if m.facts and m.cas and not any(preflight.ours(operation, m))]
    if not ours:
        return
    operation.say(f"Registering {', '.join(node.name for node in ours)}")
    parallel_map(lambda node: operation.host(node).call("systemctl", "restart", "kubelet"), ours)
    if left := operation.wait(
        lambda: sorted({node.name for node in ours} - operation.api.nodes().keys()), timeout
    ):
        remedy = f"See `kubegen logs {left[0]} kubelet`."
        raise KubegenError(f"after {timeout:g} s, these nodes have not registered: {', '.join(left)}", remedy)
