"""Turn pools into nodes, and each node's three levels of settings into one."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from ipaddress import ip_interface
from itertools import islice

from kubegen.inventory.reader import limits
from kubegen.inventory.reader.source import KeyPath, Source, suggest
from kubegen.inventory.sections.node import ADDING_LISTS, MAX_NODES, NodeEntry, NodeSettings, Pool
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types import addresses
from kubegen.inventory.types.addresses import Interface
from kubegen.inventory.types.freeform import value_at
from kubegen.inventory.types.section import Section, merge
from kubegen.inventory.types.values import Invalid, dns_label

_TOO_MANY_NODES = (f"more than {MAX_NODES:,} nodes", "Kubernetes supports no more. Split the cluster.")
Levels = Mapping[KeyPath, NodeSettings]
"""This holds what is written under `defaults`, a pool and a node, in that order."""


@dataclass(frozen=True)
class ListedNode:
    name: str
    addresses: tuple[Interface, ...]
    pool: str | None
    flake_attr: str
    settings: NodeSettings

    def origin(self, source: Source, *path: str) -> KeyPath:
        """Return where the file gives this node the setting at `path`, or else where it gives the node."""
        levels = levels_of(self.name, self.pool)
        candidates = [(*level, *path) for level in levels]
        if path == ("address",):
            candidates.append((*levels[1], "firstAddress"))
        return next(filter(source.has, [*candidates, *levels]), ("nodes",))


def levels_of(name: str, pool: str | None) -> list[tuple[str, ...]]:
    """Return the keys under which a node's settings may be written, the most specific first."""
    return [("nodes", name), ("pools", pool or ""), ("defaults",)]


def listed_nodes(spec: Spec, source: Source) -> tuple[ListedNode, ...]:
    """Return every usable node, sorted by name."""
    if sum(pool.count or 0 for pool in spec.pools.values()) > MAX_NODES:
        source.abort(("pools",), *_TOO_MANY_NODES)
    counted = {
        name: (pool_name, interfaces)
        for pool_name, pool in spec.pools.items()
        for name, interfaces in _counted(pool_name, pool, source)
    }
    names = sorted({*counted, *spec.nodes})
    if len(names) > MAX_NODES:
        source.abort(("nodes",), *_TOO_MANY_NODES)
    pools = (counted[name][0] if name in counted else spec.nodes[name].pool for name in names)
    _check_output(source, Counter(pools))

    defaults = merge(NodeSettings.model_construct(), spec.defaults)
    inherited: dict[str | None, NodeSettings] = {None: defaults}
    inherited.update((name, merge(defaults, pool)) for name, pool in spec.pools.items())
    for name in spec.pools:
        _warn_of_dropped(_shared_levels(spec, name), source)
    no_entry = NodeEntry.model_construct()
    result = []
    for name in names:
        entry, here = spec.nodes.get(name, no_entry), ("nodes", name)
        pool, interfaces = counted.get(name, (entry.pool, ()))
        if entry.pool not in (None, pool):
            message = f"{name} is made by the count of the pool {pool}, so it cannot be in {entry.pool}"
            source.error((*here, "pool"), message, "Remove `pool`, or rename the node.")
        if pool not in inherited:
            if not source.lost("pools", pool or ""):
                message = f"there is no pool {pool!r}"
                source.error((*here, "pool"), message, suggest(pool or "", islice(spec.pools, 50)))
            source.drop((*here, "pool"))
            pool = None
        if entry is not no_entry:
            _warn_of_dropped({**_shared_levels(spec, pool), here: entry}, source)
        if interfaces := entry.address or interfaces:
            settings = merge(inherited[pool], entry)
            if settings.etcd and settings.role == "worker" and not entry.etcd:
                # On a shared level, this key concerns the control planes alone.
                settings = settings.model_copy(update={"etcd": None})
                if pool and spec.pools[pool].etcd:
                    remedy = "Write `etcd: true` on each worker that is to be a member."
                    message = "on a pool, this does not make its workers etcd members"
                    source.warn(("pools", pool, "etcd"), message, remedy)
            result.append(ListedNode(name, interfaces, pool, entry.flake_attr or name, settings))
            continue
        if not (source.lost(*here) or source.lost("pools", name.rpartition("-")[0])):
            source.error(here, "the node has no address", "Add `address:`, one for each family.")
        source.drop(here)
    return tuple(result)


def _shared_levels(spec: Spec, pool: str | None) -> Levels:
    return {("defaults",): spec.defaults, **({("pools", pool): spec.pools[pool]} if pool else {})}


def _counted(name: str, pool: Pool, source: Source) -> Iterator[tuple[str, tuple[Interface, ...]]]:
    here = ("pools", name)
    if pool.first_address and pool.count is None and not source.lost(*here):
        source.error((*here, "firstAddress"), "it makes no nodes without `count`", "Add `count`.")
    if pool.count and not pool.first_address:
        if not source.lost(*here):
            source.error((*here, "count"), "these nodes have no addresses", "Add `firstAddress`.")
        source.drop((*here, "count"))
        return
    try:
        for index in range(pool.count or 0):
            yield dns_label(f"{name}-{index}"), tuple(_offset(first, index) for first in pool.first_address)
    except Invalid as error:
        source.error((*here, "count"), str(error), error.remedy)
        source.drop((*here, "count"))


def _offset(first: Interface, index: int) -> Interface:
    network = first.network
    last = int(network.broadcast_address) - (first.version == 4 and network.num_addresses > 2)
    if network.num_addresses == 1:
        last = 2**first.max_prefixlen - 1
    if int(first.ip) + index > last:
        raise Invalid(f"only {index} addresses follow from {first}", "Lower `count`, or start earlier.")
    return ip_interface((addresses.reachable(first.ip + index).packed, network.prefixlen))


def _check_output(source: Source, pools: Counter[str | None]) -> None:
    """Refuse too large an output before any is made. Each node gets a copy of `defaults` and its pool."""
    costs: dict[KeyPath, int] = {("defaults",): limits.weight(source.root.get("defaults")) * pools.total()}
    for name in filter(None, pools):
        costs["pools", name] = limits.weight(value_at(source.root, ("pools", name))) * pools[name]
    if sum(costs.values()) > limits.MAX_OUTPUT_VALUES:
        source.abort(max(costs, key=costs.__getitem__), *limits.TOO_LARGE)


def _warn_of_dropped(levels: Levels, source: Source) -> None:
    """Warn where the last level's list drops inherited entries. Unless empty, it reads like an addition."""
    *earlier, here = levels
    meant = {name for settings in levels.values() for name in settings.replaces}
    for name in ADDING_LISTS:
        path = name.split(".")
        if name in meant or not (own := _written(levels[here], path)):
            continue
        if not (giving := [level for level in earlier if _written(levels[level], path) is not None]):
            continue
        level, kept = giving[-1], set(map(str, own))
        inherited = enumerate(map(str, _written(levels[level], path) or ()))
        lost = {index: entry for index, entry in inherited if entry not in kept}
        if name == "ssh.authorizedKeys":  # A key is long, and may be a private one by mistake.
            lost = {index: f"the key on line {source.line((*level, *path, index))}" for index in lost}
        if lost:
            where = f"`{'.'.join(map(str, level))}` (line {source.line((*level, *path))})"
            message = f"this list replaces the one under {where}, and so drops {', '.join(lost.values())}"
            if_meant = f"If you mean to drop it, add `replaces: [{name}]` under `{here[-1]}`."
            source.warn((*here, *path), message, f"Repeat here what you want to keep. {if_meant}")


def _written(section: Section, path: list[str]) -> tuple[object, ...] | None:
    """Return this level's list. It is empty if the level removes it, and None if the level says nothing."""
    key, *rest = path
    if key in section.removed:
        return ()
    if (field := section.field_names()[key]) not in section.model_fields_set:
        return None
    return _written(getattr(section, field), rest) if rest else tuple(getattr(section, field))
