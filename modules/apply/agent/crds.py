"""Charts of which only the CRDs are applied. They may be too large for a release, and must never go."""

from collections.abc import Iterable

import objects
from api import Api, Json
from record import HeldRecord, Record

_FOLDER = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def are_current(api: Api, record: Record, name: str, digest: str) -> bool:
    return record.get("crds", {}).get(name, {}).get("digest") == digest and are_there(api, record, name)


def are_there(api: Api, record: Record, name: str) -> bool:
    names = record.get("crds", {}).get(name, {}).get("names", ())
    return all(api.exists(f"{_FOLDER}/{each}") for each in names)


def apply(api: Api, record: HeldRecord, name: str, digest: str, items: Iterable[Json]) -> None:
    """One that somebody else has installed stays as it is, since it may be a later version."""
    found = {item["metadata"]["name"]: item for item in items if item["kind"] == "CustomResourceDefinition"}
    for crd, item in found.items():
        record.keep()
        present = api.get(path := f"{_FOLDER}/{crd}")
        if not present or objects.is_ours(present):
            api.apply(path, objects.marked(item, present))
    record.write(crds=record.get("crds", {}) | {name: {"digest": digest, "names": sorted(found)}})
