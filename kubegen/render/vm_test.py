"""What the flake's VM test needs to know: which nodes to boot, and the certificates that they expect."""

from kubegen.cluster import Cluster, Node
from kubegen.cluster.values import pruned
from kubegen.inventory.types.freeform import Json
from kubegen.pki import catalogue, tokens
from kubegen.pki.catalogue import Leaf


def values(cluster: Cluster) -> Json:
    workers = {node.pool: node for node in reversed(cluster.nodes) if node.role == "worker"}
    booted = [node for node in cluster.nodes if node.role != "worker" or workers[node.pool] is node]
    bootstrap = cluster.spec.keys.kubelets == "bootstrap"
    return {
        "cas": catalogue.cas(cluster.spec),
        "tokens": [node.name for node in booted if bootstrap and node.runs_kubelet],
        "nodes": {node.name: _keys(cluster, node) for node in booted},
    }


def _keys(cluster: Cluster, node: Node) -> Json:
    copies = dict(catalogue.shared_files(cluster, node))
    if cluster.spec.keys.kubelets == "bootstrap" and node.is_control_plane:
        copies[tokens.CONTROL_PLANE_FILE] = tokens.FILE
    leaves = list(catalogue.leaves(cluster, node))
    if node.runs_kubelet and not cluster.spec.is_k3s:
        leaves.append(catalogue.KUBE_PROXY)  # it runs there even where Cilium replaces it
    return {"copies": copies, "leaves": {leaf.path: _leaf(leaf) for leaf in leaves}}


def _leaf(leaf: Leaf) -> Json:
    """In OpenSSL's spelling."""
    names = sorted(f"{'DNS' if isinstance(name, str) else 'IP'}:{name}" for name in leaf.names)
    return pruned(
        {
            "ca": leaf.ca,
            "subject": "".join(f"/O={group}" for group in leaf.groups) + f"/CN={leaf.common_name}",
            "usages": [f"{usage}Auth" for usage in leaf.usages],
            "names": names,
        }
    )
