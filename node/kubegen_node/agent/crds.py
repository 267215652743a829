"""Charts of which only the CRDs are applied. They may be too large for a release."""

from collections.abc import Collection, Iterable

from kubegen_node.agent import objects
from kubegen_node.agent.api import Api, Json
from kubegen_node.agent.objects import Reference
from kubegen_node.agent.record import HeldRecord, Record

_FOLDER = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def are_current(api: Api, record: Record, name: str, digest: str) -> bool:
    return record.get("crds", {}).get(name, {}).get("digest") == digest and are_there(api, record, name)


def are_there(api: Api, record: Record, name: str) -> bool:
    return all(api.exists(f"{_FOLDER}/{crd.name}") for crd in references(record, name))


def references(record: Record, name: str) -> list[Reference]:
    names = record.get("crds", {}).get(name, {}).get("names", ())
    return [Reference("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", crd) for crd in names]


def apply(
    api: Api, record: HeldRecord, name: str, digest: str, items: Iterable[Json], loose: Collection[str] = ()
) -> None:
    """One that somebody else has installed stays as it is, since it may be a later version."""
    found = {item["metadata"]["name"]: item for item in items}
    for crd, item in found.items():
        record.keep()
        present = api.get(path := f"{_FOLDER}/{crd}")
        if not present or objects.is_ours(present) or objects.uid(present) in loose:
            api.apply(path, objects.prepared(item, present, loose))
    record.write(crds=record.get("crds", {}) | {name: {"digest": digest, "names": sorted(found)}})
