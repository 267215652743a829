"""Tells which objects hold data. Removing a line deletes none of those."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from kubegen_node.agent.api import Json
from kubegen_node.agent.objects import Cluster, Reference, annotations, texts, uid

CLAIM = "PersistentVolumeClaim"
CRD = "CustomResourceDefinition"
# These hold other objects, which may be anybody's.
CONTAINERS = ("Namespace", CRD)
KINDS = (
    *CONTAINERS,
    CLAIM,
    "PersistentVolume",
    "VolumeSnapshot",
    "VolumeSnapshotContent",
    "ObjectBucketClaim",
)

_POLICY = "helm.sh/resource-policy"
_GUARDED = "kubegen.io/guarded"
# Helm leaves such an object in place when a chart drops it.
GUARD = {"metadata": {"annotations": {_POLICY: "keep", _GUARDED: "true"}}}


def is_guarded(present: Json) -> bool:
    return annotations(present).get(_POLICY) == "keep"


def is_password(item: Json) -> bool:
    return item["kind"] == "Secret" and item.get("type", "Opaque") in ("Opaque", "kubernetes.io/basic-auth")


def makes_claim(item: Json, claim: Reference) -> bool:
    """Whether `item` is the StatefulSet from which this claim has its name."""
    owner = Reference.to(item)
    if (owner.kind, claim.kind, owner.namespace or "default") != ("StatefulSet", CLAIM, claim.namespace):
        return False
    templates = (item.get("spec") or {}).get("volumeClaimTemplates") or ()
    starts = (f"{Reference.to(template).name}-{owner.name}-" for template in templates)
    return any(re.fullmatch(f"{re.escape(start)}[0-9]+", claim.name) for start in starts)


def needs(item: Json, other: Reference) -> bool:
    """Whether this object mounts, reads or is bound to that claim, Secret or volume."""
    if other.kind == "PersistentVolume":
        return item["kind"] == CLAIM and (item.get("spec") or {}).get("volumeName") == other.name
    if other.kind not in (CLAIM, "Secret") or (Reference.to(item).namespace or "default") != other.namespace:
        return False
    return makes_claim(item, other) or other.name in _names(item.get("spec"), other.kind)


def _names(value: object, kind: str, field: str = "") -> Iterator[str]:
    """Yields the strings at or below a field such as `claimName` or `secretKeyRef`."""
    if any(
        word in field.lower()
        for word in (("secret",) if kind == "Secret" else ("claimname", "existingclaim"))
    ):
        yield from texts(value)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _names(inner, kind, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _names(inner, kind)


class Data:
    """It lists the cluster's claims once, when it first needs them."""

    def __init__(self, cluster: Cluster):
        self.cluster = cluster

    def is_in(self, present: Json) -> bool:
        if present["kind"] in KINDS or (is_guarded(present) and _GUARDED not in annotations(present)):
            return True
        namespace = present["metadata"].get("namespace")
        if is_password(present) and any(claim["metadata"]["namespace"] == namespace for claim in self.claims):
            return True  # nothing tells which of them opens the data
        return uid(present) in self.owned

    def claims_of(self, present: Json) -> list[Json]:
        """Returns the claims that this StatefulSet has made. One that a person has made for it is theirs."""
        claims = self.claims if present["kind"] == "StatefulSet" else ()
        return [
            claim for claim in claims if makes_claim(present, Reference.to(claim)) and _is_automatic(claim)
        ]

    @cached_property
    def claims(self) -> list[Json]:
        return self.cluster.every("v1", CLAIM, "persistentvolumeclaims")

    @cached_property
    def owned(self) -> dict[str, list[Json]]:
        """For the uid of each owner, the data that Kubernetes would delete with it."""
        crds = self.cluster.api.list_metadata("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
        holders = [
            *self.claims,
            *self.cluster.every("v1", "PersistentVolume", "persistentvolumes"),
            *self.cluster.every("v1", "Namespace", "namespaces"),
            *(crd | {"apiVersion": "apiextensions.k8s.io/v1", "kind": CRD} for crd in crds),
        ]
        found, fetched = defaultdict(list), dict[str, Json | None]()
        for holder in holders:
            for owner in self._ancestors(holder, fetched):
                found[owner].append(holder)
        return dict(found)

    def _ancestors(self, item: Json, fetched: dict[str, Json | None]) -> set[str]:
        """The search ends at a Pod, whose own claim is an ephemeral volume."""
        found, queue = set[str](), [item]
        while queue:
            metadata = queue.pop()["metadata"]
            for owner in metadata.get("ownerReferences", ()):
                if (key := owner["uid"]) in found or owner["kind"] == "Pod":
                    continue
                found.add(key)
                if key not in fetched:
                    where = owner["apiVersion"], owner["kind"], metadata.get("namespace", ""), owner["name"]
                    fetched[key] = self.cluster.get(Reference(*where))
                queue += filter(None, [fetched[key]])
        return found

    def size(self, present: Json) -> str:
        """Returns a few words on how much it holds."""
        spec, status = present.get("spec") or {}, present.get("status") or {}
        if present["kind"] == CRD:
            return f"{len(self.instances(present))} objects"
        if present["kind"] in (CLAIM, "PersistentVolume"):
            return str(
                (status.get("capacity") or spec.get("capacity") or spec["resources"]["requests"])["storage"]
            )
        owned = (f"{Reference.to(item)} ({self.size(item)})" for item in self.owned.get(uid(present), ()))
        return ", ".join(f"with {text.removesuffix(' ()')}" for text in owned)

    def instances(self, crd: Json) -> list[Json]:
        spec = (
            crd["spec"] if "spec" in crd else self.cluster.api.request("GET", self.cluster.place(crd))["spec"]
        )
        version = max(spec["versions"], key=lambda found: (found["served"], found["storage"]))["name"]
        return self.cluster.every(
            f"{spec['group']}/{version}", spec["names"]["kind"], spec["names"]["plural"]
        )


def _is_automatic(claim: Json) -> bool:
    """Whether the controller manager has created it. k3s has that under its own name."""
    return any(
        entry["manager"] in ("kube-controller-manager", "k3s")
        and "f:accessModes" in entry.get("fieldsV1", {}).get("f:spec", {})
        for entry in claim["metadata"].get("managedFields", ())
    )
