"""Work out where a node's programs listen and which ports it opens, for firewalls outside the host."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from kubegen.cluster import machines, program_settings
from kubegen.cluster.model import Cluster, Node
from kubegen.cluster.program_settings import ProgramSettings
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.types.freeform import Json
from kubegen.support import tables
from kubegen.support.tables import Listener

_ENDPOINT = r"(?:https?://)?(?:\[(.*)\]|([^:/]*)|(.*:.*:.*))(?::([0-9]{1,5}))?"
EVERYWHERE = "0.0.0.0"


class Socket(NamedTuple):
    name: str
    address: str
    port: int
    at: KeyPath
    """This key of the inventory moves it, if any does."""

    @property
    def is_everywhere(self) -> bool:
        return self.address in (EVERYWHERE, "::")

    @property
    def is_exposed(self) -> bool:
        return not (self.address.startswith("127.") or self.address in ("::1", "localhost"))


def sockets(
    inventory: Inventory, programs: Mapping[str, ProgramSettings], node: ListedNode | Node
) -> list[Socket]:
    """Return the node's sockets that a setting can move."""
    settings, result = node.settings, list[Socket]()
    programs = {**programs, "kubelet": program_settings.of_kubelet(inventory, node)}
    runs = {
        "etcd": settings.runs_etcd,
        "kube-controller-manager": settings.is_control_plane,
        "kube-scheduler": settings.is_control_plane,
        "kubelet": settings.runs_kubelet,
        "kube-proxy": settings.runs_kubelet and inventory.spec.kube_proxy.enable,
    }
    for name, entry in tables.PORTS.items():
        if "program" not in entry or not runs[entry["program"]]:
            continue
        if inventory.spec.metrics and "scrapedAt" in entry:
            result.append(Socket(name, EVERYWHERE, entry["scrapedAt"], ("metrics",)))
        else:
            result += _sockets_of(name, entry, programs[entry["program"]])
    return [socket for socket in result if socket.port]


def _sockets_of(name: str, entry: Json, program: ProgramSettings) -> list[Socket]:
    """Apply the rule in ports.toml. `socketsOf` in modules/programs/default.nix must do the same."""
    socket = Socket(name, entry["address"], entry["port"], ())
    for part, names in entry["movedBy"].items():
        key, value = program.given(*names)
        if value in (None, ""):
            continue
        text, at = str(value), program.at(key)
        if part == "address":
            socket = socket._replace(address=text, at=at)
        elif part == "endpoints":
            return [
                Socket(name, match[1] or match[2] or match[3] or EVERYWHERE, int(match[4] or socket.port), at)
                for match in filter(None, (re.fullmatch(_ENDPOINT, item) for item in text.split(",")))
            ]
        elif text.isdecimal() and (int(text) or not entry.get("ignoresZero")):
            socket = socket._replace(port=int(text), at=at)
    return [socket]


def opened(cluster: Cluster, node: Node) -> list[Listener]:
    parts, inventory = cluster.parts(node), cluster.inventory
    own = (name for name, entry in tables.PORTS.items() if not parts.isdisjoint(entry["for"]))
    fixed = [tables.listener(name) for name in own if "program" not in tables.PORTS[name]]
    programs = program_settings.of_cluster(inventory)
    exposed = (socket for socket in sockets(inventory, programs, node) if socket.is_exposed)
    moved = [replace(tables.listener(socket.name), ports=(socket.port, socket.port)) for socket in exposed]
    return [*fixed, *moved, *of_presets(cluster, node)]


def of_hosts(cluster: Cluster) -> dict[str, str]:
    """Return what uses each port on some node's address, by its number and protocol."""
    kubelets = (node for node in cluster.nodes if node.runs_kubelet)
    kinds = {(node.role, node.runs_etcd, id(node.settings.kubelet)): node for node in kubelets}
    listeners = (listener for node in kinds.values() for listener in opened(cluster, node))
    users = {f"{each.ports[0]}/{each.protocol.upper()}": each.name for each in listeners if each.ports}
    return users | {f"{port}/TCP": "ssh" for node in cluster.nodes for port in machines.ssh_ports(node)}


def of_presets(cluster: Cluster, node: Node) -> list[Listener]:
    presets = cluster.presets if node.runs_kubelet else ()
    return [listener for preset in presets for listener in preset.openings()]
