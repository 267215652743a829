"""Tells what a pass would do to the cluster, and does none of it."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from kubegen_node.agent import archive, charts, crds, data, objects, rehearsal, releases, sources
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.helm import Failed, Helm
from kubegen_node.agent.host_files import censored
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.leftovers import Leftovers
from kubegen_node.agent.objects import Cluster, Reference, uid
from kubegen_node.agent.record import Record
from kubegen_node.agent.releases import Release

FAILS, UNCHECKED = "cannot apply", "cannot check"
_BRINGS_KINDS = (data.CRD, "Deployment", "StatefulSet", "Job")


def of(api: Api, state: Json) -> list[Json]:
    return list(_Plan(Cluster(api), state).entries())


def offline(state: Json) -> Iterator[Json]:
    """For a cluster that has no API yet, it renders the charts."""
    version = [f"--kube-version={state['kubernetesVersion']}"] if state["kubernetesVersion"] else []
    for name, chart in charts.in_order(state["charts"]):
        try:
            charts.digest(chart)
            Helm().template(name, chart, *version)
            yield _entry("install", _chart(name, chart["namespace"]))
        except Failed as error:
            yield _of_failure(name, chart, error, is_early=True)


class _Plan:
    def __init__(self, cluster: Cluster, state: Json):
        self.cluster, self.state, self.helm = cluster, state, Helm()
        self.record = Record(cluster.api)
        self.ledger = Ledger(self.record)
        self.listed: list[Json] = []
        self.references: list[Reference] = []
        self.changing: set[str] = set()
        """The charts that would be installed or upgraded."""

    def entries(self) -> Iterator[Json]:
        left = {key for key, entry in self.ledger.loose.items() if entry.is_left_behind}
        groups, unreadable = sources.groups(self.state)
        leftovers = Leftovers(self.cluster, self.record, self.ledger, self.state["charts"])
        leftovers.find(groups, unreadable)
        for name, reason in unreadable.items():
            change = UNCHECKED if _may_come(self.state["hostFiles"][name]) else FAILS
            yield _entry(change, Reference("", "manifest", "", name), reason)
        own = [item for _, item in objects.in_order(groups)]
        self.listed += own
        self.references += (reference for found in self.ledger.objects.values() for reference in found)
        of_charts = [
            entry for pair in charts.in_order(self.state["charts"]) for entry in self.of_chart(*pair)
        ]
        yield from self.of_objects(own)
        yield from of_charts

        going = leftovers.judge(self.listed, self.references)
        for release in leftovers.retired:
            if release.revisions:
                yield _of_removal(release)
        yield from (_entry("delete", Reference.to(present)) for present in going)
        for key, entry in self.ledger.loose.items():
            if entry.is_left_behind:
                yield _entry("left behind" if key in left else "leave behind", entry.reference)

    def of_objects(self, items: list[Json]) -> Iterator[Json]:
        missing = cache(lambda: [item for item in items if not self.cluster.has(item)])
        for item in items:
            reference = Reference.to(item)
            try:
                if change := rehearsal.of_manifest(self.cluster, item):
                    yield _entry(change, reference)
            except rehearsal.NotYet as error:
                may_come = self.may_come(item, error, missing())
                yield _entry("create", reference) if may_come else _entry(FAILS, reference, str(error))
            except ApiError as error:
                yield _entry(FAILS, reference, str(error))

    def may_come(self, item: Json, error: rehearsal.NotYet, missing: list[Json]) -> bool:
        """Whether this pass may create what the object lacks."""
        if isinstance(error, rehearsal.NoNamespace):
            namespaces = {chart["namespace"] for chart in self.state["charts"].values()}
            namespaces |= {
                Reference.to(other).name for other in self.listed if other.get("kind") == "Namespace"
            }
            return Reference.to(item).namespace in namespaces
        others = (other for other in missing if other is not item)
        if self.cluster.path(Reference.to(item)):
            return bool(self.changing) or any(Reference.to(other).name in str(error) for other in others)
        names = (other.get("spec", {}).get("names") for other in self.listed if other.get("kind") == data.CRD)
        is_defined = Reference.to(item).kind in objects.texts(list(names))
        is_starting = any(other.get("kind") in _BRINGS_KINDS for other in others)
        return bool(self.changing) or is_defined or is_starting

    def of_chart(self, name: str, chart: Json) -> Iterator[Json]:
        release = Release(self.cluster.api, name, chart["namespace"])
        reference, coming = _chart(name, chart["namespace"]), None
        try:
            if chart["crdsOnly"]:
                self.references += crds.references(self.record, name)
                if not crds.are_current(self.cluster.api, self.record, name, charts.digest(chart)):
                    self.changing.add(name)
                    self.listed += charts.crds_of(self.helm, self.cluster, name, chart)
                    yield _entry("install", reference)
            elif not (name in self.ledger.once or charts.is_current(release, chart)):
                self.changing.add(name)
                change, coming = self.rehearse(release, chart)
                yield _entry(change, reference, "it was changed by hand" * release.is_changed_by_hand)
                yield from self.faults(release, coming)
        except (Failed, ApiError) as error:
            yield _of_failure(name, chart, error, is_early=bool(self.changing - {name}))
        if not chart["crdsOnly"]:
            self.listed += coming or release.objects

    def rehearse(self, release: Release, chart: Json) -> tuple[str, list[Json]]:
        if found := archive.find(self.cluster, self.ledger, release, charts.digest(chart)):
            self.ledger.loose.pop(uid(found), None)
            return "bring back", release.objects_in(found)
        coming = charts.rendered(self.helm, self.cluster, self.ledger, release, chart)
        list(charts.loosen(self.cluster, self.ledger, release))
        return "upgrade" if release.deployed else "install", coming

    def faults(self, release: Release, coming: list[Json]) -> Iterator[Json]:
        had = objects.identities(map(Reference.to, release.objects))
        for item in (item for item in coming if not releases.is_hook(item)):
            present = self.cluster.get(Reference.to(item))
            reference = Reference.to(present or item)
            try:
                if present and reference.identity not in had and not self.is_free(release, present):
                    raise ApiError("it exists, and belongs to something else")
                rehearsal.of_chart(self.cluster, item, present)
            except rehearsal.NotYet:
                continue
            except ApiError as error:
                yield _entry(FAILS, reference, f"in the chart {release.name}: {error}")

    def is_free(self, release: Release, present: Json) -> bool:
        """Whether the release would get this object before Helm looks at it."""
        reference = Reference.to(present)
        is_home = reference.kind == "Namespace" and reference.name == release.namespace
        is_loose = uid(present) in self.ledger.loose or (is_home and objects.is_ours(present))
        return is_loose or release.owns(present)


def _of_removal(release: Release) -> Json:
    reference = _chart(release.name, release.namespace)
    if not release.is_ours:
        return _entry("keep", reference, "kubegen did not install it")
    hooks = (objects.annotations(item)["helm.sh/hook"] for item in filter(releases.is_hook, release.objects))
    has_hooks = any("delete" in hook for hook in hooks)
    return _entry("uninstall", reference, "its delete hooks do not run" if has_hooks else "")


def _of_failure(name: str, chart: Json, error: Exception, *, is_early: bool) -> Json:
    """`is_early`: the cluster is not yet as the chart will find it, which the chart may check itself."""
    files = filter(None, (chart["valuesFile"], chart["credentialsFile"]))
    asks_too_early = is_early and bool(chart["needs"]) and "execution error at" in str(error)
    change = UNCHECKED if asks_too_early or any(map(_may_come, files)) else FAILS
    return _entry(change, _chart(name, chart["namespace"]), str(error))


def _may_come(file: str) -> bool:
    """A system that is not active yet may bring its secrets under /run."""
    return file.startswith("/run/") and not Path(file).exists() and not os.environ.get("SYSTEM_IS_ACTIVE")


def _chart(name: str, namespace: str) -> Reference:
    return Reference("", "chart", namespace, name)


def _entry(change: str, reference: Reference, reason: str = "") -> Json:
    _, kind, namespace, name = reference
    return {"change": change, "kind": kind, "namespace": namespace, "name": name, "reason": censored(reason)}
