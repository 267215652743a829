"""Checks that no two programs on a node want one port, and that no NodePort can take one."""

import re
from itertools import combinations

from kubegen.cluster import ports, program_settings
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.ports import EVERYWHERE, Socket
from kubegen.cluster.program_settings import ProgramSettings
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.node import NodeSettings
from kubegen.support import tables

_VITAL = ("ssh", "api", "etcd-client", "etcd-peer", "kubelet")


def check(inventory: Inventory) -> None:
    programs = program_settings.of_cluster(inventory)
    kinds = {_kind(node.settings): node for node in reversed(inventory.nodes)}
    taken: dict[int, str] = {}
    for node in kinds.values():
        sockets = _sockets(inventory, programs, node)
        _clashes(inventory, sockets)
        if node.settings.runs_kubelet:
            taken |= {socket.port: socket.name for socket in sockets if socket.name in _VITAL}
    _node_ports(programs["kube-apiserver"], taken)


def _kind(settings: NodeSettings) -> object:
    """Return a key that is the same for nodes with the same sockets."""
    return settings.role, settings.etcd, id(settings.kubelet), settings.ssh.port, bool(settings.machine)


def _sockets(inventory: Inventory, programs: dict[str, ProgramSettings], node: ListedNode) -> list[Socket]:
    spec, settings = inventory.spec, node.settings
    names = ["api"] if settings.is_control_plane else []
    names += ["etcd-client", "etcd-peer"] if settings.runs_etcd else []
    names += ["kube-router"] if settings.runs_kubelet and spec.runs_kube_router else []
    sockets = [Socket(name, EVERYWHERE, tables.port(name), ()) for name in names]
    if settings.runs_kubelet:
        _, port = Distribution.of(spec).local_api([])
        sockets.append(Socket("api-balancer", "127.0.0.1", port, ()))
    # `ssh.port` may be a router's, which leads to another on the node.
    own_port = settings.machine or not settings.ssh.host
    at = node.origin(inventory.source, "ssh", "port")
    sockets.append(Socket("ssh", EVERYWHERE, (own_port and settings.ssh.port) or 22, at))
    return sockets + ports.sockets(inventory, programs, node)


def _clashes(inventory: Inventory, sockets: list[Socket]) -> None:
    for first, second in combinations(sockets, 2):
        overlap = first.address == second.address or first.is_everywhere or second.is_everywhere
        if first.port == second.port and overlap and first.name != second.name:
            message = f"{first.name} and {second.name} would both listen on port {first.port}"
            inventory.source.error(second.at or first.at, message, "Choose another port.")


def _node_ports(api: ProgramSettings, taken: dict[int, str]) -> None:
    """Warn, and do not refuse, since the cluster works until a Service gets such a port."""
    flag = "--service-node-port-range"
    if not (match := re.fullmatch(r"([0-9]{1,5})-([0-9]{1,5})", api.get(flag) or "")):
        return
    first, last = map(int, match.groups())
    if held := [f"{port} ({what})" for port, what in sorted(taken.items()) if first <= port <= last]:
        message = f"a Service could take a port that the nodes use: {', '.join(held)}"
        remedy = f"Begin the range above {max(taken)}. For ports 80 and 443, use `addons.traefik`."
        api.warn(flag, message, remedy)
