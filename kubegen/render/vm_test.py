"""Tells the flake's VM test which nodes to boot, and which names their certificates need."""

from collections.abc import Iterable

from kubegen.cluster import Cluster, Node
from kubegen.inventory.types.addresses import IP
from kubegen.inventory.types.freeform import Json
from kubegen.pki import catalogue
from kubegen.render import nix


def values(cluster: Cluster) -> Json:
    plain = [node for node in cluster.nodes if node.role == "worker" and not node.runs_etcd]
    first_of_pool = {node.pool: node.name for node in reversed(plain)}
    skipped = {node.name for node in plain} - set(first_of_pool.values())
    api = catalogue.api_names(cluster)
    return {
        "catalogue": nix.Path(f"../modules/{cluster.distribution.catalogue}.toml"),
        "names": {"api": _format_names(api), "loopback": _format_names(catalogue.LOOPBACK)},
        "nodes": {node.name: _node(cluster, node) for node in cluster.nodes if node.name not in skipped},
    }


def _node(cluster: Cluster, node: Node) -> Json:
    # kube-proxy runs there even where Cilium replaces it.
    parts = cluster.parts(node).union(["kube-proxy"] if node.runs_kubelet else [])
    return {"parts": sorted(parts), "names": _format_names(catalogue.own_names(node))}


def _format_names(names: Iterable[str | IP]) -> list[str]:
    """Format subject names as OpenSSL reads them."""
    return sorted({f"{'DNS' if isinstance(name, str) else 'IP'}:{name}" for name in names})
