"""Find and apply objects. Throughout the agent, `live` is an object as the cluster has it."""

import base64
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote

from kubegen_node.agent.api import Api, ApiError, Json

Manifests = Mapping[str, list[Json]]

CLAIM, VOLUME, CRD = "PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition"
CRD_VERSION = "apiextensions.k8s.io/v1"
CRD_PATH = f"/apis/{CRD_VERSION}/customresourcedefinitions"
_CREATED = "kubegen.io/created"
_APPLIED_FIRST = ("Namespace", CRD)
_DEFAULTS_MANAGER = "kubegen-defaults"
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
        """Return a key that is the same for every version of the object."""
        return self.api_version.rpartition("/")[0], self.kind, self.namespace, self.name

    @property
    def identities(self) -> set[tuple[str, ...]]:
        """Return what a manifest may mean, as the server ignores the namespace of a kind that has none."""
        return {self._replace(namespace=scope).identity for scope in ("", self.namespace or "default")}

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


def identities(references: Iterable[Reference]) -> set[tuple[str, ...]]:
    return {identity for reference in references for identity in reference.identities}


def in_order(manifests: Manifests) -> list[tuple[str, Json]]:
    """Return each object with its manifest's name. kubegen's own go first, as do Namespaces and CRDs."""
    return sorted(
        ((name, item) for name, items in manifests.items() for item in items),
        key=lambda pair: (not pair[0].startswith("kubegen-"), pair[1].get("kind") not in _APPLIED_FIRST),
    )


def uid(live: Json) -> str:
    return str(live["metadata"]["uid"])


def name_of(live: Json) -> str:
    return str(live["metadata"]["name"])


def spec_of(item: Json) -> Json:
    return item.get("spec") or {}


def annotations(item: Json) -> Json:
    return item["metadata"].get("annotations") or {}


def conditions(live: Json) -> list[Json]:
    return list(live.get("status", {}).get("conditions", ()))


def has_condition(live: Json, name: str, status: str = "True") -> bool:
    return any((condition["type"], condition["status"]) == (name, status) for condition in conditions(live))


def with_metadata(item: Json, **fields: object) -> Json:
    return item | {"metadata": item["metadata"] | fields}


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def is_ours(live: Json, orphans: Collection[str] = ()) -> bool:
    """Tell whether kubegen has created the object. `orphans` has the uids of those that it made otherwise."""
    return _CREATED in annotations(live) or uid(live) in orphans


def strings(value: object) -> Iterator[str]:
    """Yield every string in the value. An object refers to another by one of them."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings(inner)


def prepare(item: Json, live: Json | None, orphans: Collection[str] = ()) -> Json:
    """Return what to send. It says that kubegen has created the object, unless somebody else has."""
    texts = item.get("stringData") if item.get("kind") == "Secret" else None
    if isinstance(texts, dict) and all(isinstance(text, str) for text in texts.values()):
        # The server does not remember which keys came from `stringData`, and so would never remove one.
        data = {name: base64.b64encode(text.encode()).decode() for name, text in texts.items()}
        item = {key: value for key, value in item.items() if key != "stringData"}
        item["data"] = (item.get("data") or {}) | data
    if live and not is_ours(live, orphans):
        return item
    return with_metadata(item, annotations=annotations(item) | {_CREATED: "true"})


def stale_defaults_patch(item: Json, error: ApiError) -> Json | None:
    """Return the patch that drops a default which is ruled out, as `Recreate` does with `rollingUpdate`."""
    for cause in error.causes:
        match cause.get("field", "").split("."):
            case ["spec", parent, "rollingUpdate"]:
                if "rollingUpdate" not in (wanted := item["spec"].get(parent) or {}):
                    return {"spec": {parent: wanted | {"rollingUpdate": None}}}
    return None


def _should_last(item: Json) -> bool:
    # Kubernetes itself deletes a Job that asks for it, and a token that has expired.
    if item.get("kind") == "Job":
        return "ttlSecondsAfterFinished" not in spec_of(item)
    if item.get("type") == "bootstrap.kubernetes.io/token":
        encoded = (item.get("data") or {}).get("expiration", "")
        end = (item.get("stringData") or {}).get("expiration") or base64.b64decode(encoded).decode()
        return not end or str(end) > timestamp()
    return True


class Cluster:
    def __init__(self, api: Api):
        self.api = api
        self.kinds: dict[tuple[str, str], Json] = {}
        self.retry_at: dict[str, float] = {}

    @cached_property
    def version(self) -> str:
        return str(self.api.request("GET", "/version")["gitVersion"])

    def discover(self, version: str) -> list[Json]:
        resources = (self.api.get(_base(version)) or {}).get("resources", ())
        return [resource for resource in resources if "/" not in resource["name"]]

    def path(self, reference: Reference) -> str | None:
        version = reference.api_version
        if (version, reference.kind) not in self.kinds and time.monotonic() >= self.retry_at.get(version, 0):
            self.kinds |= {(version, resource["kind"]): resource for resource in self.discover(version)}
            self.retry_at[version] = time.monotonic() + _SECONDS_BETWEEN_DISCOVERIES
        if not reference.name or (resource := self.kinds.get((version, reference.kind))) is None:
            return None
        scope = f"/namespaces/{quote(reference.namespace or 'default')}" if resource["namespaced"] else ""
        return f"{_base(version)}{scope}/{resource['name']}/{quote(reference.name, safe=':')}"

    def require_path(self, item: Json) -> str:
        if (path := self.path(reference := Reference.to(item))) is None:
            raise ApiError(f"it has no name, or the cluster has no such kind in {reference.api_version}")
        return path

    def get(self, reference: Reference) -> Json | None:
        return self.api.get(path) if (path := self.path(reference)) else None

    def find(self, reference: Reference, key: str) -> Json | None:
        """Return the object only if its uid is still `key`."""
        return live if (live := self.get(reference)) and uid(live) == key else None

    def list_all(self, version: str, kind: str, plural: str, namespace: str = "") -> list[Json]:
        scope = f"/namespaces/{namespace}" if namespace else ""
        items = self.api.items(f"{_base(version)}{scope}/{plural}")
        return [item | {"apiVersion": version, "kind": kind} for item in items]

    def is_missing(self, item: Json) -> bool:
        """Tell whether the object is known to be missing. It is not while its API does not answer."""
        try:
            return not ((path := self.path(Reference.to(item))) and self.api.exists(path))
        except ApiError:
            return False

    def should_recreate(self, item: Json) -> bool:
        return _should_last(item) and self.is_missing(item)

    def apply(self, item: Json, orphans: Collection[str] = ()) -> None:
        live = self.api.get(path := self.require_path(item))
        wanted = prepare(item, live, orphans)
        try:
            applied = self.api.apply(path, wanted)
        except ApiError as error:
            if not (live and (patch := stale_defaults_patch(item, error))):
                raise
            self.api.patch(path, patch, _DEFAULTS_MANAGER)
            applied = self.api.apply(path, wanted)
        # The patch must not go on owning a field, or the manifest could never take that away.
        managers = applied["metadata"].get("managedFields", [])
        if (others := [entry for entry in managers if entry["manager"] != _DEFAULTS_MANAGER]) != managers:
            self.api.patch(path, {"metadata": {"managedFields": others}})

    def apply_as_helm(self, item: Json) -> None:
        """Apply the object under Helm's name, so that the next upgrade meets no conflict."""
        self.api.apply(self.require_path(item), item, "helm", strict=False)

    def delete(self, live: Json) -> None:
        self.api.delete(self.require_path(live), uid(live))


def _base(version: str) -> str:
    return f"/{'apis' if '/' in version else 'api'}/{quote(version)}"
