"""Tell which objects hold data. Removing a line deletes none of those."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from kubegen_node.agent import objects
from kubegen_node.agent.api import Json
from kubegen_node.agent.objects import CLAIM, CRD, VOLUME, Cluster, Reference, annotations, spec_of, uid

# Objects of these kinds hold other objects, which may be anybody's.
PARENT_KINDS = {"Namespace", CRD}
_DATA_KINDS = (*PARENT_KINDS, CLAIM, VOLUME, "VolumeSnapshot", "VolumeSnapshotContent", "ObjectBucketClaim")
# A field whose name contains such a word refers to an object of that kind, as `secretKeyRef` does.
_REFERRING_FIELDS = {"Secret": ("secret",), CLAIM: ("claimname", "existingclaim")}

_POLICY = "helm.sh/resource-policy"
_GUARDED = "kubegen.io/guarded"
# After this patch, Helm leaves an object in place when a chart drops it.
GUARD = {"metadata": {"annotations": {_POLICY: "keep", _GUARDED: "true"}}}


def is_guarded(live: Json) -> bool:
    return annotations(live).get(_POLICY) == "keep"


def is_password(item: Json) -> bool:
    return item["kind"] == "Secret" and item.get("type", "Opaque") in ("Opaque", "kubernetes.io/basic-auth")


def generates_claim(item: Json, claim: Reference) -> bool:
    owner = Reference.to(item)
    if (owner.kind, claim.kind, owner.namespace or "default") != ("StatefulSet", CLAIM, claim.namespace):
        return False
    templates = spec_of(item).get("volumeClaimTemplates") or ()
    prefixes = (f"{Reference.to(template).name}-{owner.name}-" for template in templates)
    return any(re.fullmatch(f"{re.escape(prefix)}[0-9]+", claim.name) for prefix in prefixes)


def uses(item: Json, other: Reference) -> bool:
    """Tell whether this object mounts, reads or is bound to that claim, Secret or volume."""
    if other.kind == VOLUME:
        return item["kind"] == CLAIM and spec_of(item).get("volumeName") == other.name
    if other.kind not in _REFERRING_FIELDS or (Reference.to(item).namespace or "default") != other.namespace:
        return False
    return generates_claim(item, other) or other.name in _referenced_names(item.get("spec"), other.kind)


def _referenced_names(value: object, kind: str, field: str = "") -> Iterator[str]:
    if any(word in field.lower() for word in _REFERRING_FIELDS[kind]):
        yield from objects.strings(value)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _referenced_names(inner, kind, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _referenced_names(inner, kind)


class DataIndex:
    """The index lists the cluster's claims and their owners once, when it first needs them."""

    def __init__(self, cluster: Cluster):
        self.cluster = cluster

    def holds_data(self, live: Json) -> bool:
        if live["kind"] in _DATA_KINDS or (is_guarded(live) and _GUARDED not in annotations(live)):
            return True
        namespace = live["metadata"].get("namespace")
        if is_password(live) and any(claim["metadata"]["namespace"] == namespace for claim in self.claims):
            return True  # Nothing tells which of a namespace's Secrets opens the data.
        return uid(live) in self.dependents

    def claims_of(self, live: Json) -> Iterator[Json]:
        """Yield the claims that this StatefulSet has made. One that a person has made for it is theirs."""
        for claim in self.claims if live["kind"] == "StatefulSet" else ():
            if generates_claim(live, Reference.to(claim)) and _is_made_by_controller(claim):
                yield claim

    @cached_property
    def claims(self) -> list[Json]:
        return self.cluster.list_all("v1", CLAIM, "persistentvolumeclaims")

    @cached_property
    def dependents(self) -> dict[str, list[Json]]:
        """Map the uid of each owner to the data that Kubernetes would delete with it."""
        crds = self.cluster.api.list_metadata(objects.CRD_PATH)
        holders = [
            *self.claims,
            *self.cluster.list_all("v1", VOLUME, "persistentvolumes"),
            *self.cluster.list_all("v1", "Namespace", "namespaces"),
            *(crd | {"apiVersion": objects.CRD_VERSION, "kind": CRD} for crd in crds),
        ]
        dependents, fetched = defaultdict(list), dict[str, Json | None]()
        for holder in holders:
            for owner in self._ancestors(holder, fetched):
                dependents[owner].append(holder)
        return dict(dependents)

    def _ancestors(self, item: Json, fetched: dict[str, Json | None]) -> set[str]:
        """Return the uids of all its owners. The search ends at a Pod, whose claim is an ephemeral volume."""
        ancestors, queue = set[str](), [item]
        while queue:
            metadata = queue.pop()["metadata"]
            for owner in metadata.get("ownerReferences", ()):
                if (key := owner["uid"]) in ancestors or owner["kind"] == "Pod":
                    continue
                ancestors.add(key)
                if key not in fetched:
                    fields = owner["apiVersion"], owner["kind"], metadata.get("namespace", ""), owner["name"]
                    fetched[key] = self.cluster.get(Reference(*fields))
                queue += filter(None, [fetched[key]])
        return ancestors

    def format_size(self, live: Json) -> str:
        if live["kind"] == CRD:
            return f"{len(self.instances(live))} objects"
        if live["kind"] in (CLAIM, VOLUME):
            spec, status = spec_of(live), live.get("status") or {}
            capacity = status.get("capacity") or spec.get("capacity") or spec["resources"]["requests"]
            return str(capacity["storage"])
        sizes = ((Reference.to(item), self.format_size(item)) for item in self.dependents.get(uid(live), ()))
        return ", ".join(f"with {item} ({size})" if size else f"with {item}" for item, size in sizes)

    def instances(self, crd: Json) -> list[Json]:
        if "spec" not in crd:  # `dependents` has only its metadata.
            crd = self.cluster.api.request("GET", self.cluster.require_path(crd))
        group, names = crd["spec"]["group"], crd["spec"]["names"]
        version = max(crd["spec"]["versions"], key=lambda version: (version["served"], version["storage"]))
        return self.cluster.list_all(f"{group}/{version['name']}", names["kind"], names["plural"])


def _is_made_by_controller(claim: Json) -> bool:
    """Tell whether the controller manager has created the claim. k3s runs that under its own name."""
    return any(
        entry["manager"] in ("kube-controller-manager", "k3s")
        and "f:accessModes" in entry.get("fieldsV1", {}).get("f:spec", {})
        for entry in claim["metadata"].get("managedFields", ())
    )
