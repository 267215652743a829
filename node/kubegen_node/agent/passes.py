"""Decides when this control plane applies the state, and does so under the lease.

A whole pass applies every object. Any other only does what is left, and so undoes no edit made by hand.
"""

import time
from collections.abc import Callable
from threading import Event

from kubegen_node.agent import charts, copies, crds, objects, releases, sources
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.helm import Failed
from kubegen_node.agent.host_files import censored
from kubegen_node.agent.lease import Lease, Lost
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.leftovers import Leftovers
from kubegen_node.agent.objects import Cluster, Reference
from kubegen_node.agent.precedence import Precedence
from kubegen_node.agent.record import HeldRecord, Record
from kubegen_node.agent.releases import Release

_LONGEST_PAUSE = 30
_REMEMBERED = 20
_NAMED_AT_MOST = 5


class Passes:
    def __init__(self, api: Api, state: Json):
        self.api = api
        self.state = state
        self.precedence = Precedence(api, state)
        self.lease = Lease(api, state["self"])
        self.wanted = Event()
        self.pause = 0.0
        self.retry_at = 0.0

    def step(self) -> str:
        record, serial = Record(self.api), self.state["serial"]
        if waiting := self.precedence.waiting_for(record):
            return (
                f"The cluster is at serial {record.serial} and this generation at {serial}: doing nothing "
                f"until {', '.join(waiting)} run the same state."
            )
        files, disputes = self.precedence.files()
        # A change, a restore and a deployment each call for a whole pass, and so does one that has died.
        is_done = self.precedence.is_recorded(record) and record.get("done", None) == self.state["digest"]
        whole = not is_done or record.get("files", {}) != files | disputes
        retry = record.get("problems", {}) and time.monotonic() >= self.retry_at
        is_deferred = record.get("deferred", {}).get(self.state["digest"])
        resume = record.get("holder", None) or (is_deferred and not self.precedence.trials())
        if whole or retry or resume or self.wanted.is_set():
            try:
                record = HeldRecord(record, self.lease)
                try:
                    self.run(record, files, disputes, whole=whole)
                finally:
                    self.lease.release()
            except Lost:
                return ""
        failures = [f"Cannot apply {name}: {reason}" for name, reason in record.get("problems", {}).items()]
        return "\n".join(failures) or f"Applied serial {serial}."

    def run(self, record: HeldRecord, files: Json, disputes: Json, *, whole: bool) -> None:
        serial, digest = self.state["serial"], self.state["digest"]
        is_new = not self.precedence.is_recorded(record)
        earlier = dict.fromkeys([*record.get("superseded", []), record.get("digest", digest)])
        superseded = [each for each in earlier if each != digest][-_REMEMBERED:]
        done = None if whole else digest
        record.write(
            holder=self.state["self"], serial=serial, digest=digest, superseded=superseded, done=done
        )
        self.wanted.clear()
        if is_new:
            self.precedence.forget_former()
        try:
            outcome = Pass(self.api, self.state, record, whole=whole).run(disputes, self.precedence.trials)
        except ApiError as error:
            problems = record.get("problems", {}) | {"the state": censored(str(error))}
            record.write(holder=None, problems=problems, rejected=["the state"] * error.is_rejection)
            return
        record.write(holder=None, finished=serial, done=digest, files=files | disputes, **outcome)
        self.pause = min(self.pause * 2 + 1, _LONGEST_PAUSE) if outcome["problems"] else 0
        self.retry_at = time.monotonic() + self.pause


class Pass:
    """It creates first, and deletes last."""

    def __init__(self, api: Api, state: Json, record: HeldRecord, *, whole: bool):
        self.state, self.record, self.whole = state, record, whole
        self.cluster, self.ledger = Cluster(api), Ledger(record)
        self.leftovers = Leftovers(self.cluster, record, self.ledger, state["charts"])
        self.problems = self.leftovers.problems
        self.rejected: set[str] = set()

    def run(self, disputes: Json, trials: Callable[[], list[str]]) -> Json:
        """Returns the outcome, for the record."""
        groups, unreadable = sources.groups(self.state)
        disputed = {
            name: disputes[path] for name, path in copies.paths(self.state).items() if path in disputes
        }
        unsure = unreadable | disputed
        self.leftovers.find(groups, unsure.keys() & groups.keys())
        self.problems |= unsure
        self.ledger.save(self.record)
        self.apply_objects(groups, unsure)
        self.apply_charts(unsure)

        listed = {*groups, *map(releases.origin, self.state["charts"])}
        self.ledger.sound = (self.ledger.sound | (listed - self.problems.keys())) & listed
        deferred = {self.state["digest"]: self.remove(groups, listed, trials)}
        self.ledger.save(self.record)
        problems = {name: censored(reason) for name, reason in self.problems.items()}
        return {"problems": problems, "rejected": sorted(self.rejected), "deferred": deferred}

    def apply_objects(self, groups: dict[str, list[Json] | None], unsure: Json) -> None:
        """Of a file on which the control planes disagree, it only creates what is missing."""
        failed, self.ledger.failed, found = self.ledger.failed, set(), dict[str, list[str]]()
        for name, item in objects.in_order(groups):
            self.record.keep()
            reference = Reference.to(item)
            is_due = name not in unsure and (self.whole or reference in failed)
            try:
                if is_due or (objects.should_last(item) and not self.cluster.has(item)):
                    self.cluster.apply(item, self.ledger.loose)
            except ApiError as error:
                self.ledger.failed.add(reference)
                found.setdefault(name, []).append(f"{reference.kind} {reference.name}: {error}")
                self.rejected |= {name} if error.is_rejection else set()
        self.problems |= {name: "; ".join(reasons[:_NAMED_AT_MOST]) for name, reasons in found.items()}

    def apply_charts(self, unsure: Json) -> None:
        """A chart that fails holds up only those that need it."""
        installer, listed = charts.Installer(self.cluster, self.record, self.ledger), self.state["charts"]
        needed = {name for chart in listed.values() for name in chart["needs"]}
        for name, chart in charts.in_order(listed):
            origin = releases.origin(name)
            if name in self.ledger.once:
                self.problems.pop(origin, None)
            elif waiting := [other for other in chart["needs"] if releases.origin(other) in self.problems]:
                self.problems[origin] = f"it needs {waiting[0]}"
            elif origin not in unsure and self.is_due(name, chart):
                try:
                    installer.converge(name, chart, wait=name in needed)
                except (Failed, ApiError) as error:
                    self.problems[origin] = str(error)

    def is_due(self, name: str, chart: Json) -> bool:
        if self.whole or releases.origin(name) in self.record.get("problems", {}) or chart["crdsOnly"]:
            return True
        return not Release(self.cluster.api, name, chart["namespace"]).revisions

    def remove(self, groups: Json, listed: set[str], trials: Callable[[], list[str]]) -> list[str]:
        """Returns the control planes whose trials hold the deletions back."""
        ledger, leftovers = self.ledger, self.leftovers
        if not (ledger.loose or leftovers.retired):
            return []
        items = [item for _, item in objects.in_order(groups)]
        references = [reference for found in ledger.objects.values() for reference in found]
        for name, chart in self.state["charts"].items():
            self.record.keep()
            if chart["crdsOnly"]:
                references += crds.references(self.record, name)
            else:
                items += Release(self.cluster.api, name, chart["namespace"]).objects
        unlisted = leftovers.judge(items, references)

        # What has failed may be what the old object, manifest or chart was meant to become.
        is_new_failing = bool(self.problems.keys() & listed - ledger.sound)

        def may_go(origin: str) -> bool:
            return origin not in self.problems and (origin in listed or not is_new_failing)

        going = [present for present in unlisted if may_go(ledger.loose[objects.uid(present)].origin)]
        retired = [release for release in leftovers.retired if may_go(releases.origin(release.name))]
        if (going or retired) and (deferred := trials()):
            return deferred
        leftovers.remove(self.record, going, retired)
        return []
