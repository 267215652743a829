"""Finds objects in the cluster, and applies them."""

import base64
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

from kubegen_node.agent.api import Api, ApiError, Json

_CREATED = "kubegen.io/created"
_FIRST = ("Namespace", "CustomResourceDefinition")
_CLEARER = "kubegen-defaults"
_SECONDS_BETWEEN_DISCOVERIES = 0.1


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
        return self.api_version.rpartition("/")[0], self.kind, self.namespace, self.name

    @property
    def identities(self) -> set[tuple[str, ...]]:
        """What a manifest may mean by it: the API server ignores the namespace of a kind that has none."""
        return {
            self._replace(namespace=namespace).identity for namespace in ("", self.namespace or "default")
        }

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


def identities(references: Iterable[Reference]) -> set[tuple[str, ...]]:
    return {identity for reference in references for identity in reference.identities}


def in_order(groups: Mapping[str, list[Json] | None]) -> list[tuple[str, Json]]:
    queue = [(name, item) for name, items in groups.items() for item in items or ()]
    return sorted(
        queue, key=lambda pair: (not pair[0].startswith("kubegen-"), pair[1].get("kind") not in _FIRST)
    )


def uid(present: Json) -> str:
    return str(present["metadata"]["uid"])


def annotations(item: Json) -> Json:
    return item["metadata"].get("annotations") or {}


def is_ours(present: Json) -> bool:
    return _CREATED in annotations(present)


def should_last(item: Json) -> bool:
    """Kubernetes itself deletes a Job that asks for it, and a token that has expired."""
    if item.get("kind") == "Job":
        return "ttlSecondsAfterFinished" not in (item.get("spec") or {})
    if item.get("type") == "bootstrap.kubernetes.io/token":
        encoded = (item.get("data") or {}).get("expiration", "")
        end = (item.get("stringData") or {}).get("expiration") or base64.b64decode(encoded).decode()
        return not end or str(end) > time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return True


def texts(value: object) -> Iterator[str]:
    """Yields every string in it. An object refers to another by one of them."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts(inner)


def prepared(item: Json, present: Json | None, loose: Collection[str] = ()) -> Json:
    """Returns what to send: with the note that kubegen has created it, unless somebody else has.

    `loose` has the uids of the objects that kubegen has created in other ways.
    """
    if item.get("kind") == "Secret" and _is_text(item.get("stringData")):
        # The server does not remember which keys came from `stringData`, and so would never remove one.
        data = {name: base64.b64encode(text.encode()).decode() for name, text in item["stringData"].items()}
        item = {key: value for key, value in item.items() if key != "stringData"}
        item["data"] = (item.get("data") or {}) | data
    if present and not (is_ours(present) or uid(present) in loose):
        return item
    return item | {"metadata": item["metadata"] | {"annotations": annotations(item) | {_CREATED: "true"}}}


def without_old_defaults(item: Json, error: ApiError) -> Json | None:
    """Returns the patch that ends this error, if it is about a default that the manifest has ruled out.

    A Deployment that turns to the strategy `Recreate` still has the server's `rollingUpdate`, for example.
    """
    for cause in error.causes:
        match cause.get("field", "").split("."):
            case ["spec", parent, "rollingUpdate"]:
                if "rollingUpdate" not in (wanted := item["spec"].get(parent) or {}):
                    return {"spec": {parent: wanted | {"rollingUpdate": None}}}
    return None


def _is_text(values: Any) -> bool:
    return isinstance(values, dict) and all(isinstance(value, str) for value in values.values())


class Cluster:
    def __init__(self, api: Api):
        self.api = api
        self.kinds: dict[tuple[str, str], Json] = {}
        self.ask_at: dict[str, float] = {}

    @cached_property
    def version(self) -> str:
        return str(self.api.request("GET", "/version")["gitVersion"])

    def resources(self, version: str) -> list[Json]:
        found = (self.api.get(_base(version)) or {}).get("resources", ())
        return [resource for resource in found if "/" not in resource["name"]]

    def path(self, reference: Reference) -> str | None:
        """None if the cluster does not know the kind."""
        version = reference.api_version
        if (version, reference.kind) not in self.kinds and time.monotonic() >= self.ask_at.get(version, 0):
            self.kinds |= {(version, resource["kind"]): resource for resource in self.resources(version)}
            self.ask_at[version] = time.monotonic() + _SECONDS_BETWEEN_DISCOVERIES
        if not reference.name or (resource := self.kinds.get((version, reference.kind))) is None:
            return None
        scope = f"/namespaces/{quote(reference.namespace or 'default')}" if resource["namespaced"] else ""
        return f"{_base(version)}{scope}/{resource['name']}/{quote(reference.name, safe=':')}"

    def place(self, item: Json) -> str:
        if (path := self.path(reference := Reference.to(item))) is None:
            raise ApiError(f"it has no name, or the cluster has no such kind in {reference.api_version}")
        return path

    def get(self, reference: Reference) -> Json | None:
        return self.api.get(path) if (path := self.path(reference)) else None

    def find(self, reference: Reference, key: str) -> Json | None:
        """Returns the object only if it still has this uid."""
        return present if (present := self.get(reference)) and uid(present) == key else None

    def every(self, version: str, kind: str, plural: str, namespace: str = "") -> list[Json]:
        scope = f"/namespaces/{namespace}" if namespace else ""
        items = self.api.items(f"{_base(version)}{scope}/{plural}")
        return [item | {"apiVersion": version, "kind": kind} for item in items]

    def has(self, item: Json) -> bool:
        """Also true when its part of the API does not answer."""
        try:
            path = self.path(Reference.to(item))
            return path is not None and self.api.exists(path)
        except ApiError:
            return True

    def apply(self, item: Json, loose: Collection[str] = ()) -> None:
        present = self.api.get(path := self.place(item))
        wanted = prepared(item, present, loose)
        try:
            applied = self.api.apply(path, wanted)
        except ApiError as error:
            if not (present and (patch := without_old_defaults(item, error))):
                raise
            self.api.patch(path, patch, _CLEARER)
            applied = self.api.apply(path, wanted)
        # The patch must not go on owning a field, or the manifest could never take that away.
        managers = applied["metadata"].get("managedFields", [])
        if (others := [entry for entry in managers if entry["manager"] != _CLEARER]) != managers:
            self.api.patch(path, {"metadata": {"managedFields": others}})

    def apply_for_helm(self, item: Json) -> None:
        """Under Helm's name, so that its next upgrade meets no conflict."""
        self.api.apply(self.place(item), item, "helm", "Ignore")

    def delete(self, present: Json) -> None:
        self.api.delete(self.place(present), uid(present))


def _base(version: str) -> str:
    return f"/{'apis' if '/' in version else 'api'}/{quote(version)}"
