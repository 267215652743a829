"""A plan tells what a pass would do to the cluster, and does none of it."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import cache
from pathlib import Path

from kubegen_node.agent import archive, charts, crds, dry_run, objects, releases, sources
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.helm import Helm, HelmError
from kubegen_node.agent.host_files import redact
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import CRD, Cluster, Reference, uid
from kubegen_node.agent.orphans import Collector
from kubegen_node.agent.record import Record
from kubegen_node.agent.releases import Release

_MAY_DEFINE_KINDS = (CRD, "Deployment", "StatefulSet", "Job")
_AT_ONCE = 4


class Change(StrEnum):
    CREATE, CHANGE, DELETE = "create", "change", "delete"
    INSTALL, UPGRADE, RESTORE, UNINSTALL, KEEP = "install", "upgrade", "bring back", "uninstall", "keep"
    LEAVE_BEHIND, LEFT_BEHIND = "leave behind", "left behind"
    FAILS, UNCHECKED = "cannot apply", "cannot check"


def plan(api: Api, state: Json) -> list[Json]:
    return list(_Planner(Cluster(api), state).entries())


def plan_offline(state: Json) -> Iterator[Json]:
    """Render the charts for a cluster that has no API yet."""
    version = [f"--kube-version={state['kubernetesVersion']}"] if state["kubernetesVersion"] else []
    for name, chart in charts.in_order(state["charts"]):
        try:
            charts.digest(chart)
            Helm().template(name, chart, *version)
            yield _entry(Change.INSTALL, _chart(name, chart["namespace"]))
        except HelmError as error:
            yield _failure_entry(name, chart, error, is_early=True)


class _Planner:
    def __init__(self, cluster: Cluster, state: Json):
        self.cluster, self.state, self.helm = cluster, state, Helm()
        self.record = Record(cluster.api)
        self.ledger = Ledger(self.record)
        self.listed: list[Json] = []
        self.references: list[Reference] = []
        self.changing_charts: set[str] = set()

    def entries(self) -> Iterator[Json]:
        already_left = self.ledger.left_behind()
        manifests, unreadable = sources.read_manifests(self.state)
        collector = Collector(self.cluster, self.record, self.ledger, self.state["charts"])
        collector.find_orphans(manifests, unreadable)
        for name, reason in unreadable.items():
            change = Change.UNCHECKED if _may_appear(self.state["hostFiles"][name]) else Change.FAILS
            yield _entry(change, Reference("", "manifest", "", name), reason)
        items = [item for _, item in objects.in_order(manifests)]
        self.listed += items
        self.references += self.ledger.references()
        # The charts are planned first, since they may bring what an object needs.
        ordered = charts.in_order(self.state["charts"])
        chart_entries = [entry for name, chart in ordered for entry in self.plan_chart(name, chart)]
        yield from self.plan_objects(items)
        yield from chart_entries

        deletable = collector.classify(self.listed, self.references)
        yield from (_removal_entry(release) for release in collector.removed_releases if release.revisions)
        yield from (_entry(Change.DELETE, Reference.to(live)) for live in deletable)
        for key, reference in self.ledger.left_behind().items():
            yield _entry(Change.LEFT_BEHIND if key in already_left else Change.LEAVE_BEHIND, reference)

    def plan_objects(self, items: list[Json]) -> Iterator[Json]:
        missing = cache(lambda: [item for item in items if self.cluster.is_missing(item)])

        def plan_object(item: Json) -> Json | None:
            reference = Reference.to(item)
            try:
                if live := self.cluster.get(reference):
                    changes = dry_run.would_change(self.cluster, item, live)
                    return _entry(Change.CHANGE, reference) if changes else None
                dry_run.create(self.cluster, objects.prepare(item, None), strict=True)
            except ApiError as error:
                waits = isinstance(error, dry_run.MissingDependency) and self.may_provide(
                    item, error, missing()
                )
                if not waits:
                    return _entry(Change.FAILS, reference, str(error))
            return _entry(Change.CREATE, reference)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            yield from filter(None, pool.map(plan_object, items))

    def may_provide(self, item: Json, error: dry_run.MissingDependency, missing: list[Json]) -> bool:
        if isinstance(error, dry_run.MissingNamespace):
            namespaces = {other.name for other in map(Reference.to, self.listed) if other.kind == "Namespace"}
            namespaces |= {chart["namespace"] for chart in self.state["charts"].values()}
            return Reference.to(item).namespace in namespaces
        if self.changing_charts:
            return True
        others = (Reference.to(other) for other in missing if other is not item)
        if not isinstance(error, dry_run.MissingKind):
            return any(other.name in str(error) for other in others)  # The API server names what it misses.
        names = [other.get("spec", {}).get("names") for other in self.listed if other.get("kind") == CRD]
        is_defined = Reference.to(item).kind in objects.strings(names)
        return is_defined or any(other.kind in _MAY_DEFINE_KINDS for other in others)

    def plan_chart(self, name: str, chart: Json) -> Iterator[Json]:
        release = Release(self.cluster.api, name, chart["namespace"])
        reference, desired = _chart(name, chart["namespace"]), None
        try:
            if chart["crdsOnly"]:
                self.references += crds.references(self.record, name)
                if not crds.are_current(self.record, name, charts.digest(chart)):
                    self.changing_charts.add(name)
                    self.listed += charts.render_crds(self.helm, self.cluster, name, chart)
                    yield _entry(Change.INSTALL, reference)
            elif not (name in self.ledger.once or charts.is_current(release, chart)):
                self.changing_charts.add(name)
                change, desired = self.render(release, chart)
                yield _entry(change, reference, "it was changed by hand" * release.is_changed_by_hand)
                yield from self.validate(release, desired)
        except (HelmError, ApiError) as error:
            yield _failure_entry(name, chart, error, is_early=bool(self.changing_charts - {name}))
        if not chart["crdsOnly"]:
            self.listed += desired or release.objects

    def render(self, release: Release, chart: Json) -> tuple[Change, list[Json]]:
        if archived := archive.find(self.cluster, self.ledger, release, charts.digest(chart)):
            self.ledger.orphans.pop(uid(archived), None)
            return Change.RESTORE, release.objects_in(archived)
        desired = charts.render(self.helm, self.cluster, self.ledger, release, chart)
        list(charts.mark_orphans(self.cluster, self.ledger, release))
        return Change.UPGRADE if release.deployed else Change.INSTALL, desired

    def validate(self, release: Release, desired: list[Json]) -> Iterator[Json]:
        previous = objects.identities(map(Reference.to, release.objects))
        for item in releases.without_hooks(desired):
            live = self.cluster.get(Reference.to(item))
            reference = Reference.to(live or item)
            try:
                if not live:
                    dry_run.create(self.cluster, item, strict=False)
                elif reference.identity in previous or self.can_adopt(release, live):
                    dry_run.replace(self.cluster, item, live)
                else:
                    raise ApiError("it exists, and belongs to something else")
            except dry_run.MissingDependency:
                continue
            except ApiError as error:
                yield _entry(Change.FAILS, reference, f"in the chart {release.name}: {error}")

    def can_adopt(self, release: Release, live: Json) -> bool:
        """Tell whether the release would get this object before Helm looks at it."""
        is_its_namespace = live["kind"] == "Namespace" and objects.name_of(live) == release.namespace
        is_orphan = uid(live) in self.ledger.orphans or (is_its_namespace and objects.is_ours(live))
        return is_orphan or release.owns(live)


def _removal_entry(release: Release) -> Json:
    reference = _chart(release.name, release.namespace)
    if not release.is_ours:
        return _entry(Change.KEEP, reference, "kubegen did not install it")
    has_hooks = releases.has_hook(release.objects, "delete")
    return _entry(Change.UNINSTALL, reference, "its delete hooks do not run" if has_hooks else "")


def _failure_entry(name: str, chart: Json, error: Exception, *, is_early: bool) -> Json:
    """Report a chart's error. If `is_early`, the cluster is not yet as the chart's checks will find it."""
    files = filter(None, (chart["valuesFile"], chart["credentialsFile"]))
    checks_too_early = is_early and bool(chart["needs"]) and "execution error at" in str(error)
    change = Change.UNCHECKED if checks_too_early or any(map(_may_appear, files)) else Change.FAILS
    return _entry(change, _chart(name, chart["namespace"]), str(error))


def _may_appear(file: str) -> bool:
    """Tell whether the file may be a secret that the system puts under /run once it is active."""
    return file.startswith("/run/") and not Path(file).exists() and not os.environ.get("SYSTEM_IS_ACTIVE")


def _chart(name: str, namespace: str) -> Reference:
    return Reference("", "chart", namespace, name)


def _entry(change: Change, reference: Reference, reason: str = "") -> Json:
    subject = {"kind": reference.kind, "namespace": reference.namespace, "name": reference.name}
    return {"change": change.value, **subject, "reason": redact(reason)}
