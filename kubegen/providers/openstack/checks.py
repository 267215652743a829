"""Checks that the subnet can hold the nodes and the VIP."""

from kubegen.cluster.model import Network
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath, Source
from kubegen.inventory.types.addresses import IP, by_family
from kubegen.providers.openstack.keys import OpenStack, router_address, service_addresses

_SMALLEST_SUBNET = 32
_USUAL_RESOLVERS = 5  # This is Neutron's default for max_dns_nameservers.


def check(inventory: Inventory, cloud: OpenStack, network: Network) -> None:
    if _subnets(inventory.source, cloud, network):
        for node in inventory.nodes:
            _instance(inventory.source, cloud, node)
        for vip in inventory.spec.api_server.vip:
            _free(inventory.source, cloud, ("apiServer", "vip"), vip)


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


def _instance(source: Source, cloud: OpenStack, node: ListedNode) -> None:
    at, settings = node.origin(source, "address"), node.settings
    for interface in node.addresses:
        subnet, link = cloud.subnet_of(interface.version), interface.network
        if _free(source, cloud, at, interface.ip) and link.num_addresses > 1 and link != subnet:
            message = f"{interface} has another prefix length than the subnet {subnet}"
            source.error(at, message, "Leave it out.")
    if settings.gateway:
        message = "on OpenStack the gateway is the router that kubegen makes"
        source.error(node.origin(source, "gateway"), message, "Remove it.")
    if settings.is_public and 4 not in by_family(node.addresses):
        message = f"{node.name} has no IPv4 address for a floating IP to lead to"
        source.error(node.origin(source, "machine", "public"), message, "Remove it: IPv6 is routed as it is.")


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
