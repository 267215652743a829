"""Merge the locks of two branches, without any I/O."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from kubegen.cluster.lock import Lock, State
from kubegen.errors import KubegenError
from kubegen.inventory.sections.spec import version
from kubegen.inventory.types.addresses import Range


class Clash(NamedTuple):
    """Each branch has given the same range to a node of its own."""

    range: Range
    ours: str
    theirs: str


def three_way(base: Mapping[str, Any], ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Apply the changes of both sides. Where both have changed one key, ours wins."""
    sides = {key: theirs if ours.get(key) == base.get(key) else ours for key in {**ours, **theirs}}
    return {key: side[key] for key, side in sides.items() if key in side}


def disputed(base: Mapping[str, Any], ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """Return the keys that both sides have changed, each in its own way."""
    keys = sorted({*ours, *theirs})
    return [key for key in keys if base.get(key) != ours.get(key) != theirs.get(key) != base.get(key)]


def join(base: Lock | None, ours: Lock, theirs: Lock) -> Lock:
    """Merge two locks. The result may have clashes, which `settled` must take out."""
    before, left, right = dict(base or {}), dict(ours), dict(theirs)
    for field in disputed(before, left, right):
        if field in ("id", "name", "distribution", "fingerprints", "network"):
            what = "keys" if field == "fingerprints" else field
            remedy = "Take the lock and the key store of the branch that was deployed, and render."
            raise KubegenError(f"both branches have changed the cluster's {what}", remedy)
    fields = three_way(before, left, right)
    for table in ("etcd_members", "pod_ranges", "released_pod_ranges", "machines", "removed"):
        fields[table] = three_way(before.get(table, {}), left[table], right[table])
    for field in {"kubernetes_version", "etcd_version"}.intersection(disputed(before, left, right)):
        fields[field] = max(left[field], right[field], key=version)
    taken = {pod_range for ranges in fields["pod_ranges"].values() for pod_range in ranges}
    for name, ranges in list(fields["released_pod_ranges"].items()):
        if name in fields["pod_ranges"] or not taken.isdisjoint(ranges):
            del fields["released_pod_ranges"][name]
        taken.update(ranges)
    # No state has this digest, so the next render goes beyond both serials.
    fields["state"] = State(serial=max(ours.state.serial, theirs.state.serial), digest="")
    return ours.model_copy(update=fields)


def clashes(joined: Lock) -> list[Clash]:
    owners: dict[Range, str] = {}
    firsts = ((ranges[0], name) for name, ranges in joined.pod_ranges.items())
    return [
        Clash(own, owner, name) for own, name in firsts if (owner := owners.setdefault(own, name)) != name
    ]


def settled(joined: Lock, moving: Collection[str]) -> Lock:
    """Drop the pod ranges of these nodes, so that the next render gives them new ones."""
    kept = {name: ranges for name, ranges in joined.pod_ranges.items() if name not in moving}
    return joined.model_copy(update={"pod_ranges": kept})
