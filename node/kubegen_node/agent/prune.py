"""Pruning deletes what is left behind, unless that would take along something that kubegen did not create."""

from collections.abc import Collection, Iterator
from functools import cache

from kubegen_node.agent import archive, retention
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import CLAIM, CRD, VOLUME, Cluster, Reference, name_of, uid
from kubegen_node.agent.precedence import Precedence
from kubegen_node.agent.record import Lease, LockedRecord, Record
from kubegen_node.agent.releases import ORIGIN_PREFIX

# Kubernetes makes these by itself, or they only tell of other objects.
_DISPOSABLE_KINDS = ("Event", "Endpoints", "EndpointSlice", "Lease")
_IN_EVERY_NAMESPACE = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
# What holds other objects goes after them.
_DELETED_LAST = (CLAIM, VOLUME, CRD, "Namespace")


def run(api: Api, state: Json, verb: str, *arguments: str) -> list[Json] | None:
    """Run `list` on these manifests and charts, or on all if none is named, or `delete` on uids from that."""
    record = Record(api)
    is_applied = record.get("done") == state["digest"] and not record.get("problems")
    if not is_applied or Precedence(api, state).on_trial():
        raise ApiError("the manifests and charts are not all applied, so one of them may yet need these data")
    if verb == "list":
        return _Pruner(Cluster(api), Ledger(record)).entries(arguments)
    locked = LockedRecord(record, lease := Lease(api, f"{state['self']} (prune)"))
    try:
        _Pruner(Cluster(api), Ledger(locked)).delete(arguments, lease)
    finally:
        lease.release()
    return None


class _Pruner:
    def __init__(self, cluster: Cluster, ledger: Ledger):
        self.cluster, self.ledger, self.index = cluster, ledger, retention.DataIndex(cluster)
        left = ledger.left_behind().items()
        self.left = {key: live for key, reference in left if (live := cluster.find(reference, key))}
        self.list_namespace = cache(self._list_namespace)

    def entries(self, names: Collection[str]) -> list[Json]:
        origins = {key: self.ledger.orphans[key].origin for key in self.left}
        chosen = [key for key in origins if not names or origins[key].removeprefix(ORIGIN_PREFIX) in names]
        spared = self.spared(chosen)
        return [
            {
                "uid": key,
                "name": str(Reference.to(live := self.left[key])),
                "origin": origins[key],
                "size": "Helm's record" if live.get("type") == archive.TYPE else self.index.format_size(live),
                "spared": spared.get(key, ""),
            }
            for key in sorted(chosen, key=self._deletion_order)
        ]

    def delete(self, confirmed: Collection[str], lease: Lease) -> None:
        """Delete all of these uids, or none if one is in use by now."""
        chosen = [key for key in confirmed if key in self.left]
        for key, reason in self.spared(chosen).items():
            reference = Reference.to(self.left[key])
            raise ApiError(f"nothing was deleted, since {reference} must stay now: {reason}")
        for key in sorted(chosen, key=self._deletion_order):
            lease.renew()
            self.cluster.delete(self.left[key])

    def spared(self, chosen: Collection[str]) -> dict[str, str]:
        """Return why some of these uids must stay. An object that stays may need the next."""
        spared: dict[str, str] = {}
        while True:
            pruned = set(chosen) - spared.keys()
            reasons = {key: next(self._blockers(self.left[key], pruned), "") for key in pruned}
            if not any(reasons.values()):
                return spared
            spared |= {key: reason for key, reason in reasons.items() if reason}

    def _blockers(self, live: Json, pruned: set[str]) -> Iterator[str]:
        reference = Reference.to(live)
        claim = live["spec"].get("claimRef", {}) if reference.kind == VOLUME else {}
        if reference.kind in retention.PARENT_KINDS:
            is_crd = reference.kind == CRD
            held = self.index.instances(live) if is_crd else self.list_namespace(reference.name)
            yield from (f"it holds {Reference.to(item)}" for item in _survivors(held, pruned))
        elif namespace := reference.namespace or claim.get("namespace"):
            for item in _survivors(self.list_namespace(namespace), pruned):
                if retention.uses(item, reference) or uid(item) == claim.get("uid"):
                    yield f"{Reference.to(item)} uses it"
        for dependent in self.index.dependents.get(uid(live), ()):
            reasons = self._blockers(dependent, pruned | {uid(dependent)})
            yield from (f"it owns {Reference.to(dependent)}, and {reason}" for reason in reasons)

    def _list_namespace(self, namespace: str) -> list[Json]:
        groups = self.cluster.api.request("GET", "/apis")["groups"]
        items = []
        for version in ("v1", *(group["preferredVersion"]["groupVersion"] for group in groups)):
            for resource in self.cluster.discover(version):
                if resource["namespaced"] and {"list", "delete"} <= set(resource["verbs"]):
                    items += self.cluster.list_all(version, resource["kind"], resource["name"], namespace)
        return items

    def _deletion_order(self, key: str) -> tuple[int, str]:
        reference = Reference.to(self.left[key])
        return _DELETED_LAST.index(reference.kind) if reference.kind in _DELETED_LAST else -1, str(reference)


def _survivors(items: list[Json], pruned: set[str]) -> list[Json]:
    """Return the objects that would outlast the pruning. Kubernetes deletes an object with its last owner."""
    gone = pruned | {uid(item) for item in items if _is_disposable(item)}
    owners = {uid(item): _owners(item) for item in items if _owners(item)}
    while collected := {key for key in owners.keys() - gone if owners[key] <= gone}:
        gone |= collected
    return [item for item in items if uid(item) not in gone]


def _owners(item: Json) -> set[str]:
    return {owner["uid"] for owner in item["metadata"].get("ownerReferences", ())}


def _is_disposable(item: Json) -> bool:
    is_automatic = item["kind"] in _DISPOSABLE_KINDS or (item["kind"], name_of(item)) in _IN_EVERY_NAMESPACE
    return is_automatic or "deletionTimestamp" in item["metadata"]
