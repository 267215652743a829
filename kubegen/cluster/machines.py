"""The machines under the nodes."""

import hashlib
from ipaddress import ip_interface

from kubegen.cluster.checks import hardware, providers
from kubegen.cluster.lock import UNKNOWN_MACHINE, Lock, LockedMachine
from kubegen.cluster.model import Cluster, Network, Node
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.machine import MachineSettings
from kubegen.inventory.sections.providers import OpenStack, router_address
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.addresses import IP, Interface
from kubegen.inventory.types.sizes import DiskFilter

SSH_PORT = 22
_INSTALL_DISKS = {"openstack": "/dev/vda", "proxmox": "/dev/sda"}


def check(inventory: Inventory, network: Network) -> None:
    providers.check_dns(inventory)
    if inventory.source.lost("provider"):
        return
    providers.check(inventory, network)
    if (name := provider(inventory.spec)) or inventory.spec.provider is None:
        hardware.check(inventory, name)


def remembered(listed: ListedNode, lock: Lock | None) -> LockedMachine:
    locked = (lock.machines if lock else {}).get(listed.name, UNKNOWN_MACHINE)
    if (machine := listed.settings.machine) and not machine.public:
        # Its floating IP goes back to the pool, and may be a stranger's next.
        return locked.model_copy(update={"public_addresses": ()})
    return locked


def provider(spec: Spec) -> str | None:
    given = [name for name in _INSTALL_DISKS if getattr(spec.provider, name, None)]
    return given[0] if len(given) == 1 else None


def openstack(cluster: Cluster) -> OpenStack | None:
    return cluster.spec.provider.openstack if cluster.spec.provider else None


def described(node: Node) -> MachineSettings:
    return node.settings.machine or MachineSettings()


def is_public(node: Node) -> bool:
    return bool(node.settings.machine and node.settings.machine.public)


def ssh_host(node: Node) -> str:
    return node.settings.ssh.host or str(next(iter(node.machine.public_addresses), node.address))


def ssh_jump(cluster: Cluster, node: Node) -> Node | None:
    """The public node through which a private one is reached."""
    direct = is_public(node) or node.machine.public_addresses or node.settings.ssh.host
    if direct or node.settings.ssh.local or not openstack(cluster):
        return None
    return cluster.first_public


def ssh_ports(node: Node) -> list[int]:
    """Installers listen on the usual port, and `ssh.port` may be one that a router forwards to it."""
    return sorted({SSH_PORT, node.settings.ssh.port or SSH_PORT})


def authorized_keys(cluster: Cluster, node: Node) -> list[str]:
    behind = cluster.inventory.authorized_keys
    return list(dict.fromkeys(key for entry in node.settings.ssh.authorized_keys for key in behind[entry]))


def host_key_dir(node: Node) -> str:
    return f"{node.settings.persistence or ''}/etc/ssh"


def install_disk(cluster: Cluster, node: Node) -> str | DiskFilter:
    """What the inventory asks for. Bare metal that asks for nothing must have a single disk."""
    return described(node).install_disk or _INSTALL_DISKS.get(provider(cluster.spec) or "", DiskFilter())


def interfaces(cluster: Cluster, node: Node) -> list[Interface]:
    if not (cloud := openstack(cluster)):
        return list(node.interfaces)
    lengths = {subnet.version: subnet.prefixlen for subnet in cloud.subnet}
    return [ip_interface((each.ip.packed, lengths[each.version])) for each in node.interfaces]


def gateways(cluster: Cluster, node: Node) -> list[IP]:
    cloud = openstack(cluster)
    offered = map(router_address, cloud.subnet) if cloud else node.settings.gateway
    return [each for each in offered if any(own.version == each.version for own in node.interfaces)]


def nameservers(cluster: Cluster, node: Node) -> tuple[IP, ...]:
    """Those that the inventory gives; none if it leaves them to be found."""
    cloud = openstack(cluster)
    return described(node).nameservers or (cloud and cloud.dns_servers) or cluster.spec.network.upstream_dns


def mac_address(cluster: Cluster, node: Node) -> str:
    """For a Proxmox VM. The first byte marks it as locally administered."""
    return (b"\x02" + hashlib.sha256(f"{cluster.name}/{node.name}".encode()).digest()[:5]).hex(":")
