"""Show the derived cluster to people and scripts, as data or as a Mermaid diagram."""

from collections.abc import Iterator

from kubegen.cluster import Cluster
from kubegen.inventory.types.freeform import Json


def data(cluster: Cluster) -> Json:
    network = cluster.network
    return {
        "name": cluster.name,
        "distribution": cluster.spec.distribution,
        "kubernetesVersion": str(cluster.version),
        "server": cluster.server,
        "network": {
            "cni": cluster.spec.cni,
            "pods": network.pods,
            "services": network.services,
            "dns": network.dns_address,
            "domain": network.domain,
        },
        "nodes": {
            node.name: {
                "role": node.role,
                "etcd": node.runs_etcd,
                "pool": node.pool,
                "system": node.settings.system,
                "addresses": node.addresses,
                "podRanges": node.pod_ranges,
                "labels": node.labels,
                "taints": [taint._asdict() for taint in node.taints],
                "keyDir": node.key_dir,
            }
            for node in cluster.nodes
        },
    }


def mermaid(cluster: Cluster) -> Iterator[str]:
    yield "flowchart LR"
    yield f'  api(["{cluster.server}"])'
    titles = {"worker": "workers", "control-plane": "control planes", "etcd": "etcd"}
    for index, (role, title) in enumerate(titles.items()):
        if nodes := [(number, node) for number, node in enumerate(cluster.nodes) if node.role == role]:
            yield f'  subgraph group{index}["{title}"]'
            for number, node in nodes:
                name = f"{node.name} + etcd" if node.is_control_plane and node.runs_etcd else node.name
                lines = [name, *map(str, node.addresses), *(f"pods {pods}" for pods in node.pod_ranges)]
                yield f'    node{number}["{"<br>".join(lines)}"]'
            yield "  end"
    yield "  api --> group1"
    roles = {node.role for node in cluster.nodes}
    if "worker" in roles:
        yield "  group0 --> group1"
    if "etcd" in roles:
        yield "  group1 --> group2"
