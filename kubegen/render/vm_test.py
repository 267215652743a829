"""What the flake's VM test needs beside the catalogue: which nodes to boot, and what they are called."""

from collections.abc import Iterable

from kubegen.cluster import Cluster, Node
from kubegen.inventory.types.addresses import IP
from kubegen.inventory.types.freeform import Json
from kubegen.pki import catalogue
from kubegen.render import nix


def values(cluster: Cluster) -> Json:
    workers = {
        node.pool: node for node in reversed(cluster.nodes) if node.role == "worker" and not node.runs_etcd
    }
    booted = [
        node
        for node in cluster.nodes
        if node.role != "worker" or node.runs_etcd or workers[node.pool] is node
    ]
    return {
        "catalogue": nix.Path(f"../modules/{cluster.distribution.catalogue}.toml"),
        "names": {"api": _spelt(catalogue.api_names(cluster)), "loopback": _spelt(catalogue.LOOPBACK)},
        "nodes": {node.name: _node(cluster, node) for node in booted},
    }


def _node(cluster: Cluster, node: Node) -> Json:
    # kube-proxy runs there even where Cilium replaces it.
    parts = cluster.parts(node).union(["kube-proxy"] if node.runs_kubelet else [])
    return {"parts": sorted(parts), "names": _spelt(catalogue.own_names(node))}


def _spelt(names: Iterable[str | IP]) -> list[str]:
    """As OpenSSL reads them."""
    return sorted({f"{'DNS' if isinstance(name, str) else 'IP'}:{name}" for name in names})
