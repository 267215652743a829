"""Which entries of modules/ports.toml a node opens, for firewalls outside the host."""

import tomllib
from dataclasses import dataclass

from kubegen.cluster.model import Cluster, Node
from kubegen.support import resources

_TABLE = tomllib.loads((resources.MODULES / "ports.toml").read_text())


@dataclass(frozen=True)
class Opening:
    name: str
    protocol: str
    ports: tuple[int, int] | None
    sources: tuple[str, ...]


def opened(cluster: Cluster, node: Node) -> list[Opening]:
    spec, cni = cluster.spec, cluster.spec.cni
    wanted = {
        ("api",): node.is_control_plane,
        ("etcd-client", "etcd-peer"): node.runs_etcd,
        ("kubelet",): node.runs_kubelet,
        ("vrrp",): node.is_control_plane and spec.api_server.vip,
        ("vxlan",): node.runs_kubelet and cni in ("cilium", "flannel"),
        ("cilium-health", "hubble"): node.runs_kubelet and cni == "cilium",
        ("k3s-registry",): spec.k3s.settings.get("embedded-registry"),
        ("tailscale",): spec.tailscale,
        ("http", "https"): node.runs_kubelet and spec.addons.traefik.enable,
    }
    return [_opening(name) for names, applies in wanted.items() if applies for name in names]


def _opening(name: str) -> Opening:
    entry = _TABLE[name]
    port = entry.get("port")
    return Opening(name, entry["protocol"], (port, port) if port else None, tuple(entry["from"]))
