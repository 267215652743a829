"""A machine that kubegen provisions or installs."""

from typing import Annotated

from kubegen.inventory.types.addresses import IP, Address, PerFamily, any_address, reachable
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.sizes import DiskGiB, InstallDisk, MemoryMiB, VolumeGiB
from kubegen.inventory.types.values import Bool, Many, matching, number, scalar


def _gateway(value: str) -> IP:
    """A router is often known by its link-local address alone."""
    ip = any_address(value)
    return ip if ip.is_link_local else reachable(ip)


_tag = matching(r"[a-z0-9_][a-z0-9_+.-]*", "a tag", "Use lower-case letters, digits, `_`, `+`, `.` and `-`.")

Gateways = Annotated[Many[Annotated[IP, scalar(_gateway)]], PerFamily]
ProviderName = Annotated[str, scalar(matching(r"[^\x00-\x1f]+", "a name", "Give one line of text."))]
VmId = Annotated[int, number(100, 999_999_999)]


class MachineSettings(Section):
    install_disk: InstallDisk | None = key(
        None, 'The disk that `install` erases: a path, or a filter such as `{ size: "< 60GB" }`.'
    )
    nameservers: Many[Address] = key((), "The host's resolvers.")
    public: Bool | None = key(None, "A floating IP, or the public bridge; and a place in the DNS records.")

    image: ProviderName | None = key(None, "OpenStack: the image that NixOS replaces; any with cloud-init.")
    flavor: ProviderName | None = key(None, "OpenStack: the flavor's name.")
    volume_size: VolumeGiB | None = key(None, "OpenStack: the data volume; `20GiB` unless given.")
    volume_type: ProviderName | None = key(None, "OpenStack: the data volume's type.")
    availability_zone: ProviderName | None = key(None, "OpenStack: the instance's zone.")

    host: ProviderName | None = key(None, "Proxmox: the host that runs the VM.")
    cores: Annotated[int, number(1, 1024)] | None = key(None, "Proxmox: 2 unless given.")
    memory: MemoryMiB | None = key(None, "Proxmox: `4GiB` unless given.")
    disk: DiskGiB | None = key(None, "Proxmox: `32GiB` unless given.")
    tags: Many[Annotated[str, scalar(_tag)]] = key(
        (), "Proxmox: tags beside the cluster's name and the role."
    )


# The keys that only one provider reads, and those among them that it cannot do without.
PROVIDER_KEYS = {
    "openstack": ("image", "flavor", "volumeSize", "volumeType", "availabilityZone"),
    "proxmox": ("host", "cores", "memory", "disk", "tags"),
}
REQUIRED_KEYS = {"openstack": ("image", "flavor"), "proxmox": ("host",)}
