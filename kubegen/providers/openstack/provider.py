from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_interface

from kubegen.cluster.model import Cluster, Network, Node
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath, Source
from kubegen.inventory.types.addresses import IP, Interface, by_family
from kubegen.providers.base import Provider
from kubegen.providers.openstack import resources
from kubegen.providers.openstack.keys import OpenStack, router_address, service_addresses
from kubegen.providers.tofu import Expression, File, label

_SMALLEST_SUBNET = 32
_USUAL_RESOLVERS = 5  # This is Neutron's default for max_dns_nameservers.


@dataclass(frozen=True)
class OpenStackProvider(Provider):
    keys: OpenStack

    system_disk = "/dev/vda"
    is_virtual = True
    has_data_volume = True
    has_serial_console = True
    has_own_network = True

    def check(self, inventory: Inventory, network: Network) -> None:
        if _subnets(inventory.source, self.keys, network):
            for node in inventory.nodes:
                _instance(inventory, self.keys, node)
            for vip in inventory.spec.api_server.vip:
                _free(inventory.source, self.keys, ("apiServer", "vip"), vip)

    def resources(self, cluster: Cluster) -> File:
        return resources.file(cluster, self.keys)

    def interfaces(self, node: Node) -> list[Interface]:
        lengths = {subnet.version: subnet.prefixlen for subnet in self.keys.subnet}
        return [ip_interface((address.ip.packed, lengths[address.version])) for address in node.interfaces]

    def gateways(self, node: Node) -> Iterable[IP]:
        return map(router_address, self.keys.subnet)

    def nameservers(self) -> tuple[IP, ...]:
        return self.keys.dns_servers

    def uplink_mac_address(self, cluster: Cluster, node: Node) -> None:
        """Return None, since an instance has one link, whose address changes when its port is made anew."""

    def public_address(self, cluster: Cluster, node: Node | None) -> Expression | None:
        if node is None:
            return resources.floating_address("vip") if resources.vip_is_public(cluster) else None
        return resources.floating_address(label(node)) if node.settings.is_public else None


def _subnets(source: Source, cloud: OpenStack, network: Network) -> bool:
    at = ("provider", "openstack", "subnet")
    for subnet in cloud.subnet:
        if subnet.num_addresses < _SMALLEST_SUBNET:
            source.error(at, f"{subnet} is too small", f"Give it at least {_SMALLEST_SUBNET} addresses.")
            return False
        for other in (*network.pods, *network.services):
            if other.version == subnet.version and subnet.overlaps(other):
                message = f"{subnet} overlaps the cluster's own range {other}"
                source.error(at, message, "Change it, or `network.pods` and `network.services`.")
        if len(cloud.dns_servers_of(subnet.version)) > _USUAL_RESOLVERS:
            message = f"most clouds take at most {_USUAL_RESOLVERS} resolvers for a subnet"
            source.warn(("provider", "openstack", "dnsServers"), message, "Give fewer.")
    for server in cloud.dns_servers:
        if not cloud.subnet_of(server.version):
            message = f"there is no IPv{server.version} subnet from which to reach {server}"
            source.error(("provider", "openstack", "dnsServers"), message, "Remove it.")
    return True


def _instance(inventory: Inventory, cloud: OpenStack, node: ListedNode) -> None:
    source, settings = inventory.source, node.settings
    at = node.origin(source, "address")
    for interface in node.addresses:
        subnet, link = cloud.subnet_of(interface.version), interface.network
        if _free(source, cloud, at, interface.ip) and link.num_addresses > 1 and link != subnet:
            message = f"{interface} has another prefix length than the subnet {subnet}"
            source.error(at, message, "Leave it out.")
    if settings.gateway:
        message = "on OpenStack the gateway is the router that kubegen makes"
        inventory.error(node, "gateway", message, "Remove it.")
    if settings.is_public and 4 not in by_family(node.addresses):
        message = f"{node.name} has no IPv4 address for a floating IP to lead to"
        inventory.error(node, "machine.public", message, "Remove it: IPv6 is routed as it is.")


def _free(source: Source, cloud: OpenStack, at: KeyPath, address: IP) -> bool:
    """Report an address that no port can have, and return whether it is in the subnet."""
    subnet = cloud.subnet_of(address.version)
    if subnet is None or address not in subnet:
        message = f"{address} is outside the subnet {', '.join(map(str, cloud.subnet))}"
        source.error(at, message, "Choose an address inside it, or change `provider.openstack.subnet`.")
        return False
    first, last = router_address(subnet) + 1, service_addresses(subnet)[0] - 1
    if not int(first) <= int(address) <= int(last):
        source.error(at, f"{address} is kept for OpenStack's own use", f"Choose one from {first} to {last}.")
    return True
