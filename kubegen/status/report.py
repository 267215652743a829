"""The state of a running cluster, and what in it needs attention."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from cryptography import x509

from kubegen.deploy import fitness
from kubegen.errors import KubegenError, Problem, some
from kubegen.etcd import snapshot
from kubegen.health import dns, maintenance, state
from kubegen.health.workloads import Report
from kubegen.operation import delivery, preflight
from kubegen.operation.checkout import Checkout
from kubegen.operation.context import Operation, keyring_of, select
from kubegen.operation.kubectl import NodeObject
from kubegen.operation.probe import Machine, is_core, survey
from kubegen.pki import certificates, epochs
from kubegen.pki.catalogue import UPSTREAM
from kubegen.project import Project
from kubegen.ssh import connections
from kubegen.support.waiting import parallel_map
from kubegen_node.versions import minor_version
from kubegen_node.vitals import Disk

_FRESH_SECONDS = 24 * 3600
# The file behind each server's certificate.
_SERVED = {
    "etcd-client": UPSTREAM.path("etcd-server"),
    "etcd-peer": UPSTREAM.path("etcd-peer"),
    "api": UPSTREAM.path("apiserver"),
    "kubelet": UPSTREAM.path("kubelet-server"),
}


@dataclass(frozen=True)
class _Outdated(Problem):
    """A deployment would solve it."""

    remedy: str = "Run `kubegen deploy`."


@dataclass
class MemberRow:
    id: str
    cluster: str
    version: str
    role: str
    healthy: bool
    revision: int
    size: int
    hash: str | None = None
    """Of its data up to a revision that all healthy members have, and from their last compaction."""
    in_use: int = 0
    quota: int = 0
    alarms: list[str] = field(default_factory=list)
    snapshot_age: int | None = None
    uploads: bool = False
    upload_age: int | None = None
    """Sizes are in bytes, and ages in seconds."""


@dataclass
class Row:
    node: str
    role: str
    state: str
    version: str | None
    etcd: MemberRow | None = None
    certificates: dict[str, datetime] = field(default_factory=dict)
    """When the certificate that each server presents expires."""
    attention: list[str] = field(default_factory=list)
    reboot_needed: bool = False
    disks: list[Disk] = field(default_factory=list)
    clock_ahead: int | None = None
    """Of this machine's clock, in seconds."""


@dataclass
class Status:
    nodes: list[Row]
    attention: list[str]
    notes: list[str] = field(default_factory=list)
    """What is worth knowing, though nothing is broken."""

    @property
    def findings(self) -> list[str]:
        return [*self.attention, *(f"{row.node}: {each}" for row in self.nodes for each in row.attention)]


def status(project: Project, names: Sequence[str] = ()) -> Status:
    """Of the cluster as a whole, and of these nodes and pools: all of them for no name."""
    keyring = keyring_of(project)
    chosen = {node.name for node in select(keyring.cluster, names)}
    asked = (node for node in keyring.cluster.nodes if node.name in chosen or is_core(node))
    with connections.shared():
        operation = Operation(keyring, survey(keyring.cluster, asked))
        objects, seen = operation.node_objects(), operation.seen.values()
        behind = list(map(_told, Checkout.of(project, operation).problems(operation)))
        rows = [_row(operation, m, objects.get(m.name), is_behind=bool(behind)) for m in seen]
        delivery.note(keyring.store, (m for m in seen if m.cas and not any(preflight.ours(operation, m))))
        report, unread = _report(operation)
        found = [
            *(behind or _rendered(project, operation, rows)),
            *_cluster(operation, objects),
            *unread,
            *_workloads(report),
            *_hashes(operation, rows),
        ]
    notes = [*_copies(operation), *_left_behind(report)]
    return Status([row for row in rows if row.node in chosen], found, notes)


def _report(operation: Operation) -> tuple[Report, list[str]]:
    try:
        return Report.read(operation) if operation.api_ready else Report(), []
    except KubegenError as error:
        return Report(), [f"kubegen could not look at the workloads: {error.message}"]


def _workloads(report: Report) -> Iterator[str]:
    yield from (f"{trouble}. {trouble.remedy}" for trouble in report.troubles)
    for name in report.changed_by_hand:
        yield f"the chart {name} was changed by hand. The next `kubegen deploy` undoes that."


def _left_behind(report: Report) -> Iterator[str]:
    if left := report.left_behind:
        yield f"removed lines have left behind {some(left)}. See `kubegen prune`."


def _copies(operation: Operation) -> Iterator[str]:
    members = [machine for machine in operation.seen.values() if machine.has_data]
    if not members or any(machine.vitals.upload_age is not None for machine in members):
        return
    remedy = "Run `kubegen etcd snapshot`, or have snapshots uploaded: see the manual's page etcd.md."
    if not (times := [file.stat().st_mtime for file in snapshot.in_key_store(operation.keyring)]):
        yield f"kubegen knows of no copy of etcd's data off the cluster. {remedy}"
    elif (age := round(operation.keyring.now.timestamp() - max(times))) > _FRESH_SECONDS:
        yield f"the newest copy of etcd's data off the cluster is {maintenance.span(age)} old. {remedy}"


def _told(problem: Problem) -> str:
    return f"{problem.message}. {problem.remedy}"


def _rendered(project: Project, operation: Operation, rows: list[Row]) -> Iterator[str]:
    try:
        wanted = project.current_output()[1].rendered
    except KubegenError as error:
        yield f"{error.message}. Run `kubegen render`."
        return
    for row in rows:
        if (facts := operation.seen[row.node].facts) and facts.get("RENDERED") != wanted[row.node]:
            row.attention.append(_told(_Outdated("it does not run what was rendered")))


def _row(operation: Operation, machine: Machine, found: NodeObject | None, *, is_behind: bool) -> Row:
    phase = "unreachable" if machine.error else "up" if machine.facts else "not deployed"
    if found and not machine.error:
        phase = ("Ready" if found.ready else "NotReady") + (", cordoned" if found.cordoned else "")
    row = Row(machine.name, machine.node.role, phase, found.version if found else None)
    if not machine.error:
        row.disks, row.clock_ahead = list(machine.vitals.disks), round(machine.clock_ahead)
    problems = [*preflight.ours(operation, machine), *preflight.same_etcd(operation, machine)]
    problems += [*_work(operation, machine, found), *_node(operation, machine, found)]
    if machine.facts:
        if machine.reboot_reason and not machine.on_trial:
            row.state, row.reboot_needed = f"{row.state}, reboot needed", True
        row.etcd = _member(operation, machine)
        problems += [*_system(operation, machine), *fitness.clock(machine), *maintenance.of_machine(machine)]
        problems += _certificates(operation, machine, row)
    # A deployment from a checkout that is behind would undo the newer one.
    row.attention += (_told(p) for p in problems if not (is_behind and isinstance(p, _Outdated)))
    return row


def _work(operation: Operation, machine: Machine, found: NodeObject | None) -> Iterator[Problem]:
    name = machine.name
    remedy = f"See `kubegen logs {name}`."
    if machine.error:
        remedy = f"Try `kubegen ssh {name}`."
        if operation.quorum.stands and not (found and found.ready):
            remedy += f" If the machine is gone for good, run `kubegen remove {name}`."
    for problem in machine.problems(operation.distribution):
        yield Problem(problem.rstrip("."), remedy) if machine.facts or machine.error else _Outdated(problem)
    for error in machine.etcd.errors if machine.etcd else ():
        if "alarm:" not in error:  # those are the whole cluster's
            yield Problem(f"etcd reports: {error}", f"See `kubegen logs {name} etcd`.")


def _node(operation: Operation, machine: Machine, found: NodeObject | None) -> Iterator[Problem]:
    name = machine.name
    if machine.facts and machine.node.runs_kubelet and operation.api_ready and not (found and found.ready):
        remedy = f"See `kubectl describe node {name}`." if found else f"See `kubegen logs {name}`."
        yield Problem("its Node is not Ready" if found else "it has no Node", remedy)
    if found and found.drained:
        yield Problem("an operation that drained it has not finished", "Run that command again.")


def _system(operation: Operation, machine: Machine) -> Iterator[Problem]:
    if machine.on_trial:
        yield Problem(
            "it is running a new system that is not confirmed yet",
            "Wait: within minutes it keeps that system or rolls back.",
        )
    elif reason := machine.reboot_reason:
        yield Problem(f"reboot needed ({reason})", f"Run `kubegen reboot {machine.name}`.")
    running, wanted = machine.facts["KUBERNETES"], operation.cluster.version
    if machine.node.runs_kubelet and minor_version(running) != wanted:
        yield _Outdated(f"it runs {running}, not {wanted}")


def _member(operation: Operation, machine: Machine) -> MemberRow | None:
    if not (etcd := machine.etcd):
        return None
    voter = machine.members or machine.name in operation.quorum.voters or not operation.quorum.members
    role = "leader" if etcd.leads else "follower" if voter else "no vote"
    return MemberRow(
        *(etcd.id, etcd.cluster_id, etcd.version, role, bool(machine.members), etcd.revision, etcd.size),
        in_use=etcd.in_use,
        quota=maintenance.quota(machine),
        alarms=sorted({error.partition("alarm:")[2].strip() for error in etcd.errors} - {""}),
        snapshot_age=machine.vitals.snapshot_age,
        uploads="UPLOAD_TO" in machine.facts,
        upload_age=machine.vitals.upload_age,
    )


def _certificates(operation: Operation, machine: Machine, row: Row) -> Iterator[Problem]:
    now, push = operation.keyring.now, "Run `kubegen keys push`."
    try:
        stored = operation.keyring.stored_files(machine.node)
    except KubegenError as error:
        yield error.problems[0]
        return
    outdated = delivery.changed(stored, machine)
    if missing := outdated - machine.keys.keys() - {epochs.FILE}:
        yield Problem(f"it lacks the key file {min(missing)}", push)
    elif outdated:
        is_ahead = machine.epoch and machine.epoch > operation.keyring.epoch(machine.name)
        yield Problem(f"the key store has {'other' if is_ahead else 'newer'} keys for it", push)
    for name in filter(_SERVED.get, machine.vitals.served):
        certificate = x509.load_pem_x509_certificate(machine.vitals.served[name].encode())
        row.certificates[name] = end = certificate.not_valid_after_utc
        if certificates.expiring(certificate, now):
            verb = "expired" if end <= now else "expires"
            remedy = "Run `kubegen keys renew`, then `kubegen keys push`."
            yield Problem(f"the certificate that {name} serves {verb} on {end:%Y-%m-%d}", remedy)
        wanted = None if _SERVED[name] in outdated else stored.get(_SERVED[name])
        if wanted and x509.load_pem_x509_certificate(wanted) != certificate:
            remedy = f"See `kubegen logs {machine.name} kubegen-keys`, which restarts it."
            yield Problem(f"{name} has not loaded its new certificate", remedy)


def _cluster(operation: Operation, objects: Mapping[str, NodeObject]) -> Iterator[str]:
    listed = {node.name for node in operation.cluster.nodes}
    if blind := list(preflight.could_look(operation)):
        yield from map(_told, blind)
    elif not operation.quorum.stands:
        yield "etcd has no quorum. Bring most members back, or run `kubegen etcd restore SNAPSHOT`."
    yield from map(_told, preflight.one_cluster(operation))
    yield from map(_told, maintenance.of_etcd(operation.seen.values(), operation.distribution.to_defragment))
    members = {node.name for node in operation.cluster.etcd_members}
    for name in sorted({member.name or member.id for member in operation.quorum.members} - members):
        yield f"{name} is a member of etcd, but not in the inventory. Run `kubegen remove {name}`."
    for name in sorted(objects.keys() - listed):
        yield f"the Node {name} is not in the inventory. Run `kubegen remove {name}`."
    yield from fitness.clones(operation)
    if operation.api_ready:
        yield from state.findings(operation)
        yield from dns.problems(operation)


def _hashes(operation: Operation, rows: list[Row]) -> Iterator[str]:
    """Members can be compared only while they have compacted up to the same revision."""
    members = {row.node: row.etcd for row in rows if row.etcd and row.node in operation.quorum.healthy}
    revision = min((member.revision for member in members.values()), default=0)
    by_compaction: dict[int, set[str]] = {}

    def ask(name: str) -> None:
        command = ("kubegen-etcd", "ctl", "endpoint", "hashkv", f"--rev={revision}", "--write-out=json")
        try:
            answer = json.loads(operation.host(operation.cluster.node(name)).call(*command, retry=False))
        except KubegenError:
            return  # it has just compacted past that revision
        members[name].hash = digest = f"{answer[0]['HashKV']['hash']:08x}"
        by_compaction.setdefault(answer[0]["HashKV"].get("compact_revision", 0), set()).add(digest)

    parallel_map(ask, members)
    if any(len(digests) > 1 for digests in by_compaction.values()):
        remedy = "Run `kubegen remove NODE` for the member whose hash differs in `kubegen status --json`."
        yield f"etcd's members hold different data at revision {revision}. {remedy}"
