from dataclasses import dataclass

from kubegen.cluster.model import Cluster, Network, Node
from kubegen.inventory.loading import Inventory
from kubegen.providers.base import Provider
from kubegen.providers.proxmox import resources
from kubegen.providers.proxmox.keys import Proxmox, Vm
from kubegen.providers.tofu import File


@dataclass(frozen=True)
class ProxmoxProvider(Provider):
    keys: Proxmox

    system_disk = "/dev/sda"
    is_virtual = True
    has_guest_agent = True

    def check(self, inventory: Inventory, network: Network) -> None:
        source, proxmox = inventory.source, self.keys
        if bool(proxmox.iso) == bool(proxmox.template):
            message = "new VMs need exactly one source to boot from"
            source.error(("provider", "proxmox"), message, "Give `iso` or `template`.")
        for node in inventory.nodes:
            machine = node.settings.machine
            if node.settings.is_public and not proxmox.bridges.public:
                message = "there is no public bridge"
                inventory.error(node, "machine.public", message, "Set `provider.proxmox.bridges.public`.")
            if isinstance(machine, Vm) and machine.installer and proxmox.template:
                message = "a VM from a template has no installer ISO"
                inventory.error(node, "machine.installer", message, "Remove it, or use `iso`.")
            if node.settings.system != "x86_64-linux":
                inventory.error(node, "system", "Proxmox VE runs x86_64 only", "Remove it.")

    def resources(self, cluster: Cluster) -> File:
        return resources.file(cluster, self.keys)

    def mac_address(self, cluster: Cluster, node: Node) -> str:
        return resources.mac_address(cluster, node)
