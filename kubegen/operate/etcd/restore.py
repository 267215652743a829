"""Restores etcd from a snapshot: as a new cluster of one member, which the others then join.

A new token gives it a new id, so a member that was away keeps its old data to itself for good.
"""

import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from kubegen.errors import KubegenError, Problem
from kubegen.operate import preflight
from kubegen.operate.etcd import backups, embedded, snapshot
from kubegen.operate.etcd.snapshot import Snapshot
from kubegen.operate.keys import delivery
from kubegen.operate.operation import Operation, Say, begin, keyring_of
from kubegen.pki.catalogue import SECRETS
from kubegen.project import Project, job
from kubegen.remote.probe import Machine, is_core
from kubegen.remote.ssh import script
from kubegen.remote.waiting import each

# These hold caches of what is about to go back in time.
_CONTROL_PLANE = ("kubegen-apply", "kube-controller-manager", "kube-scheduler", "kube-apiserver")
_MARGIN = 1_000_000_000
_TAKE_OVER = """source /etc/kubegen/node
mv -T "$ETCD_DIR/restored/member" "$ETCD_DIR/member"
rmdir "$ETCD_DIR/restored"
sync "$ETCD_DIR"
"""
_IF_PRESENT = (
    'for unit in "${@:2}"; do if systemctl cat "$unit" &>/dev/null; then systemctl "$1" "$unit"; fi; done'
)


def restore(
    project: Project, file: Path | str, confirm: Callable[[], None], say: Say, *, force: bool, timeout: float
) -> None:
    """`file` may also be a backup's name."""
    with backups.plain_file(project, str(file), say) as plain:
        try:
            found = snapshot.examine(plain, keyring_of(project).authority)
        except KubegenError as error:
            raise KubegenError.of(replace(each, file=Path(file)) for each in error.problems) from None
        _restore(project, found, str(file), confirm, say, force=force, timeout=timeout)


def _restore(
    project: Project,
    found: Snapshot,
    name: str,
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
        say(str(replace(found, file=Path(name))))
        say(f"It replaces all that the cluster holds, on {', '.join(machine.name for machine in members)}.")
        for machine in away:
            say(f"{machine.name} does not answer, and is left out.")
        confirm()
        try:
            if operation.distro.embeds_etcd:
                embedded.restore(operation, found.file, members, _suffix(operation), timeout)
            else:
                _revive(project, operation, found, present)
                _replace(operation, found, present, members, timeout)
        except KubegenError as error:
            again = Problem(
                "the restore is not finished", "No data were deleted. Fix that, and run it again."
            )
            raise KubegenError.of([*error.problems, again]) from None
        say("Restored. Run `kubegen deploy` if the inventory has changed since the snapshot.")
        for other in (machine.name for machine in away if machine.node.runs_etcd):
            say(f"{other} is fenced out. When it is back: `kubegen remove {other}`, render, and deploy.")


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
    first.run('"$@"', *stage, stdin=found.file, timeout=None)
    say("Stopping the control planes and etcd")
    each(lambda host: host.run(_IF_PRESENT, "stop", *_CONTROL_PLANE), planes)
    # All stop before any loses its data, so that none finds the old quorum and joins that.
    each(lambda host: host.call("systemctl", "stop", "etcd"), hosts)
    for host in hosts:
        if place := host.run(script("aside"), _suffix(operation)).decode().strip():
            say(f"{host.name}: its old data are in {place}")
    first.run(_TAKE_OVER)
    say("Starting etcd and the control planes")
    for host in (first, *others):
        host.call("systemctl", "start", "etcd")
    each(lambda host: host.run(_IF_PRESENT, "start", *reversed(_CONTROL_PLANE)), planes)
    for machine in present:
        say(f"{machine.name}: waiting until it is healthy")
        operation.wait_for(machine.node, timeout)
