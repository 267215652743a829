"""Where a node's programs listen, and what it opens, for firewalls outside the host."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from kubegen.cluster import machines, told
from kubegen.cluster.model import Cluster, Node
from kubegen.cluster.told import Told
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.sections.node import NodeSettings
from kubegen.support import tables
from kubegen.support.tables import Listener

_ENDPOINT = re.compile(r"(?:https?://)?(?:\[(.*)\]|([^:/]*)|(.*:.*:.*))(?::([0-9]{1,5}))?")


class Socket(NamedTuple):
    name: str
    address: str
    port: int
    at: KeyPath
    """Where the inventory moves it, if it does."""

    @property
    def is_everywhere(self) -> bool:
        return self.address in ("", "0.0.0.0", "::")

    @property
    def is_exposed(self) -> bool:
        return not (self.address.startswith("127.") or self.address in ("::1", "localhost"))


def sockets(
    inventory: Inventory,
    programs: Mapping[str, Told],
    name: str,
    pool: str | None,
    settings: NodeSettings,
    runs_etcd: bool,
) -> list[Socket]:
    """Those of one node that a setting can move. `programs` are from `told.of_cluster`."""
    running = {"etcd": programs["etcd"]} if runs_etcd else {}
    if settings.role == "control-plane":
        running |= {each: programs[each] for each in ("kube-controller-manager", "kube-scheduler")}
    if settings.role != "etcd":
        running["kubelet"] = told.of_kubelet(inventory, name, pool, settings.kubelet)
        running |= {"kube-proxy": programs["kube-proxy"]} if inventory.spec.kube_proxy.enable else {}
    entries = ((each, entry) for each, entry in tables.PORTS.items() if entry.get("program") in running)
    found: list[Socket] = []
    for key, entry in entries:
        if inventory.spec.metrics and "scrapedAt" in entry:
            found.append(Socket(key, "", entry["scrapedAt"], ("metrics",)))
        else:
            found += _moved(key, entry, running[entry["program"]])
    return [each for each in found if each.port]


def _moved(name: str, entry: Mapping[str, Any], program: Told) -> Iterator[Socket]:
    usual = Socket(name, entry.get("address", ""), entry["port"], ())
    if "endpointsIn" in entry:
        key, endpoints = program.given(*entry["endpointsIn"])
        for found in map(_ENDPOINT.fullmatch, str(endpoints).split(",") if endpoints else ()):
            if found:
                address = found[1] or found[2] or found[3] or ""
                yield Socket(name, address, int(found[4] or usual.port), program.at(key))
        yield from () if endpoints else [usual]
        return
    key, address = program.given(*entry["addressIn"])
    if address:
        usual = usual._replace(address=str(address), at=program.at(key))
    key, port = program.given(*entry["portIn"])
    if str(port).isdecimal() and (int(port) or name != "kubelet"):
        usual = usual._replace(port=int(port), at=program.at(key))
    yield usual


def opened(cluster: Cluster, node: Node) -> list[Listener]:
    parts, inventory = cluster.parts(node), cluster.inventory
    own = (name for name, entry in tables.PORTS.items() if not parts.isdisjoint(entry["for"]))
    fixed = [tables.listener(name) for name in own if "program" not in tables.PORTS[name]]
    movable = sockets(
        inventory, told.of_cluster(inventory), node.name, node.pool, node.settings, node.runs_etcd
    )
    moved = [replace(tables.listener(x.name), ports=(x.port, x.port)) for x in movable if x.is_exposed]
    return [*fixed, *moved, *of_presets(cluster, node)]


def of_hosts(cluster: Cluster) -> dict[str, str]:
    """What uses each port on some node's address, by its number and protocol."""
    kinds = {(n.role, n.runs_etcd, id(n.settings.kubelet)): n for n in cluster.nodes if n.runs_kubelet}
    listeners = (each for node in kinds.values() for each in opened(cluster, node))
    found = {f"{each.ports[0]}/{each.protocol.upper()}": each.name for each in listeners if each.ports}
    return found | {f"{port}/TCP": "ssh" for node in cluster.nodes for port in machines.ssh_ports(node)}


def of_presets(cluster: Cluster, node: Node) -> list[Listener]:
    return [each for preset in cluster.presets for each in preset.openings()] if node.runs_kubelet else []
