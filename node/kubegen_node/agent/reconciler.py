"""The reconciler decides when this control plane applies the state, and does so in a pass under the lease.

A full pass applies every object. Any other only does what is left, and so undoes no edit made by hand.
"""

import time
from threading import Event

from kubegen_node.agent import charts, crds, objects, releases, sources
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.controller import Controller
from kubegen_node.agent.helm import HelmError
from kubegen_node.agent.host_files import redact
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import Cluster, Manifests, Reference
from kubegen_node.agent.orphans import Collector
from kubegen_node.agent.precedence import Precedence, files_of
from kubegen_node.agent.record import Lease, LeaseLost, LockedRecord, Record
from kubegen_node.agent.releases import Release

_MAX_BACKOFF = 30
_MAX_SUPERSEDED = 20
_MAX_REASONS = 5
# A problem of the whole pass is recorded under this name, where kubegen looks for it.
_WHOLE_STATE = "the state"


class Reconciler(Controller):
    def __init__(self, api: Api, state: Json):
        super().__init__(api, state)
        self.lease, self.pass_wanted = Lease(api, state["self"]), Event()
        self.backoff = self.retry_at = 0.0

    def reconcile(self) -> str | None:
        record, serial, digest = Record(self.api), self.state["serial"], self.state["digest"]
        if waiting := self.precedence.waiting_for(record):
            serials = f"The cluster is at serial {record.serial} and this generation at {serial}"
            return f"{serials}: doing nothing until {', '.join(waiting)} run the same state."
        files, mismatches = self.precedence.compare_files()
        # A change, a restore and a deployment each call for a full pass, and so does one that has died.
        is_done = self.precedence.is_recorded(record) and record.get("done") == digest
        full = not is_done or record.get("files", {}) != files | mismatches
        retry = record.get("problems") and time.monotonic() >= self.retry_at
        is_deferred = record.get("deferred", {}).get(digest)
        resume = record.get("holder") or (is_deferred and not self.precedence.on_trial())
        if full or retry or resume or self.pass_wanted.is_set():
            try:
                record = LockedRecord(record, self.lease)
                try:
                    self.run_pass(record, files, mismatches, full=full)
                finally:
                    self.lease.release()
            except LeaseLost:
                return None
        failures = [f"Cannot apply {name}: {reason}" for name, reason in record.get("problems", {}).items()]
        return "\n".join(failures) or f"Applied serial {serial}."

    def run_pass(self, record: LockedRecord, files: Json, mismatches: Json, *, full: bool) -> None:
        holder, serial, digest = self.state["self"], self.state["serial"], self.state["digest"]
        is_new = not self.precedence.is_recorded(record)
        history = dict.fromkeys([*record.get("superseded", []), record.get("digest", digest)])
        superseded = [earlier for earlier in history if earlier != digest][-_MAX_SUPERSEDED:]
        done = None if full else digest
        record.write(holder=holder, serial=serial, digest=digest, superseded=superseded, done=done)
        self.pass_wanted.clear()
        if is_new:
            self.precedence.forget_unlisted()
        try:
            outcome = Pass(self.precedence, record, full=full).run(mismatches)
        except ApiError as error:
            problems = record.get("problems", {}) | {_WHOLE_STATE: redact(str(error))}
            record.write(holder=None, problems=problems, rejected=[_WHOLE_STATE] * error.is_rejection)
            return
        record.write(holder=None, finished=serial, done=digest, files=files | mismatches, **outcome)
        self.backoff = min(self.backoff * 2 + 1, _MAX_BACKOFF) if outcome["problems"] else 0
        self.retry_at = time.monotonic() + self.backoff


class Pass:
    """A pass creates first, and deletes last."""

    def __init__(self, precedence: Precedence, record: LockedRecord, *, full: bool):
        self.precedence, self.state, self.record, self.full = precedence, precedence.state, record, full
        self.cluster, self.ledger = Cluster(record.api), Ledger(record)
        self.collector = Collector(self.cluster, record, self.ledger, self.state["charts"])
        self.problems = self.collector.problems
        self.rejected: set[str] = set()

    def run(self, mismatches: Json) -> Json:
        manifests, uncertain = sources.read_manifests(self.state)
        files = files_of(self.state)
        uncertain |= {name: mismatches[path] for name, path in files.items() if path in mismatches}
        self.collector.find_orphans(manifests, uncertain.keys() & manifests.keys())
        self.problems |= uncertain
        self.ledger.save(self.record)
        self.apply_objects(manifests, uncertain)
        self.apply_charts(uncertain)

        listed = {*manifests, *map(releases.origin, self.state["charts"])}
        self.ledger.succeeded = (self.ledger.succeeded | (listed - self.problems.keys())) & listed
        deferred = {self.state["digest"]: self.delete_orphans(manifests, listed)}
        self.ledger.save(self.record)
        problems = {name: redact(reason) for name, reason in self.problems.items()}
        return {"problems": problems, "rejected": sorted(self.rejected), "deferred": deferred}

    def apply_objects(self, manifests: Manifests, uncertain: Json) -> None:
        """Apply the objects. Of a file on which the control planes disagree, only create what is missing."""
        failed, self.ledger.failed, errors = self.ledger.failed, set(), dict[str, list[str]]()
        for name, item in objects.in_order(manifests):
            self.record.lease.renew()
            reference = Reference.to(item)
            is_due = name not in uncertain and (self.full or reference in failed)
            try:
                if is_due or self.cluster.should_recreate(item):
                    self.cluster.apply(item, self.ledger.orphans)
            except ApiError as error:
                self.ledger.failed.add(reference)
                errors.setdefault(name, []).append(f"{reference.kind} {reference.name}: {error}")
                self.rejected |= {name} if error.is_rejection else set()
        self.problems |= {name: "; ".join(reasons[:_MAX_REASONS]) for name, reasons in errors.items()}

    def apply_charts(self, uncertain: Json) -> None:
        """Install or upgrade the charts. One that fails holds up only those that need it."""
        installer, listed = charts.Installer(self.cluster, self.record, self.ledger), self.state["charts"]
        needed = {name for chart in listed.values() for name in chart["needs"]}
        for name, chart in charts.in_order(listed):
            origin = releases.origin(name)
            if name in self.ledger.once:
                self.problems.pop(origin, None)
            elif waiting := [other for other in chart["needs"] if releases.origin(other) in self.problems]:
                self.problems[origin] = f"it needs {waiting[0]}"
            elif origin not in uncertain and self.is_due(name, chart):
                try:
                    installer.reconcile(name, chart, wait=name in needed)
                except (HelmError, ApiError) as error:
                    self.problems[origin] = str(error)

    def is_due(self, name: str, chart: Json) -> bool:
        if self.full or releases.origin(name) in self.record.get("problems", {}) or chart["crdsOnly"]:
            return True
        return not Release(self.cluster.api, name, chart["namespace"]).revisions

    def delete_orphans(self, manifests: Manifests, listed: set[str]) -> list[str]:
        """Delete what may go, or else return the control planes whose trials hold the deletions back."""
        ledger, collector = self.ledger, self.collector
        if not (ledger.orphans or collector.removed_releases):
            return []
        items, references = [item for _, item in objects.in_order(manifests)], ledger.references()
        for name, chart in self.state["charts"].items():
            self.record.lease.renew()
            if chart["crdsOnly"]:
                references += crds.references(self.record, name)
            else:
                items += Release(self.cluster.api, name, chart["namespace"]).objects
        unlisted = collector.classify(items, references)

        # What has failed may be what the old object, manifest or chart was meant to become.
        is_new_failing = bool(self.problems.keys() & (listed - ledger.succeeded))

        def may_go(origin: str) -> bool:
            return origin not in self.problems and (origin in listed or not is_new_failing)

        deletable = [live for live in unlisted if may_go(ledger.orphans[objects.uid(live)].origin)]
        removed = [release for release in collector.removed_releases if may_go(release.origin)]
        if (deletable or removed) and (on_trial := self.precedence.on_trial()):
            return on_trial
        collector.delete(self.record, deletable, removed)
        return []
