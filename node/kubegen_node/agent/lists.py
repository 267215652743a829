"""Mends the lists that Helm's patch gets wrong: it tells two ports apart by their numbers alone."""

from collections.abc import Iterator
from typing import Any

from kubegen_node.agent.api import Json
from kubegen_node.agent.objects import Cluster, Reference
from kubegen_node.agent.releases import Release

# For each such list: the fields by which Helm knows an entry, the field that it overlooks, and its default.
_KEYS = {
    "ports": (("containerPort", "port"), "protocol", "TCP"),
    "topologySpreadConstraints": (("topologyKey",), "whenUnsatisfiable", None),
}
_KINDS = ("Service", "Deployment", "StatefulSet", "DaemonSet", "CronJob")


def prepare(cluster: Cluster, release: Release, coming: list[Json]) -> None:
    """Makes the changes to twins itself, and hides them from Helm, which would delete both for one."""
    wanted = {Reference.to(item).identity: item for item in coming if item["kind"] in _KINDS}

    def change(old: Json) -> bool:
        reference = Reference.to(old)
        new = wanted.get(reference._replace(namespace=reference.namespace or release.namespace).identity)
        pairs = _lists(new.get("spec"), old.get("spec")) if new else ()
        twins = [pair for pair in pairs if _has_twins(pair[0], pair[2]) and pair[1] != pair[2]]
        for _, entries, before, _ in twins:
            before[:] = entries
        if new and twins:
            mend(cluster, new)
        return bool(twins)

    release.amend(change)


def mend(cluster: Cluster, item: Json) -> None:
    if item["kind"] in _KINDS and (present := cluster.get(Reference.to(item))):
        patch: Any = [
            {"op": "add", "path": pointer, "value": entries}
            for name, entries, there, pointer in _lists(item.get("spec"), present["spec"])
            if _differs(name, entries, there)
        ]
        if patch:
            cluster.api.request("PATCH", f"{cluster.place(item)}?fieldManager=helm", patch, "json-patch+json")


def _lists(
    wanted: Any, other: Any, pointer: str = "/spec"
) -> Iterator[tuple[str, list[Json], list[Json], str]]:
    """Yields each such list's name, its entries in both objects, and its place in the second."""
    if isinstance(wanted, dict) and isinstance(other, dict):
        for name, inner in wanted.items():
            if name in _KEYS and isinstance(inner, list):
                yield name, inner, other.get(name) or [], f"{pointer}/{name}"
            else:
                yield from _lists(inner, other.get(name), f"{pointer}/{name}")
    elif isinstance(wanted, list) and isinstance(other, list) and pointer.lower().endswith("containers"):
        by_name = {container.get("name"): container for container in wanted}
        for index, container in enumerate(other):
            yield from _lists(by_name.get(container.get("name")), container, f"{pointer}/{index}")


def _keyed(name: str, entries: list[Json]) -> dict[tuple[object, object], Json]:
    known, overlooked, default = _KEYS[name]
    return {(tuple(map(entry.get, known)), entry.get(overlooked) or default): entry for entry in entries}


def _has_twins(name: str, entries: list[Json]) -> bool:
    return len({number for number, _ in _keyed(name, entries)}) < len(entries)


def _differs(name: str, entries: list[Json], there: list[Json]) -> bool:
    """An entry with a number of its own is not the chart's, and does not count."""
    wanted, present = _keyed(name, entries), _keyed(name, there)
    numbers = {number for number, _ in wanted}
    if wanted.keys() != {key for key in present if key[0] in numbers}:
        return True
    return _has_twins(name, entries) and any(present[key] | wanted[key] != present[key] for key in wanted)
