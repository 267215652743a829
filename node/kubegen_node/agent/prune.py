"""Deletes what has been left behind, unless that would take along something that kubegen did not create."""

from collections.abc import Collection, Iterator
from functools import cache

from kubegen_node.agent import archive, data
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.lease import Lease
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import Cluster, Reference, uid
from kubegen_node.agent.precedence import Precedence
from kubegen_node.agent.record import HeldRecord, Record

# Kubernetes makes these by itself, or they only tell of other objects.
_DEBRIS = ("Event", "Endpoints", "EndpointSlice", "Lease")
_IN_EVERY_NAMESPACE = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


def run(api: Api, state: Json, verb: str, *words: str) -> list[Json] | None:
    """`list` takes the names of manifests and charts, or none for all. `delete` takes uids from that list."""
    record = Record(api)
    is_applied = record.get("done", None) == state["digest"] and not record.get("problems", {})
    if not is_applied or Precedence(api, state).trials():
        raise ApiError("the manifests and charts are not all applied, so one of them may yet need these data")
    if verb == "list":
        return _Pruning(Cluster(api), Ledger(record)).entries(words)
    held = HeldRecord(record, lease := Lease(api, f"{state['self']} (prune)"))
    try:
        _Pruning(Cluster(api), Ledger(held)).delete(words, held)
    finally:
        lease.release()
    return None


class _Pruning:
    def __init__(self, cluster: Cluster, ledger: Ledger):
        self.cluster, self.ledger, self.data = cluster, ledger, data.Data(cluster)
        left = ((key, entry) for key, entry in ledger.loose.items() if entry.is_left_behind)
        self.left = {key: present for key, entry in left if (present := cluster.find(entry.reference, key))}
        self.inhabitants = cache(self._inhabitants)

    def entries(self, names: Collection[str]) -> list[Json]:
        origins = {key: self.ledger.loose[key].origin for key in self.left}
        chosen = [
            key for key, origin in origins.items() if not names or origin.removeprefix("chart ") in names
        ]
        spared = self.spared(chosen)
        return [
            {
                "uid": key,
                "name": str(Reference.to(present := self.left[key])),
                "origin": origins[key],
                "size": "Helm's record" if present.get("type") == archive.TYPE else self.data.size(present),
                "spared": spared.get(key, ""),
            }
            for key in sorted(chosen, key=self._turn)
        ]

    def delete(self, confirmed: Collection[str], record: HeldRecord) -> None:
        """It deletes all of them, or none if one is in use by now."""
        chosen = [key for key in confirmed if key in self.left]
        for key, reason in self.spared(chosen).items():
            raise ApiError(
                f"nothing was deleted, since {Reference.to(self.left[key])} must stay now: {reason}"
            )
        for key in sorted(chosen, key=self._turn):
            record.keep()
            self.cluster.delete(self.left[key])

    def spared(self, chosen: Collection[str]) -> dict[str, str]:
        """Returns why some must stay. One that stays may need the next."""
        spared: dict[str, str] = {}
        while True:
            going = set(chosen) - spared.keys()
            if not (
                more := {
                    key: why for key in going if (why := next(self._obstacles(self.left[key], going), ""))
                }
            ):
                return spared
            spared |= more

    def _obstacles(self, present: Json, going: set[str]) -> Iterator[str]:
        reference = Reference.to(present)
        claim = present["spec"].get("claimRef", {}) if reference.kind == "PersistentVolume" else {}
        if reference.kind in data.CONTAINERS:
            held = (
                self.data.instances(present)
                if reference.kind == data.CRD
                else self.inhabitants(reference.name)
            )
            yield from (f"it holds {Reference.to(item)}" for item in _staying(held, going))
        elif namespace := reference.namespace or claim.get("namespace"):
            for item in _staying(self.inhabitants(namespace), going):
                if data.needs(item, reference) or uid(item) == claim.get("uid"):
                    yield f"{Reference.to(item)} uses it"
        for owned in self.data.owned.get(uid(present), ()):
            reasons = self._obstacles(owned, going | {uid(owned)})
            yield from (f"it owns {Reference.to(owned)}, and {reason}" for reason in reasons)

    def _inhabitants(self, namespace: str) -> list[Json]:
        groups = self.cluster.api.request("GET", "/apis")["groups"]
        found = []
        for version in ("v1", *(group["preferredVersion"]["groupVersion"] for group in groups)):
            for resource in self.cluster.resources(version):
                if resource["namespaced"] and {"list", "delete"} <= set(resource["verbs"]):
                    found += self.cluster.every(version, resource["kind"], resource["name"], namespace)
        return found

    def _turn(self, key: str) -> tuple[int, str]:
        """What holds others goes last."""
        last = (data.CLAIM, "PersistentVolume", data.CRD, "Namespace")
        reference = Reference.to(self.left[key])
        return last.index(reference.kind) if reference.kind in last else -1, str(reference)


def _staying(items: list[Json], going: set[str]) -> list[Json]:
    """Returns those that would outlast the pruning. Kubernetes deletes an object with its last owner."""
    gone = going | {
        uid(item) for item in items if "deletionTimestamp" in item["metadata"] or _is_debris(item)
    }
    while more := {
        uid(item) for item in items if uid(item) not in gone and _owners(item) and _owners(item) <= gone
    }:
        gone |= more
    return [item for item in items if uid(item) not in gone]


def _owners(item: Json) -> set[str]:
    return {owner["uid"] for owner in item["metadata"].get("ownerReferences", ())}


def _is_debris(item: Json) -> bool:
    return item["kind"] in _DEBRIS or (item["kind"], item["metadata"]["name"]) in _IN_EVERY_NAMESPACE
