"""The state of a running cluster, and what in it needs attention."""

import base64
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from cryptography import x509

from kubegen.errors import KubegenError
from kubegen.operate import fitness, preflight
from kubegen.operate.health import dns, state
from kubegen.operate.keys import delivery
from kubegen.operate.operation import Operation, keyring_of
from kubegen.pki import certificates, epochs
from kubegen.pki.catalogue import UPSTREAM
from kubegen.project import Project
from kubegen.remote import connections
from kubegen.remote.kubectl import NodeObject
from kubegen.remote.probe import Machine, probe_all
from kubegen.remote.waiting import each

# The file behind each server's certificate.
_SERVED = {
    "etcd-client": UPSTREAM.path("etcd-server"),
    "etcd-peer": UPSTREAM.path("etcd-peer"),
    "api": UPSTREAM.path("apiserver"),
    "kubelet": UPSTREAM.path("kubelet-server"),
}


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


@dataclass
class Status:
    nodes: list[Row]
    attention: list[str]

    @property
    def findings(self) -> list[str]:
        return [*self.attention, *(f"{row.node}: {each}" for row in self.nodes for each in row.attention)]


def status(project: Project) -> Status:
    keyring = keyring_of(project)
    with connections.shared():
        operation = Operation(keyring, probe_all(keyring.cluster, (), keyring.cluster.nodes))
        objects, seen = operation.node_objects(), operation.seen.values()
        rows = each(lambda machine: _row(operation, machine, objects), seen)
        delivery.note(keyring.store, (m for m in seen if m.cas and not any(preflight.ours(operation, m))))
        found = [
            *_rendered(project, operation, rows),
            *_cluster(operation, objects),
            *_hashes(operation, rows),
        ]
    return Status(rows, found)


def _rendered(project: Project, operation: Operation, rows: list[Row]) -> Iterator[str]:
    try:
        wanted = project.current_output()[1].rendered
    except KubegenError as error:
        yield f"{error.problems[0].message}: run `kubegen render`"
        return
    for row in rows:
        if (facts := operation.seen[row.node].facts) and facts.get("RENDERED") != wanted[row.node]:
            row.attention.append("it does not run what was rendered: run `kubegen deploy`")


def _row(operation: Operation, machine: Machine, objects: Mapping[str, NodeObject]) -> Row:
    node, found = machine.node, objects.get(machine.name)
    phase = "unreachable" if machine.error else "up" if machine.facts else "not deployed"
    if found and not machine.error:
        phase = ("Ready" if found.ready else "NotReady") + (", cordoned" if found.cordoned else "")
    row = Row(node.name, node.role, phase, found.version if found else None)
    row.attention += [
        p.message for p in (*preflight.ours(operation, machine), *preflight.same_etcd(operation, machine))
    ]
    row.attention += machine.problems(operation.distro)
    if node.runs_kubelet and operation.api_ready and not (found and found.ready):
        row.attention.append("its Node is not Ready" if found else "it has no Node")
    if found and found.drained:
        row.attention.append("an operation that drained it has not finished")
    if not machine.facts:
        return row
    row.attention += [problem.message for problem in fitness.clock(machine)]
    if machine.on_trial:
        row.attention.append("it is trying a system")
    elif reason := machine.reboot_reason:
        row.state, row.reboot_needed = f"{row.state}, reboot needed", True
        row.attention.append(f"reboot needed ({reason}): run `kubegen reboot {node.name}`")
    row.attention += [f"{unit} has failed" for unit in machine.failed_units]
    if node.runs_kubelet and preflight.minor(machine.facts["KUBERNETES"]) != operation.cluster.version:
        row.attention.append(f"it runs {machine.facts['KUBERNETES']}, not {operation.cluster.version}")
    if etcd := machine.etcd:
        voter = machine.name in operation.quorum.voters or not operation.quorum.members
        role = "leader" if etcd.leads else "follower" if voter else "no vote"
        healthy = bool(machine.members)
        row.etcd = MemberRow(etcd.id, etcd.cluster_id, etcd.version, role, healthy, etcd.revision, etcd.size)
        row.attention += [f"etcd reports: {error}" for error in etcd.errors]
    try:
        row.attention += list(_certificates(operation, machine, row))
    except KubegenError as error:
        row.attention.append(error.problems[0].message)
    return row


def _certificates(operation: Operation, machine: Machine, row: Row) -> Iterator[str]:
    now = operation.keyring.now
    stored = operation.keyring.stored_files(machine.node)
    outdated = delivery.changed(stored, machine)
    if missing := outdated - machine.keys.keys() - {epochs.FILE}:
        yield f"it lacks the key file {min(missing)}: run `kubegen keys push`"
    elif outdated:
        newer = (
            "other" if machine.epoch and machine.epoch > operation.keyring.epoch(machine.name) else "newer"
        )
        yield f"the key store has {newer} keys for it: run `kubegen keys push`"
    served = operation.host(machine.node).call("kubegen-certificates", "served", retry=False)
    for words in (line.split() for line in served.decode(errors="replace").splitlines()):
        if len(words) != 2 or (name := words[0]) not in _SERVED:
            continue
        certificate = x509.load_der_x509_certificate(base64.b64decode(words[1]))
        row.certificates[name] = end = certificate.not_valid_after_utc
        if certificates.expiring(certificate, now):
            verb = "expired" if end <= now else "expires"
            yield f"the certificate that {name} serves {verb} on {end:%Y-%m-%d}"
        wanted = None if _SERVED[name] in outdated else stored.get(_SERVED[name])
        if wanted and x509.load_pem_x509_certificate(wanted) != certificate:
            yield f"{name} has not loaded its new certificate"


def _cluster(operation: Operation, objects: Mapping[str, NodeObject]) -> Iterator[str]:
    listed = {node.name for node in operation.cluster.nodes}
    if not operation.quorum.stands:
        yield "etcd has no quorum"
    members = {node.name for node in operation.cluster.etcd_members}
    for name in sorted({member.name or member.id for member in operation.quorum.members} - members):
        yield f"{name} is a member of etcd, but not in the inventory: run `kubegen remove {name}`"
    for name in sorted(objects.keys() - listed):
        yield f"the Node {name} is not in the inventory: run `kubegen remove {name}`"
    yield from fitness.clones(operation)
    if operation.api_ready:
        yield from state.findings(operation)
        yield from dns.problems(operation)


def _hashes(operation: Operation, rows: list[Row]) -> Iterator[str]:
    """Members can be compared only while they have compacted up to the same revision."""
    wanted = operation.quorum.cluster_id
    members = {r.node: r.etcd for r in rows if r.etcd and r.etcd.healthy and r.etcd.cluster == wanted}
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

    each(ask, members)
    if any(len(digests) > 1 for digests in by_compaction.values()):
        yield f"etcd's members hold different data at revision {revision}: `kubegen remove` the odd one"
