"""Put the cluster together."""

from dataclasses import replace

from kubegen.cluster import charts, machines, needs, ranges
from kubegen.cluster.checks import addressing, changes, connections, features, hosts, programs, roles
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.lock import Lock
from kubegen.cluster.model import Cluster, Network, Node, Taint
from kubegen.cluster.ranges import Shares
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import version
from kubegen.inventory.types.addresses import by_family
from kubegen.support.tables import CONSTANTS
from kubegen_node.versions import Version

# The pinned nixpkgs has the first two versions.
KUBERNETES = Version(1, 36)
ETCD = Version(3, 6)
OLDEST_KUBERNETES = Version(1, 30)
OLDEST_ETCD = Version(3, 5)

CONTROL_PLANE = CONSTANTS["controlPlaneLabel"]


def derive(inventory: Inventory, lock: Lock | None = None, *, fresh: bool = False) -> Cluster:
    """Return the cluster, or raise with every problem. `fresh` says that the cluster has never run."""
    inventory = replace(inventory, source=inventory.source.fork())
    spec, source = inventory.spec, inventory.source
    running = None if fresh else lock
    kubernetes = spec.kubernetes_version or (version(lock.kubernetes_version) if lock else KUBERNETES)
    etcd = spec.etcd.version or (version(lock.etcd_version) if lock else ETCD)
    for at, wanted, oldest in (
        (("kubernetesVersion",), kubernetes, OLDEST_KUBERNETES),
        (("etcd", "version"), etcd, OLDEST_ETCD),
    ):
        if wanted < oldest or wanted.major != oldest.major:
            source.error(at, f"{wanted} is not supported", f"Use {oldest} or a later minor version.")

    network = ranges.network(inventory, running)
    addressing.check(inventory, network)
    roles.check(inventory, network)
    features.check(inventory, kubernetes)
    needs.check(inventory)
    programs.check(inventory, kubernetes, etcd)
    connections.check(inventory)
    hosts.check(inventory)
    hosts.check_provider(inventory, network)
    nodes, released = _nodes(inventory, network, lock)

    if lock:
        changes.check_identity(inventory, lock, has_keys=bool(running or lock.fingerprints))
    if running:
        changes.check_network(inventory, network, running)
        changes.check_version(source, ("kubernetesVersion",), kubernetes, running.kubernetes_version)
        changes.check_version(source, ("etcd", "version"), etcd, running.etcd_version)
        changes.check_members(inventory, nodes, running)
    releases = charts.releases(inventory, network, nodes)
    founder, warnings = Distribution.of(spec).founder(nodes, running), source.finish()
    cluster = Cluster(inventory, kubernetes, etcd, network, nodes, released, releases, founder, warnings)
    if not running:
        return cluster
    # At an address that another node has now, the old machine can no longer be reached.
    holders = {node.address: node.name for node in nodes} if running.removed else {}
    removed = {name: old for name, old in running.removed.items() if holders.get(old.address, name) == name}
    return replace(cluster, started=running.started, removed=removed)


def _nodes(inventory: Inventory, network: Network, lock: Lock | None) -> tuple[tuple[Node, ...], Shares]:
    """Return the nodes, and the pod ranges that removed nodes have released."""
    distribution = Distribution.of(inventory.spec)
    names = [listed.name for listed in inventory.kubelets]
    allocates = ranges.check(network, len(names), inventory.source) and not distribution.assigns_pod_ranges
    shares, released = ranges.allocate(network, names, lock) if allocates else ({}, {})
    has_workers = any(listed.settings.role == "worker" for listed in inventory.nodes)
    nodes = []
    for listed in inventory.nodes:
        settings, interfaces = listed.settings, by_family(listed.addresses)
        labels, taints = (settings.labels, settings.taints) if settings.runs_kubelet else ({}, {})
        if settings.is_control_plane:
            labels = {CONTROL_PLANE: distribution.control_plane_value, **labels}
            if settings.schedulable is False or (settings.schedulable is None and has_workers):
                taints = {CONTROL_PLANE: (("", "NoSchedule"),), **taints}
        listed_taints = (Taint(key, *effect) for key, effects in taints.items() for effect in effects or ())
        node = Node(
            name=listed.name,
            pool=listed.pool,
            flake_attr=listed.flake_attr,
            settings=settings,
            interfaces=listed.addresses,
            # A missing family has been reported; the stand-in only lets the other checks go on.
            addresses=tuple(interfaces.get(family, listed.addresses[0]).ip for family in network.families),
            pod_ranges=shares.get(listed.name, ()),
            machine=machines.remembered(listed, lock),
            runs_etcd=settings.runs_etcd,
            labels={key: value for key, value in sorted(labels.items()) if value is not None},
            taints=tuple(sorted(listed_taints)),
        )
        nodes.append(node)
    return tuple(nodes), released
