"""What a node opens, for firewalls outside the host."""

from kubegen.cluster.model import Cluster, Node
from kubegen.support import tables
from kubegen.support.tables import Listener


def opened(cluster: Cluster, node: Node) -> list[Listener]:
    parts = cluster.parts(node)
    own = (name for name, entry in tables.PORTS.items() if not parts.isdisjoint(entry["for"]))
    return [*map(tables.listener, own), *of_presets(cluster, node)]


def of_presets(cluster: Cluster, node: Node) -> list[Listener]:
    return [each for preset in cluster.presets for each in preset.listeners] if node.runs_kubelet else []
