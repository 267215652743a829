"""Helm's patch confuses list entries that share a merge key, as 443/TCP and 443/UDP do. This repairs them."""

from collections.abc import Iterator
from typing import Any

from kubegen_node.agent.api import Json
from kubegen_node.agent.objects import Cluster, Reference
from kubegen_node.agent.releases import Release

# Each such list has the fields of its merge key, the field that Helm overlooks, and that field's default.
_KEYS = {
    "ports": (("containerPort", "port"), "protocol", "TCP"),
    "topologySpreadConstraints": (("topologyKey",), "whenUnsatisfiable", None),
}
_KINDS = ("Service", "Deployment", "StatefulSet", "DaemonSet", "CronJob")


def prepare_upgrade(cluster: Cluster, release: Release, desired: list[Json]) -> None:
    """Change the lists with duplicate keys, and hide that from Helm, which would delete both for one."""
    by_identity = {Reference.to(item).identity: item for item in desired if item["kind"] in _KINDS}

    def edit(old: Json) -> bool:
        reference = Reference.to(old)
        reference = reference._replace(namespace=reference.namespace or release.namespace)
        if not (new := by_identity.get(reference.identity)):
            return False
        is_edited = False
        for name, entries, old_entries, _ in _lists(new.get("spec"), old.get("spec")):
            if _has_duplicates(name, old_entries) and entries != old_entries:
                old_entries[:], is_edited = entries, True
        if is_edited:
            repair(cluster, new)
        return is_edited

    release.edit_manifest(edit)


def repair(cluster: Cluster, item: Json) -> None:
    if item["kind"] in _KINDS and (live := cluster.get(Reference.to(item))):
        patch: Any = [
            {"op": "add", "path": pointer, "value": entries}
            for name, entries, live_entries, pointer in _lists(item.get("spec"), live["spec"])
            if _differs(name, entries, live_entries)
        ]
        if patch:
            path = f"{cluster.require_path(item)}?fieldManager=helm"
            cluster.api.request("PATCH", path, patch, "json-patch+json")


def _lists(new: Any, old: Any, pointer: str = "/spec") -> Iterator[tuple[str, list[Json], list[Json], str]]:
    """Yield each such list's name, its entries in both objects, and its JSON pointer in the old one."""
    if isinstance(new, dict) and isinstance(old, dict):
        for name, inner in new.items():
            if name in _KEYS and isinstance(inner, list):
                yield name, inner, old.get(name) or [], f"{pointer}/{name}"
            else:
                yield from _lists(inner, old.get(name), f"{pointer}/{name}")
    elif isinstance(new, list) and isinstance(old, list) and pointer.lower().endswith("containers"):
        by_name = {container.get("name"): container for container in new}
        for index, container in enumerate(old):
            yield from _lists(by_name.get(container.get("name")), container, f"{pointer}/{index}")


def _by_full_key(name: str, entries: list[Json]) -> dict[tuple[object, object], Json]:
    fields, overlooked, default = _KEYS[name]
    return {(tuple(map(entry.get, fields)), entry.get(overlooked) or default): entry for entry in entries}


def _has_duplicates(name: str, entries: list[Json]) -> bool:
    return len({merge_key for merge_key, _ in _by_full_key(name, entries)}) < len(entries)


def _differs(name: str, entries: list[Json], live_entries: list[Json]) -> bool:
    """Compare the lists. A live entry with a merge key of its own is not the chart's, and does not count."""
    wanted, live = _by_full_key(name, entries), _by_full_key(name, live_entries)
    merge_keys = {merge_key for merge_key, _ in wanted}
    if wanted.keys() != {key for key in live if key[0] in merge_keys}:
        return True
    return _has_duplicates(name, entries) and any(live[key] | wanted[key] != live[key] for key in wanted)
