from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_interface

from kubegen.cluster.model import Cluster, Network, Node
from kubegen.inventory.loading import Inventory
from kubegen.inventory.types.addresses import IP, Interface
from kubegen.providers.base import Provider
from kubegen.providers.openstack import checks, resources
from kubegen.providers.openstack.keys import OpenStack, router_address
from kubegen.providers.tofu import Expression, File, label


@dataclass(frozen=True)
class OpenStackProvider(Provider):
    keys: OpenStack

    system_disk = "/dev/vda"
    is_virtual = True
    has_data_volume = True
    has_serial_console = True
    has_own_network = True

    def check(self, inventory: Inventory, network: Network) -> None:
        checks.check(inventory, self.keys, network)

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
