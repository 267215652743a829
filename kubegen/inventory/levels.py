"""Pools become nodes, and each node's three levels of settings become one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_interface
from itertools import islice

from kubegen.inventory import replacing
from kubegen.inventory.reader import limits
from kubegen.inventory.reader.source import KeyPath, Source, suggest
from kubegen.inventory.sections.node import MAX_NODES, NodeEntry, NodeSettings, Pool
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types import addresses
from kubegen.inventory.types.addresses import Interface
from kubegen.inventory.types.freeform import value_at
from kubegen.inventory.types.section import merge
from kubegen.inventory.types.values import Invalid, dns_label


@dataclass(frozen=True)
class ListedNode:
    """This is one machine, as the inventory describes it."""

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
        _refuse_size(source, ("pools",))
    counted = {
        name: (pool_name, interfaces)
        for pool_name, pool in spec.pools.items()
        for name, interfaces in _counted(pool_name, pool, source)
    }
    names = sorted({*counted, *spec.nodes})
    if len(names) > MAX_NODES:
        _refuse_size(source, ("nodes",))
    pools = (counted[name][0] if name in counted else spec.nodes[name].pool for name in names)
    _check_output(source, Counter(pools))

    defaults = merge(NodeSettings.model_construct(), spec.defaults)
    inherited: dict[str | None, NodeSettings] = {None: defaults}
    inherited.update((name, merge(defaults, pool)) for name, pool in spec.pools.items())
    for name in spec.pools:
        replacing.check(_shared_levels(spec, name), source)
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
            replacing.check({**_shared_levels(spec, pool), here: entry}, source)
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


def _shared_levels(spec: Spec, pool: str | None) -> replacing.Levels:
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


def _refuse_size(source: Source, path: KeyPath) -> None:
    source.error(path, f"more than {MAX_NODES:,} nodes", "Kubernetes supports no more. Split the cluster.")
    source.finish()


def _check_output(source: Source, pools: Counter[str | None]) -> None:
    """Refuse too large an output before any is made. Each node gets a copy of `defaults` and its pool."""
    costs: dict[KeyPath, int] = {("defaults",): limits.weight(source.root.get("defaults")) * pools.total()}
    for name in filter(None, pools):
        costs["pools", name] = limits.weight(value_at(source.root, ("pools", name))) * pools[name]
    if sum(costs.values()) > limits.MAX_OUTPUT_VALUES:
        refuse_output(source, max(costs, key=costs.__getitem__))


def refuse_output(source: Source, at: KeyPath) -> None:
    message = f"written out for every node, this makes more than {limits.MAX_OUTPUT_VALUES:,} values"
    source.error(at, message, "Put what is large into a Nix file, and name that under `modules`.")
    source.finish()
