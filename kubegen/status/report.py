"""Gather the state of a running cluster, and what in it needs attention."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from cryptography import x509

from kubegen.deploy import fitness, peers
from kubegen.errors import KubegenError, Problem, format_names
from kubegen.etcd import snapshot
from kubegen.health import dns, maintenance, state
from kubegen.health.maintenance import Measured, format_duration
from kubegen.health.workloads import Report
from kubegen.operation import Machine, NodeObjects, Operation, delivery, is_core, preflight, select
from kubegen.operation.checkout import Checkout
from kubegen.operation.kubectl import NodeObject
from kubegen.operation.probe import probe_all
from kubegen.pki import certificates
from kubegen.pki.catalogue import UPSTREAM
from kubegen.project import Project
from kubegen.ssh import connections
from kubegen.support.waiting import parallel_map
from kubegen_node.keys import epoch
from kubegen_node.versions import minor_version
from kubegen_node.vitals import Disk

_FRESH_SECONDS = 24 * 3600
# Each server's certificate comes from this file.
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
    """It covers the data from the last compaction up to a revision that all healthy members have."""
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
    """The certificate that each server presents expires then."""
    attention: list[str] = field(default_factory=list)
    reboot_needed: bool = False
    disks: list[Disk] = field(default_factory=list)
    clock_ahead: int | None = None
    """Its clock is so many seconds ahead of the operator's."""

    def __post_init__(self) -> None:
        self._topics: list[object] = []

    def add(self, problem: Problem) -> None:
        self.attention.append(text := _format(problem))
        # ssh's errors name the address as `host ADDRESS`.
        anonymous = re.sub(rf"\b{self.node}\b|host \S+", "", text)
        self._topics.append(problem.subject if isinstance(problem, Measured) else anonymous)


@dataclass
class Status:
    nodes: list[Row]
    attention: list[str]
    notes: list[str] = field(default_factory=list)
    """These are worth knowing, though nothing is broken."""

    @property
    def findings(self) -> list[str]:
        return [*self.attention, *(f"{row.node}: {text}" for row in self.nodes for text in row.attention)]

    def by_topic(self) -> list[list[tuple[str, str]]]:
        """Group the nodes' findings, each with its node, where only the node and a figure differ."""
        groups = defaultdict(list)
        for row in self.nodes:
            for topic, text in zip(row._topics, row.attention, strict=True):
                groups[topic].append((row.node, text))
        return list(groups.values())


def status(project: Project, names: Sequence[str] = ()) -> Status:
    """Report on the cluster as a whole, and on these nodes and pools, or on all for no name."""
    keyring = project.keys()
    chosen = {node.name for node in select(keyring.cluster, names)}
    asked = (node for node in keyring.cluster.nodes if node.name in chosen or is_core(node))
    with connections.shared():
        operation = Operation(keyring, probe_all(keyring.cluster, (), asked, vitals=True))
        objects, machines = operation.node_objects(), operation.machines.values()
        behind = list(map(_format, Checkout.read(project, operation).problems(operation)))
        rows = [_row(operation, m, objects.get(m.name), is_behind=bool(behind)) for m in machines]
        own = (m for m in machines if m.cas and not any(preflight.ownership(operation, m)))
        delivery.record(keyring.store, own)
        report, unread = _report(operation)
        attention = [*(behind or _rendered(project, operation, rows)), *_cluster(operation, objects), *unread]
        attention += [*_workloads(report), *_hashes(operation, rows)]
    notes = list(_copies(operation))
    if report.left_behind:
        notes.append(
            f"removed lines have left behind {format_names(report.left_behind)}. See `kubegen prune`."
        )
    return Status([row for row in rows if row.node in chosen], attention, notes)


def _report(operation: Operation) -> tuple[Report, list[str]]:
    try:
        return Report.read(operation) if operation.api_ready else Report(), []
    except KubegenError as error:
        return Report(), [f"kubegen could not look at the workloads: {error.message}"]


def _workloads(report: Report) -> Iterator[str]:
    yield from (f"{trouble}. {trouble.remedy}" for trouble in report.troubles)
    for name in report.changed_by_hand:
        yield f"the chart {name} was changed by hand. The next `kubegen deploy` undoes that."


def _copies(operation: Operation) -> Iterator[str]:
    members = [machine for machine in operation.machines.values() if machine.has_data]
    if not members or any(machine.vitals.upload_age is not None for machine in members):
        return
    remedy = "Run `kubegen etcd snapshot`, or have snapshots uploaded: see the manual's page etcd.md."
    if not (times := [file.stat().st_mtime for file in snapshot.in_key_store(operation.keyring)]):
        yield f"kubegen knows of no copy of etcd's data off the cluster. {remedy}"
    elif (age := round(operation.keyring.now.timestamp() - max(times))) > _FRESH_SECONDS:
        yield f"the newest copy of etcd's data off the cluster is {format_duration(age)} old. {remedy}"


def _format(problem: Problem) -> str:
    return f"{problem.message}. {problem.remedy}"


def _rendered(project: Project, operation: Operation, rows: list[Row]) -> Iterator[str]:
    try:
        wanted = project.current_output()[1].rendered
    except KubegenError as error:
        yield f"{error.message}. Run `kubegen render`."
        return
    for row in rows:
        if (facts := operation.machines[row.node].facts) and facts.get("RENDERED") != wanted[row.node]:
            row.add(_Outdated("it does not run what was rendered"))


def _row(operation: Operation, machine: Machine, known: NodeObject | None, *, is_behind: bool) -> Row:
    phase = "unreachable" if machine.error else "up" if machine.facts else "not deployed"
    if known and not machine.error:
        phase = ("Ready" if known.ready else "NotReady") + (", cordoned" if known.cordoned else "")
    row = Row(machine.name, machine.node.role, phase, known.version if known else None)
    if not machine.error:
        row.disks, row.clock_ahead = list(machine.vitals.disks), round(machine.clock_ahead)
    problems = [*preflight.ownership(operation, machine), *preflight.same_etcd(operation, machine)]
    problems += [*_work(operation, machine, known), *_node(operation, machine, known)]
    if machine.facts:
        if machine.reboot_reason and not machine.on_trial:
            row.state, row.reboot_needed = f"{row.state}, reboot needed", True
        row.etcd = _member(operation, machine)
        problems += [
            *_system(operation, machine),
            *fitness.clock(machine),
            *peers.unheard(operation, machine),
        ]
        problems += [*maintenance.machine_problems(machine), *_certificates(operation, machine, row)]
    # A deployment from a checkout that is behind would undo the newer one.
    for problem in problems:
        if not (is_behind and isinstance(problem, _Outdated)):
            row.add(problem)
    return row


def _work(operation: Operation, machine: Machine, known: NodeObject | None) -> Iterator[Problem]:
    name = machine.name
    remedy = f"See `kubegen logs {name}`."
    if machine.error:
        remedy = f"Try `kubegen ssh {name}`."
        if operation.quorum.stands and not (known and known.ready):
            remedy += f" If the machine is gone for good, run `kubegen remove {name}`."
    for problem in machine.problems(operation.distribution):
        yield Problem(problem.rstrip("."), remedy) if machine.facts or machine.error else _Outdated(problem)
    for error in machine.etcd.errors if machine.etcd else ():
        if "alarm:" not in error:  # Alarms concern the whole cluster.
            yield Problem(f"etcd reports: {error}", f"See `kubegen logs {name} etcd`.")


def _node(operation: Operation, machine: Machine, known: NodeObject | None) -> Iterator[Problem]:
    name = machine.name
    if machine.facts and machine.node.runs_kubelet and operation.api_ready and not (known and known.ready):
        remedy = f"See `kubectl describe node {name}`." if known else f"See `kubegen logs {name}`."
        yield Problem("its Node is not Ready" if known else "it has no Node", remedy)
    if known and known.drained:
        yield Problem("an operation that drained it has not finished", "Run that command again.")


def _system(operation: Operation, machine: Machine) -> Iterator[Problem]:
    if machine.on_trial:
        message = "it is running a new system that is not confirmed yet"
        yield Problem(message, "Wait: within minutes it keeps that system or rolls back.")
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
    if missing := outdated - machine.keys.keys() - {epoch.FILE}:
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


def _cluster(operation: Operation, objects: NodeObjects) -> Iterator[str]:
    listed = {node.name for node in operation.cluster.nodes}
    if blind := list(preflight.could_look(operation)):
        yield from map(_format, blind)
    elif not operation.quorum.stands:
        yield "etcd has no quorum. Bring most members back, or run `kubegen etcd restore SNAPSHOT`."
    yield from map(_format, preflight.one_cluster(operation))
    remedy = operation.distribution.to_defragment
    yield from map(_format, maintenance.etcd_problems(operation.machines.values(), remedy))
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
    # Members can be compared only while they have compacted up to the same revision.
    members = {row.node: row.etcd for row in rows if row.etcd and row.node in operation.quorum.healthy}
    revision = min((member.revision for member in members.values()), default=0)
    by_compaction: dict[int, set[str]] = {}

    def ask(name: str) -> None:
        command = ("kubegen-etcd", "ctl", "endpoint", "hashkv", f"--rev={revision}", "--write-out=json")
        try:
            answer = json.loads(operation.host(operation.cluster.node(name)).call(*command, retry=False))
        except KubegenError:
            return  # It has just compacted past that revision.
        members[name].hash = digest = f"{answer[0]['HashKV']['hash']:08x}"
        by_compaction.setdefault(answer[0]["HashKV"].get("compact_revision", 0), set()).add(digest)

    parallel_map(ask, members)
    if any(len(digests) > 1 for digests in by_compaction.values()):
        remedy = "Run `kubegen remove NODE` for the member whose hash differs in `kubegen status --json`."
        yield f"etcd's members hold different data at revision {revision}. {remedy}"
