"""Checks that no two programs on a node want one port, and that no NodePort can take one."""

import re
from itertools import combinations

from kubegen.cluster import ports, told
from kubegen.cluster.checks import roles
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.ports import Socket
from kubegen.cluster.told import Told
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.support import tables

_VITAL = ("ssh", "api", "etcd-client", "etcd-peer", "kubelet")


def check(inventory: Inventory) -> None:
    programs = told.of_cluster(inventory)
    kinds = {
        (s.role, s.etcd, id(s.kubelet), s.ssh.port, bool(s.machine)): node
        for node in reversed(inventory.nodes)
        for s in [node.settings]
    }
    taken: dict[int, str] = {}
    for node in kinds.values():
        sockets = _sockets(inventory, programs, node)
        _clashes(inventory, sockets)
        if node.settings.role != "etcd":
            taken |= {each.port: each.name for each in sockets if each.name in _VITAL}
    _node_ports(inventory, programs["kube-apiserver"], taken)


def _sockets(inventory: Inventory, programs: dict[str, Told], node: ListedNode) -> list[Socket]:
    role, runs_etcd = node.settings.role, roles.runs_etcd(node)
    fixed = {"api": role == "control-plane", "etcd-client": runs_etcd, "etcd-peer": runs_etcd}
    found = [Socket(name, "", tables.port(name), ()) for name in filter(fixed.get, fixed)]
    if role != "etcd":
        _, port = Distribution.of(inventory.spec).local_api([])
        found.append(Socket("api-balancer", "127.0.0.1", port, ()))
    if role != "etcd" and inventory.spec.runs_kube_router:
        found.append(Socket("kube-router", "", tables.port("kube-router"), ()))
    # `ssh.port` may be a router's, which leads to another on the node.
    own_port = node.settings.machine or not node.settings.ssh.host
    at = node.origin(inventory.source, "ssh", "port")
    found.append(Socket("ssh", "", (own_port and node.settings.ssh.port) or 22, at))
    return found + ports.sockets(inventory, programs, node.name, node.pool, node.settings, runs_etcd)


def _clashes(inventory: Inventory, sockets: list[Socket]) -> None:
    for first, second in combinations(sockets, 2):
        overlap = first.address == second.address or first.is_everywhere or second.is_everywhere
        if first.port == second.port and overlap and first.name != second.name:
            message = f"{first.name} and {second.name} would both listen on port {first.port}"
            inventory.source.error(second.at or first.at, message, "Choose another port.")


def _node_ports(inventory: Inventory, api: Told, taken: dict[int, str]) -> None:
    """Only warns, since the cluster works until a Service gets such a port."""
    name, written = api.given("--service-node-port-range")
    if found := re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", written or ""):
        held = [
            f"{port} ({what})"
            for port, what in sorted(taken.items())
            if int(found[1]) <= port <= int(found[2])
        ]
        if held:
            message = f"a Service could take a port that the nodes use: {', '.join(held)}"
            remedy = f"Begin the range above {max(taken)}. For ports 80 and 443, use `addons.traefik`."
            inventory.source.warn(api.at(name), message, remedy)
