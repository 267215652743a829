"""Installs and upgrades Helm releases. It deletes no object: what a chart drops is left to leftovers.py."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

from kubegen_node.agent import archive, crds, data, lists, objects, releases, sources
from kubegen_node.agent.api import Json
from kubegen_node.agent.helm import Failed, Helm, read
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import Cluster, Reference, uid
from kubegen_node.agent.record import HeldRecord
from kubegen_node.agent.releases import ADOPTED, DIGEST, NUMBER, Release


def in_order(charts: Mapping[str, Json]) -> Iterator[tuple[str, Json]]:
    """The pod network goes first: no other chart's hooks can run without it."""
    graph = {name: charts[name]["needs"] for name in sorted(charts, key=lambda name: name != "cilium")}
    return ((name, charts[name]) for name in TopologicalSorter(graph).static_order() if name in charts)


def digest(chart: Json) -> str:
    host_values = read(chart["valuesFile"]) if chart["valuesFile"] else b""
    source = [chart[key] for key in ("chart", "repository", "version", "path", "values")]
    return hashlib.sha256(json.dumps(source).encode() + host_values).hexdigest()[:32]


def is_current(release: Release, chart: Json) -> bool:
    if release.labels.get("status") != "deployed":
        return False
    return chart["once"] or (release.labels.get(DIGEST) == digest(chart) and not release.is_changed_by_hand)


def rendered(helm: Helm, cluster: Cluster, ledger: Ledger, release: Release, chart: Json) -> list[Json]:
    """Returns the objects that the chart would have now."""
    is_upgrade = bool(release.revisions) and not release.in_the_way
    coming = release.listed_by(helm.rehearse(release.name, chart, cluster.version, is_upgrade=is_upgrade))
    # Helm deletes whatever has a hook's name before it runs that hook.
    hooks = objects.identities(
        Reference.to(item) for item in coming if releases.is_hook(item) and not is_upgrade
    )
    for key, entry in ledger.loose.items():
        if (
            entry.reference.kind == data.CLAIM
            and entry.reference.identity in hooks
            and cluster.find(entry.reference, key)
        ):
            raise Failed(f"a hook would replace {entry.reference}. First put the chart's line back as it was")
    return coming


def crds_of(helm: Helm, cluster: Cluster, name: str, chart: Json) -> list[Json]:
    try:
        items = sources.parse(
            helm.template(name, chart, "--include-crds", f"--kube-version={cluster.version}")
        )
    except ValueError:
        raise Failed("it renders something other than Kubernetes objects") from None
    return [item for item in items if item["kind"] == data.CRD]


def loosen(cluster: Cluster, ledger: Ledger, release: Release) -> Iterator[tuple[Json, bool]]:
    """Notes each object that an upgrade may drop. Yields it, and whether it holds data."""
    held = data.Data(cluster)
    for item in release.objects:
        if (present := cluster.get(Reference.to(item))) and release.owns(present):
            holds_data = held.is_in(present)
            if release.is_ours or not holds_data:
                ledger.loosen(present, releases.origin(release.name))
            yield present, holds_data


class Installer:
    def __init__(self, cluster: Cluster, record: HeldRecord, ledger: Ledger):
        self.cluster, self.api, self.record, self.ledger = cluster, cluster.api, record, ledger
        self.helm = Helm(record.keep)

    def converge(self, name: str, chart: Json, *, wait: bool) -> None:
        """Raises Failed or ApiError."""
        if chart["crdsOnly"]:
            self.apply_crds(name, chart)
        elif not chart["once"]:
            self.ledger.releases.add((name, chart["namespace"]))
            release = self.install(Release(self.api, name, chart["namespace"]), chart, wait=wait)
            self.complete(release)
        elif name not in self.ledger.once:
            self.install(Release(self.api, name, chart["namespace"]), chart, wait=wait)
            self.ledger.once[name] = {"namespace": chart["namespace"], "once": True}
            self.ledger.save(self.record)

    def install(self, release: Release, chart: Json, *, wait: bool) -> Release:
        wanted = digest(chart)
        if archived := archive.find(self.cluster, self.ledger, release, wanted):
            release = self.bring_back(release, archived)
        if is_current(release, chart):
            return release

        print(f"Installing the chart {release.name}.")
        labels = {DIGEST: wanted} | ({} if release.is_ours else {ADOPTED: "true"})
        self.create_namespace(release)
        self.make_way(release, rendered(self.helm, self.cluster, self.ledger, release, chart))
        release = release.reread()
        labels[NUMBER] = str(int(release.labels.get("version", 0)) + 1)
        flags = [f"--labels={','.join(map('='.join, labels.items()))}", f"--timeout={chart['timeout']}s"]
        self.helm.upgrade(release.name, chart, "--history-max=5", *flags, *["--wait"] * wait)
        return release.reread()

    def create_namespace(self, release: Release) -> None:
        """Helm could too, but nothing would then tell whose it is."""
        metadata = {"name": release.namespace, "labels": {"name": release.namespace}}
        item = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        present = self.cluster.get(Reference.to(item))
        present = present or self.api.request("POST", "/api/v1/namespaces", objects.prepared(item, None))
        if objects.is_ours(present):
            self.ledger.loosen(present, releases.origin(release.name))

    def make_way(self, release: Release, coming: list[Json]) -> None:
        """Keeps Helm from deleting what the chart drops, and gives it what an earlier line has left."""
        listed = objects.identities(map(Reference.to, coming))
        for present, holds_data in loosen(self.cluster, self.ledger, release):
            self.record.keep()
            # All data, since the real run may render other objects than the rehearsal.
            if (holds_data or Reference.to(present).identity not in listed) and not data.is_guarded(present):
                self.api.patch(self.cluster.place(present), data.GUARD)
        self.ledger.save(self.record)
        release.forget(release.in_the_way)
        lists.prepare(self.cluster, release, coming)
        for _, present in self.inherited(release, coming):
            self.api.patch(self.cluster.place(present), {"metadata": release.marks})

    def inherited(self, release: Release, items: list[Json]) -> Iterator[tuple[Json, Json]]:
        """Yields those that kubegen has created for another manifest or release, each with what is there."""
        loose = {entry.reference.identity for entry in self.ledger.loose.values()}
        for item in items:
            if not releases.is_hook(item) and Reference.to(item).identities & loose:
                self.record.keep()
                present = self.cluster.get(Reference.to(item))
                if present and uid(present) in self.ledger.loose and not release.owns(present):
                    yield item, present

    def bring_back(self, release: Release, archived: Json) -> Release:
        print(f"Bringing back the chart {release.name}.")
        items = release.objects_in(archived)
        # Such a hook finishes the chart's objects, as by giving a webhook its CA. An upgrade runs it.
        hooks = (objects.annotations(item)["helm.sh/hook"] for item in filter(releases.is_hook, items))
        self.ledger.save(self.record)
        archive.hand_back(release, archived, is_current=not any("post-upgrade" in hook for hook in hooks))
        self.complete(release := release.reread())
        return release

    def complete(self, release: Release) -> None:
        """Sees to it that a deployed release has its objects, whatever was interrupted or undone before."""
        items = [item for item in release.objects if not releases.is_hook(item)]
        for item, _ in self.inherited(release, items):
            self.cluster.apply_for_helm(item)
        for item in items:
            self.record.keep()
            if objects.should_last(item) and not self.cluster.has(item):
                self.cluster.apply_for_helm(item)
            lists.mend(self.cluster, item)
        self.ledger.tighten(map(Reference.to, items))
        if NUMBER not in release.labels:  # an older kubegen has made it
            labels = {NUMBER: release.labels["version"]}
            self.api.patch(
                f"{release.folder}/{release.revisions[0]['name']}", {"metadata": {"labels": labels}}
            )
        copy = archive.name(release, release.labels[DIGEST])
        if any(entry.reference.name == copy for entry in self.ledger.loose.values()):
            self.api.delete(f"{release.folder}/{copy}")

    def apply_crds(self, name: str, chart: Json) -> None:
        if not crds.are_current(self.api, self.record, name, wanted := digest(chart)):
            print(f"Applying the CRDs of the chart {name}.")
            items = crds_of(self.helm, self.cluster, name, chart)
            crds.apply(self.api, self.record, name, wanted, items, self.ledger.loose)
