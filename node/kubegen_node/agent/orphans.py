"""Of the objects that are no longer listed, those that hold data stay and the others are deleted."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from kubegen_node.agent import archive, crds, objects, releases, retention
from kubegen_node.agent.api import ApiError, Json
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import CLAIM, Cluster, Manifests, Reference, uid
from kubegen_node.agent.record import LockedRecord, Record
from kubegen_node.agent.releases import Release


class Collector:
    """Until `delete`, it changes only the ledger in memory. So a plan and a pass come to the same result."""

    def __init__(self, cluster: Cluster, record: Record, ledger: Ledger, charts: Mapping[str, Json]):
        self.cluster, self.record, self.ledger, self.charts = cluster, record, ledger, charts
        self.problems: dict[str, str] = {}

    @cached_property
    def removed_releases(self) -> list[Release]:
        listed = {(name, chart["namespace"]) for name, chart in self.charts.items() if not chart["crdsOnly"]}
        return [Release(self.cluster.api, *key) for key in sorted(self.ledger.releases - listed)]

    def find_orphans(self, manifests: Manifests, uncertain: Collection[str]) -> None:
        """Note what is listed, and make orphans of the rest. The `uncertain` manifests keep what they had."""
        ledger, before = self.ledger, self.ledger.manifests
        ledger.manifests = {name: set(map(Reference.to, items)) for name, items in manifests.items()}
        for name in uncertain:
            ledger.manifests[name] |= before.get(name, set())
        listed = objects.identities(ledger.references())
        for name, references in before.items():
            gone = {reference for reference in references if not reference.identities <= listed}
            if not self._add(name, gone, objects.is_ours):
                ledger.manifests[name] = ledger.manifests.get(name, set()) | gone

        once = {name for name, chart in self.charts.items() if chart["once"]}
        ledger.once = {name: chart for name, chart in ledger.once.items() if name in once}
        ledger.releases -= {(name, self.charts[name]["namespace"]) for name in once}
        for release in self.removed_releases:
            if release.is_ours:
                self._add(release.origin, map(Reference.to, release.objects), release.owns, releases.is_hook)
        for name in self.record.get("crds", {}):
            if not self.charts.get(name, {}).get("crdsOnly"):
                self._add(releases.origin(name), crds.references(self.record, name), objects.is_ours)

    def _add(self, origin: str, references: Iterable[Reference], *tests: Callable[[Json], bool]) -> bool:
        """Make an orphan of each object that passes any test. Return False if some could not be looked at."""
        try:
            for live in filter(None, map(self.cluster.get, references)):
                if any(test(live) for test in tests):
                    self.ledger.add_orphan(live, origin)
        except ApiError as error:
            self.problems[origin] = f"looking for what it no longer lists: {error}"
        return origin not in self.problems

    def classify(self, listed: list[Json], also_listed: Iterable[Reference]) -> list[Json]:
        """Return the orphans that hold no data. Mark the others as retained, and forget what is listed."""
        self.ledger.adopt(references := [*map(Reference.to, listed), *also_listed])
        orphans, index, existing = self.ledger.orphans, retention.DataIndex(self.cluster), self._fetch()
        for key, live in existing.items():
            orphans[key].retained |= index.holds_data(live)
            for claim in index.claims_of(live):
                self.ledger.add_orphan(claim, orphans[key].origin, retained=True)

        self._retain_passwords(existing)

        namespaces = {reference.namespace for reference in references}
        namespaces |= {chart["namespace"] for chart in self.charts.values()}
        for orphan in (orphan for orphan in orphans.values() if orphan.retained):
            has_objects = orphan.reference.kind == "Namespace" and orphan.reference.name in namespaces
            orphan.in_use = has_objects or any(retention.uses(item, orphan.reference) for item in listed)
        return [live for key, live in existing.items() if not orphans[key].retained]

    def _retain_passwords(self, existing: Mapping[str, Json]) -> None:
        # Nothing could generate a chart's passwords again, and a chart that is restored runs no hooks.
        kinds = defaultdict(set)
        for orphan in self.ledger.orphans.values():
            if orphan.retained and orphan.origin.startswith(releases.ORIGIN_PREFIX):
                kinds[orphan.origin].add(orphan.reference.kind)
        for key, live in existing.items():
            orphan = self.ledger.orphans[key]
            orphan.retained |= retention.is_password(live) and bool(kinds[orphan.origin] - {"Namespace"})
            orphan.retained |= releases.is_hook(live) and bool(kinds[orphan.origin] - retention.PARENT_KINDS)

    def _fetch(self) -> dict[str, Json]:
        """Return the orphans' live objects by uid, and forget those that are gone."""
        existing = {}
        for key, orphan in list(self.ledger.orphans.items()):
            try:
                if live := self.cluster.find(orphan.reference, key):
                    existing[key] = live
                else:
                    del self.ledger.orphans[key]
            except ApiError as error:
                self.problems[orphan.origin] = f"looking for {orphan.reference}: {error}"
        return existing

    def _data_uids(self, release: Release) -> set[str]:
        """Return the uids of the release's claims and passwords, even if another line has them by now."""
        items = (item for item in release.objects if item["kind"] == CLAIM or retention.is_password(item))
        return {uid(live) for item in items if (live := self.cluster.get(Reference.to(item)))} | {
            key
            for key, orphan in self.ledger.orphans.items()
            if orphan.origin == release.origin
            and any(retention.generates_claim(item, orphan.reference) for item in release.objects)
        }

    def delete(self, record: LockedRecord, deletable: list[Json], removed: list[Release]) -> None:
        ledger, deleted = self.ledger, set(map(uid, deletable))
        for release in removed:
            if release.is_ours and release.deployed and (data_uids := self._data_uids(release) - deleted):
                archived = archive.save(release, release.deployed, data_uids)
                ledger.add_orphan(archived, release.origin, retained=True)
        ledger.save(record)
        for live in sorted(deletable, key=_deletion_order):
            record.lease.renew()
            orphan = ledger.orphans[uid(live)]
            print(f"Deleting {orphan.reference}, which is no longer listed.")
            try:
                self.cluster.delete(live)
                del ledger.orphans[uid(live)]
            except ApiError as error:
                self.problems[orphan.origin] = f"deleting {orphan.reference}: {error}"
        for release in (release for release in removed if release.origin not in self.problems):
            release.delete_revisions(release.revisions if release.is_ours else [])
            ledger.releases.remove((release.name, release.namespace))


def _deletion_order(live: Json) -> tuple[bool, bool]:
    """Sort a webhook before the pods that answer it, and a custom resource before its operator."""
    return not live["kind"].endswith("WebhookConfiguration"), "." not in live["apiVersion"]
