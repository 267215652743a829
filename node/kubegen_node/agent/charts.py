"""Install and upgrade Helm releases. It deletes no object: orphans.py decides on those."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

from kubegen_node.agent import archive, crds, merge_keys, objects, releases, retention, sources
from kubegen_node.agent.api import Json
from kubegen_node.agent.helm import Helm, HelmError, read_file
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import CLAIM, CRD, Cluster, Reference, uid
from kubegen_node.agent.record import LockedRecord
from kubegen_node.agent.releases import ADOPTED, DIGEST, REVISION, Release


def in_order(charts: Mapping[str, Json]) -> Iterator[tuple[str, Json]]:
    """Yield each chart after those that it needs. The pod network goes first, since hooks need it to run."""
    graph = {name: charts[name]["needs"] for name in sorted(charts, key=lambda name: name != "cilium")}
    return ((name, charts[name]) for name in TopologicalSorter(graph).static_order() if name in charts)


def digest(chart: Json) -> str:
    host_values = read_file(chart["valuesFile"]) if chart["valuesFile"] else b""
    source = [chart[key] for key in ("chart", "repository", "version", "path", "values")]
    return hashlib.sha256(json.dumps(source).encode() + host_values).hexdigest()[:32]


def is_current(release: Release, chart: Json) -> bool:
    if release.labels.get("status") != "deployed":
        return False
    return chart["once"] or (release.labels.get(DIGEST) == digest(chart) and not release.is_changed_by_hand)


def render(helm: Helm, cluster: Cluster, ledger: Ledger, release: Release, chart: Json) -> list[Json]:
    is_upgrade = bool(release.revisions) and not release.blocking_revisions
    desired = release.parse_objects(helm.dry_run(release.name, chart, cluster.version, is_upgrade=is_upgrade))
    # Helm deletes whatever has a hook's name before it runs that hook.
    hooks = objects.identities(map(Reference.to, () if is_upgrade else filter(releases.is_hook, desired)))
    for key, orphan in ledger.orphans.items():
        claim = orphan.reference
        if claim.kind == CLAIM and claim.identity in hooks and cluster.find(claim, key):
            raise HelmError(f"a hook would replace {claim}. First put the chart's line back as it was")
    return desired


def render_crds(helm: Helm, cluster: Cluster, name: str, chart: Json) -> list[Json]:
    flags = ("--include-crds", f"--kube-version={cluster.version}")
    try:
        return [item for item in sources.parse(helm.template(name, chart, *flags)) if item["kind"] == CRD]
    except ValueError:
        raise HelmError("it renders something other than Kubernetes objects") from None


def mark_orphans(cluster: Cluster, ledger: Ledger, release: Release) -> Iterator[tuple[Json, bool]]:
    """Note each object that an upgrade may drop. Yield it, and whether it holds data."""
    index = retention.DataIndex(cluster)
    for item in release.objects:
        if (live := cluster.get(Reference.to(item))) and release.owns(live):
            holds_data = index.holds_data(live)
            if release.is_ours or not holds_data:
                ledger.add_orphan(live, release.origin)
            yield live, holds_data


class Installer:
    def __init__(self, cluster: Cluster, record: LockedRecord, ledger: Ledger):
        self.cluster, self.api, self.record, self.ledger = cluster, cluster.api, record, ledger
        self.helm = Helm(record.lease.renew)

    def reconcile(self, name: str, chart: Json, *, wait: bool) -> None:
        """Bring one chart up to date, or raise HelmError or ApiError."""
        release = Release(self.api, name, chart["namespace"])
        if chart["crdsOnly"]:
            if not crds.are_current(self.record, name, wanted := digest(chart)):
                print(f"Applying the CRDs of the chart {name}.")
                items = render_crds(self.helm, self.cluster, name, chart)
                crds.apply(self.record, name, wanted, items, self.ledger.orphans)
        elif not chart["once"]:
            self.ledger.releases.add((name, release.namespace))
            self.ensure_objects(self.install(release, chart, wait=wait))
        elif name not in self.ledger.once:
            self.install(release, chart, wait=wait)
            self.ledger.once[name] = {"namespace": release.namespace, "once": True}
            self.ledger.save(self.record)

    def install(self, release: Release, chart: Json, *, wait: bool) -> Release:
        wanted = digest(chart)
        if archived := archive.find(self.cluster, self.ledger, release, wanted):
            release = self.restore(release, archived)
        if is_current(release, chart):
            return release

        print(f"Installing the chart {release.name}.")
        labels = {DIGEST: wanted} | ({} if release.is_ours else {ADOPTED: "true"})
        self.create_namespace(release)
        self.prepare_upgrade(release, render(self.helm, self.cluster, self.ledger, release, chart))
        labels[REVISION] = str(int(release.reread().labels.get("version", 0)) + 1)
        flags = [f"--labels={','.join(map('='.join, labels.items()))}", f"--timeout={chart['timeout']}s"]
        self.helm.upgrade(release.name, chart, "--history-max=5", *flags, *["--wait"] * wait)
        return release.reread()

    def create_namespace(self, release: Release) -> None:
        """Create the release's namespace. Helm could too, but nothing would then tell whose it is."""
        metadata = {"name": release.namespace, "labels": {"name": release.namespace}}
        item = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        live = self.cluster.get(Reference.to(item))
        live = live or self.api.request("POST", "/api/v1/namespaces", objects.prepare(item, None))
        if objects.is_ours(live):
            self.ledger.add_orphan(live, release.origin)

    def prepare_upgrade(self, release: Release, desired: list[Json]) -> None:
        """Keep Helm from deleting what the chart drops, and give it what an earlier line has left."""
        listed = objects.identities(map(Reference.to, desired))
        for live, holds_data in mark_orphans(self.cluster, self.ledger, release):
            self.record.lease.renew()
            # All data are guarded, since the real run may render other objects than the dry run.
            if (holds_data or Reference.to(live).identity not in listed) and not retention.is_guarded(live):
                self.api.patch(self.cluster.require_path(live), retention.GUARD)
        self.ledger.save(self.record)
        release.delete_revisions(release.blocking_revisions)
        merge_keys.prepare_upgrade(self.cluster, release, desired)
        for _, live in self.adoptable(release, desired):
            self.api.patch(self.cluster.require_path(live), {"metadata": release.ownership})

    def adoptable(self, release: Release, items: list[Json]) -> Iterator[tuple[Json, Json]]:
        """Yield each item that kubegen has created for another manifest or release, with the live object."""
        orphans = {orphan.reference.identity for orphan in self.ledger.orphans.values()}
        for item in releases.without_hooks(items):
            if Reference.to(item).identities & orphans:
                self.record.lease.renew()
                live = self.cluster.get(Reference.to(item))
                if live and uid(live) in self.ledger.orphans and not release.owns(live):
                    yield item, live

    def restore(self, release: Release, archived: Json) -> Release:
        print(f"Bringing back the chart {release.name}.")
        # Such a hook finishes the chart's objects, as by giving a webhook its CA. An upgrade runs it.
        needs_upgrade = releases.has_hook(release.objects_in(archived), "post-upgrade")
        self.ledger.save(self.record)
        archive.restore(release, archived, needs_upgrade=needs_upgrade)
        self.ensure_objects(release := release.reread())
        return release

    def ensure_objects(self, release: Release) -> None:
        """Give a deployed release all its objects, whatever was interrupted or undone before."""
        items = releases.without_hooks(release.objects)
        for item, _ in self.adoptable(release, items):
            self.cluster.apply_as_helm(item)
        for item in items:
            self.record.lease.renew()
            if self.cluster.should_recreate(item):
                self.cluster.apply_as_helm(item)
            merge_keys.repair(self.cluster, item)
        self.ledger.adopt(map(Reference.to, items))
        if REVISION not in release.labels:  # An older kubegen has made this revision.
            patch = {"metadata": {"labels": {REVISION: release.labels["version"]}}}
            self.api.patch(f"{release.secrets}/{release.revisions[0]['name']}", patch)
        archived = archive.secret_name(release, release.labels[DIGEST])
        if any(orphan.reference.name == archived for orphan in self.ledger.orphans.values()):
            self.api.delete(f"{release.secrets}/{archived}")
