"""Applies named groups of objects, and deletes those that kubegen created and no longer lists."""

from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

from api import Api, ApiError, Json
from record import HeldRecord

_NAMED_AT_MOST = 5
_CREATED = "kubegen.io/created"
_FIRST = ("Namespace", "CustomResourceDefinition")
# Deleting one of these would take other objects, or data, along.
_NEVER_DELETED = (*_FIRST, "PersistentVolume", "PersistentVolumeClaim")


class Reference(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def to(cls, item: Json) -> "Reference":
        metadata = item.get("metadata") or {}
        fields = (item.get("apiVersion"), item.get("kind"), metadata.get("namespace"), metadata.get("name"))
        return cls(*(str(field or "") for field in fields))

    @property
    def identity(self) -> tuple[str, ...]:
        """The same for every version of the object."""
        return self.api_version.rpartition("/")[0], self.kind, self.namespace or "default", self.name


def in_order(groups: Mapping[str, list[Json] | None]) -> list[tuple[str, Json]]:
    queue = [(name, item) for name, items in groups.items() for item in items or ()]
    return sorted(
        queue, key=lambda pair: (not pair[0].startswith("kubegen-"), pair[1].get("kind") not in _FIRST)
    )


def converge(api: Api, record: HeldRecord, groups: Mapping[str, list[Json] | None]) -> dict[str, str]:
    """Returns the problems of each group that has any. A group that is None keeps what it had."""
    before = {name: {Reference(*each) for each in kept} for name, kept in record.get("applied", {}).items()}
    wanted = {
        name: before.get(name, set()) if items is None else set(map(Reference.to, items))
        for name, items in groups.items()
    }
    # Noted first, so that an interrupted pass leaves nothing that a later one would not find.
    everything = {name: before.get(name, set()) | wanted.get(name, set()) for name in {*before, *wanted}}
    record.write(applied={name: sorted(references) for name, references in everything.items()})

    cluster, rejected = Cluster(api), set()
    problems: dict[str, list[str]] = {}
    for name, item in in_order(groups):
        record.keep()
        try:
            cluster.apply(item)
        except ApiError as error:
            reference = Reference.to(item)
            problems.setdefault(name, []).append(f"{reference.kind} {reference.name}: {error}")
            rejected |= {name} if error.is_rejection else set()

    listed = {reference.identity for references in wanted.values() for reference in references}
    for name, references in before.items():
        for reference in sorted(each for each in references if each.identity not in listed):
            record.keep()
            try:
                # What a faulty group had may be what its faulty object was meant to become.
                if name not in problems:
                    cluster.prune(reference)
                    continue
            except ApiError as error:
                problems[name] = [f"deleting {reference.kind} {reference.name}: {error}"]
            wanted.setdefault(name, set()).add(reference)
    record.write(
        applied={name: sorted(references) for name, references in wanted.items()}, rejected=sorted(rejected)
    )
    return {name: "; ".join(found[:_NAMED_AT_MOST]) for name, found in problems.items()}


def is_ours(present: Json) -> bool:
    return _CREATED in present["metadata"].get("annotations", {})


def marked(item: Json, present: Json | None) -> Json:
    """With the note that kubegen has created it, unless somebody else has."""
    if present and not is_ours(present):
        return item
    annotations = {**(item["metadata"].get("annotations") or {}), _CREATED: "true"}
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


class Cluster:
    def __init__(self, api: Api):
        self.api = api
        self.kinds: dict[tuple[str, str], Json] = {}
        self.applied: set[str] = set()

    def path(self, reference: Reference) -> str | None:
        """None if the cluster does not know the kind."""
        version = reference.api_version
        base = f"/{'apis' if '/' in version else 'api'}/{quote(version)}"
        if (version, reference.kind) not in self.kinds:
            resources = (self.api.get(base) or {}).get("resources", ())
            self.kinds |= {(version, each["kind"]): each for each in resources if "/" not in each["name"]}
        if (resource := self.kinds.get((version, reference.kind))) is None:
            return None
        scope = f"/namespaces/{quote(reference.namespace or 'default')}" if resource["namespaced"] else ""
        return f"{base}{scope}/{resource['name']}/{quote(reference.name, safe=':')}"

    def has(self, item: Json) -> bool:
        """Also true when its part of the API does not answer."""
        try:
            path = self.path(Reference.to(item))
            return path is not None and self.api.exists(path)
        except ApiError:
            return True

    def apply(self, item: Json) -> None:
        present = self.api.get(path := self._place(item))
        self.applied.add(self.api.apply(path, marked(item, present))["metadata"]["uid"])

    def apply_for_helm(self, item: Json) -> None:
        """Under Helm's name, so that its next upgrade meets no conflict."""
        self.api.apply(self._place(item), item, "helm", "Ignore")

    def _place(self, item: Json) -> str:
        reference = Reference.to(item)
        if not reference.name or (path := self.path(reference)) is None:
            raise ApiError(f"it has no name, or the cluster has no such kind in {reference.api_version}")
        return path

    def deletable(self, reference: Reference) -> tuple[str, str] | None:
        """The path and the uid of an object that is there, and is kubegen's to delete."""
        if reference.kind in _NEVER_DELETED or not reference.name or (path := self.path(reference)) is None:
            return None
        metadata = (self.api.get(path) or {}).get("metadata", {})
        ours = _CREATED in metadata.get("annotations", {}) and metadata["uid"] not in self.applied
        return (path, metadata["uid"]) if ours else None

    def prune(self, reference: Reference) -> None:
        if found := self.deletable(reference):
            path, uid = found
            print(f"Deleting {reference.kind} {reference.name}, which is no longer listed.")
            self.api.request(
                "DELETE", path, {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
            )
