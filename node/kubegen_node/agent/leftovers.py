"""Decides what becomes of the objects that are no longer listed. Data stay, and the rest is deleted.

`Leftovers` changes only the ledger in memory, so a plan and a pass come to the same result.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from kubegen_node.agent import archive, crds, data, objects, releases
from kubegen_node.agent.api import ApiError, Json
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import Cluster, Reference, uid
from kubegen_node.agent.record import HeldRecord, Record
from kubegen_node.agent.releases import Release


class Leftovers:
    def __init__(self, cluster: Cluster, record: Record, ledger: Ledger, charts: Mapping[str, Json]):
        self.cluster, self.record, self.ledger, self.charts = cluster, record, ledger, charts
        self.problems: dict[str, str] = {}

    @cached_property
    def retired(self) -> list[Release]:
        """The releases whose lines are gone."""
        listed = {(name, chart["namespace"]) for name, chart in self.charts.items() if not chart["crdsOnly"]}
        return [Release(self.cluster.api, *key) for key in sorted(self.ledger.releases - listed)]

    def find(self, groups: Mapping[str, list[Json] | None], unsure: Collection[str] = ()) -> None:
        """Notes what is listed, and makes loose what is not. The `unsure` manifests keep what they had."""
        ledger, before = self.ledger, self.ledger.objects
        ledger.objects = {name: set(map(Reference.to, items or ())) for name, items in groups.items()}
        for name in unsure:
            ledger.objects[name] |= before.get(name, set())
        listed = objects.identities(reference for found in ledger.objects.values() for reference in found)
        for name, references in before.items():
            gone = {reference for reference in references if not reference.identities <= listed}
            if not self._loosen(name, gone, objects.is_ours):
                ledger.objects[name] = ledger.objects.get(name, set()) | gone

        once = {name for name, chart in self.charts.items() if chart["once"]}
        ledger.once = {name: chart for name, chart in ledger.once.items() if name in once}
        ledger.releases -= {(name, self.charts[name]["namespace"]) for name in once}
        for release in self.retired:
            self._loosen_release(release)
        for name in self.record.get("crds", {}):
            if not self.charts.get(name, {}).get("crdsOnly"):
                self._loosen(releases.origin(name), crds.references(self.record, name), objects.is_ours)

    def _loosen_release(self, release: Release) -> None:
        def is_its_own(present: Json) -> bool:
            return release.owns(present) or releases.is_hook(present)

        if release.is_ours:
            self._loosen(releases.origin(release.name), map(Reference.to, release.objects), is_its_own)

    def _loosen(self, origin: str, references: Iterable[Reference], is_ours: Callable[[Json], bool]) -> bool:
        """Returns False if it could not look at all of them."""
        try:
            for present in filter(None, map(self.cluster.get, references)):
                if is_ours(present):
                    self.ledger.loosen(present, origin)
        except ApiError as error:
            self.problems[origin] = f"looking for what it no longer lists: {error}"
        return origin not in self.problems

    def judge(self, listed: list[Json], also: Iterable[Reference] = ()) -> list[Json]:
        """Returns the loose objects that hold no data. It marks the others, and forgets what is listed."""
        self.ledger.tighten(references := [*map(Reference.to, listed), *also])
        loose, held, there = self.ledger.loose, data.Data(self.cluster), self._present()
        for key, present in there.items():
            loose[key].stays |= held.is_in(present)
            for claim in held.claims_of(present):
                self.ledger.loosen(claim, loose[key].origin, stays=True)

        self._keep_passwords(there)

        namespaces = {reference.namespace for reference in references}
        namespaces |= {chart["namespace"] for chart in self.charts.values()}
        for entry in (entry for entry in loose.values() if entry.stays):
            is_lived_in = entry.reference.kind == "Namespace" and entry.reference.name in namespaces
            entry.used = is_lived_in or any(data.needs(item, entry.reference) for item in listed)
        return [present for key, present in there.items() if not loose[key].stays]

    def _keep_passwords(self, there: Mapping[str, Json]) -> None:
        """Nothing could generate a chart's passwords again, and one that is brought back runs no hooks."""
        kinds = defaultdict(set)
        for entry in self.ledger.loose.values():
            if entry.stays and entry.origin.startswith("chart "):
                kinds[entry.origin].add(entry.reference.kind)
        for key, present in there.items():
            entry = self.ledger.loose[key]
            entry.stays |= data.is_password(present) and bool(kinds[entry.origin] - {"Namespace"})
            entry.stays |= releases.is_hook(present) and bool(kinds[entry.origin] - set(data.CONTAINERS))

    def _present(self) -> dict[str, Json]:
        """Returns the loose objects, and forgets those that are gone."""
        there = {}
        for key, entry in list(self.ledger.loose.items()):
            try:
                if present := self.cluster.find(entry.reference, key):
                    there[key] = present
                else:
                    del self.ledger.loose[key]
            except ApiError as error:
                self.problems[entry.origin] = f"looking for {entry.reference}: {error}"
        return there

    def _state_of(self, release: Release, going: Collection[str]) -> set[str]:
        """Returns the uids of its claims and passwords that outlast it, even if another line has them."""
        own = (item for item in release.objects if item["kind"] == data.CLAIM or data.is_password(item))
        found = {uid(present) for item in own if (present := self.cluster.get(Reference.to(item)))}
        left = (pair for pair in self.ledger.loose.items() if pair[1].origin == releases.origin(release.name))
        found |= {
            key for key, entry in left if any(data.makes_claim(x, entry.reference) for x in release.objects)
        }
        return found.difference(going)

    def remove(self, record: HeldRecord, going: list[Json], retired: list[Release]) -> None:
        """Deletes these objects, and then Helm's records of these releases."""
        ledger = self.ledger
        for release in (release for release in retired if release.is_ours):
            if release.deployed and (state := self._state_of(release, list(map(uid, going)))):
                kept = archive.keep(release, release.deployed, state)
                ledger.loosen(kept, releases.origin(release.name), stays=True)
        ledger.save(record)
        for present in sorted(going, key=_turn):
            record.keep()
            entry = ledger.loose[uid(present)]
            print(f"Deleting {entry.reference}, which is no longer listed.")
            try:
                self.cluster.delete(present)
                del ledger.loose[uid(present)]
            except ApiError as error:
                self.problems[entry.origin] = f"deleting {entry.reference}: {error}"
        for release in (release for release in retired if releases.origin(release.name) not in self.problems):
            release.forget(release.revisions if release.is_ours else [])
            ledger.releases.remove((release.name, release.namespace))


def _turn(present: Json) -> tuple[bool, bool]:
    """A webhook goes before the pods that answer it, and a custom resource before its operator."""
    return not present["kind"].endswith("WebhookConfiguration"), "." not in present["apiVersion"]
