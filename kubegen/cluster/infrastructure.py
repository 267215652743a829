"""Define what a cluster needs to know of its provider. The providers are in `kubegen.providers`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Self

from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.addresses import IP, Interface
from kubegen.inventory.types.sizes import DiskFilter

if TYPE_CHECKING:
    from kubegen.cluster.model import Cluster, Network, Node


class Infrastructure:
    """The defaults describe bare metal."""

    system_disk: ClassVar[str | DiskFilter] = DiskFilter()
    """NixOS goes here unless the inventory says. An empty filter needs a machine with a single disk."""
    is_virtual: ClassVar[bool] = False
    has_data_volume: ClassVar[bool] = False
    has_serial_console: ClassVar[bool] = False
    has_guest_agent: ClassVar[bool] = False
    has_own_network: ClassVar[bool] = False
    """It sets the gateway, and only public nodes can be reached from outside, at addresses that it gives."""

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return spec.plugin(cls)

    @property
    def needs_sync(self) -> bool:
        """Return whether its output has facts for the lock: `volumeId` and `publicAddresses` by node."""
        return self.has_data_volume or self.has_own_network

    def check(self, inventory: Inventory, network: Network) -> None:
        """Report what it cannot make to `inventory.source`."""

    def interfaces(self, node: Node) -> list[Interface]:
        return list(node.interfaces)

    def gateways(self, node: Node) -> Iterable[IP]:
        return node.settings.gateway

    def nameservers(self) -> tuple[IP, ...]:
        return ()

    def mac_address(self, cluster: Cluster, node: Node) -> str | None:
        """Return the MAC address that it gives this node, if that is known beforehand."""
        return None

    def uplink_mac_address(self, cluster: Cluster, node: Node) -> str | None:
        """Return the MAC address by which NixOS finds the node's link. With None, it takes the only one."""
        return self.mac_address(cluster, node) or (node.machine.uplink.mac if node.machine.uplink else None)
