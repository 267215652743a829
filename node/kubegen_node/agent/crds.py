"""A chart with `crdsOnly` gets no release, since its CRDs may be too large for one."""

from collections.abc import Collection

from kubegen_node.agent import objects
from kubegen_node.agent.api import Json
from kubegen_node.agent.objects import CRD, CRD_PATH, CRD_VERSION, Reference
from kubegen_node.agent.record import LockedRecord, Record


def are_current(record: Record, chart: str, digest: str) -> bool:
    return record.get("crds", {}).get(chart, {}).get("digest") == digest and exist(record, chart)


def exist(record: Record, chart: str) -> bool:
    return all(record.api.exists(f"{CRD_PATH}/{crd.name}") for crd in references(record, chart))


def references(record: Record, chart: str) -> list[Reference]:
    names = record.get("crds", {}).get(chart, {}).get("names", ())
    return [Reference(CRD_VERSION, CRD, "", name) for name in names]


def apply(record: LockedRecord, chart: str, digest: str, items: list[Json], orphans: Collection[str]) -> None:
    """Apply the CRDs, except those that somebody else has installed, which may be of a later version."""
    by_name = {item["metadata"]["name"]: item for item in items}
    for name, item in by_name.items():
        record.lease.renew()
        live = record.api.get(path := f"{CRD_PATH}/{name}")
        if not live or objects.is_ours(live, orphans):
            record.api.apply(path, objects.prepare(item, live, orphans))
    record.write(crds=record.get("crds", {}) | {chart: {"digest": digest, "names": sorted(by_name)}})
