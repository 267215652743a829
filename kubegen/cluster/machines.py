"""Answer questions about the machines under the nodes."""

from kubegen.cluster.lock import UNKNOWN_MACHINE, Lock, LockedMachine
from kubegen.cluster.model import Cluster, Node
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.sections.host import MachineSettings
from kubegen.inventory.types.addresses import IP, by_family
from kubegen.inventory.types.sizes import DiskFilter
from kubegen.support.tables import DEFAULTS

SSH_PORT: int = DEFAULTS["ssh"]["port"]


def remembered(listed: ListedNode, lock: Lock | None) -> LockedMachine:
    locked = (lock.machines if lock else {}).get(listed.name, UNKNOWN_MACHINE)
    if (machine := listed.settings.machine) and not machine.public:
        # Its floating IP goes back to the pool, and may be a stranger's next.
        return locked.model_copy(update={"public_addresses": ()})
    return locked


def described(node: Node) -> MachineSettings:
    return node.settings.machine or MachineSettings()


def takes_turns(cluster: Cluster, node: Node) -> bool:
    """Return whether it is one of several members or control planes, which must not go down together."""
    several = len(cluster.etcd_members) > 1 or len(cluster.control_planes) > 1
    return several and (node.runs_etcd or node.is_control_plane)


def ssh_host(node: Node) -> str:
    return node.settings.ssh.host or str(next(iter(node.machine.public_addresses), node.address))


def ssh_user(node: Node) -> str:
    return str(node.settings.ssh.user or DEFAULTS["ssh"]["user"])


def ssh_jump(cluster: Cluster, node: Node) -> Node | None:
    """Return the public node through which a private one is reached."""
    direct = node.settings.is_public or node.machine.public_addresses or node.settings.ssh.host
    if direct or node.settings.ssh.local or not cluster.provider.has_own_network:
        return None
    return cluster.first_public


def ssh_ports(node: Node) -> list[int]:
    """Include the usual port: installers listen there, and a router may forward `ssh.port` to it."""
    return sorted({SSH_PORT, node.settings.ssh.port or SSH_PORT})


def authorized_keys(cluster: Cluster, node: Node) -> list[str]:
    behind = cluster.inventory.authorized_keys
    return list(dict.fromkeys(key for entry in node.settings.ssh.authorized_keys for key in behind[entry]))


def host_key_dir(node: Node) -> str:
    return f"{node.settings.persistence or ''}{DEFAULTS['ssh']['hostKeyDir']}"


def install_disk(cluster: Cluster, node: Node) -> str | DiskFilter:
    return described(node).install_disk or cluster.provider.system_disk


def gateways(cluster: Cluster, node: Node) -> list[IP]:
    families = by_family(node.interfaces)
    return [gateway for gateway in cluster.provider.gateways(node) if gateway.version in families]


def nameservers(cluster: Cluster, node: Node) -> tuple[IP, ...]:
    """Return the resolvers that the inventory gives, or none if it leaves them to be found."""
    return described(node).nameservers or cluster.provider.nameservers() or cluster.spec.network.upstream_dns


def is_synced(cluster: Cluster, node: Node, known: LockedMachine) -> bool:
    """Return whether `known` has all that the provider makes for this node."""
    provider = cluster.provider
    has_volume = bool(known.volume_id) or not provider.has_data_volume
    has_address = bool(known.public_addresses) == node.settings.is_public or not provider.has_own_network
    return has_volume and has_address
