"""Find a node's disks and its link among those of a machine, or refuse to guess."""

from collections.abc import Collection

from kubegen.cluster import Cluster, Node, machines
from kubegen.cluster.lock import Uplink
from kubegen.errors import KubegenError
from kubegen.inventory.types.sizes import DiskFilter
from kubegen.nodes.install.probe import Disk, Hardware

_SERIAL_LENGTH = 20  # virtio cuts a volume's id to this length.
_WRONG_MACHINE = "Check that this is the right machine, and that `tofu apply` and `kubegen sync` have run."


def data_disk(node: Node, hardware: Hardware) -> Disk | None:
    if (volume := node.machine.volume_id) is None:
        return None
    for disk in hardware.disks:
        if any(volume[:_SERIAL_LENGTH] in name for name in (disk.serial, *disk.names)):
            return disk
    raise KubegenError(f"{node.name}'s volume {volume} is not on this machine", _WRONG_MACHINE)


def system_disk(
    cluster: Cluster, node: Node, hardware: Hardware, data: Disk | None, taken: Collection[Disk] = ()
) -> Disk:
    """Choose the disk for the system. The user's own disko configuration has another use for the `taken`."""
    wanted, disks = machines.install_disk(cluster, node), [disk for disk in hardware.disks if disk != data]
    if isinstance(wanted, DiskFilter):
        disks = [disk for disk in disks if disk not in taken]
        matches = [disk for disk in disks if wanted.admits(disk.size)]
        finding = f"{len(matches) or 'no'} disks" + (f" of size {wanted}" if wanted.bounds else "")
    else:
        matches = [disk for disk in disks if wanted in disk.names]
        finding = f"its data volume at {wanted}" if data and wanted in data.names else f"no disk {wanted}"
    if len(matches) == 1:
        return matches[0]
    choices = "".join(f"\n    {disk}: {disk.stable_name}" for disk in disks)
    remedy = f"Set `machine.installDisk` to choose exactly one of:{choices}" if disks else "Give it a disk."
    raise refusal(cluster, node, ("machine", "installDisk"), f"{node.name} has {finding}", remedy)


def uplink(cluster: Cluster, node: Node, hardware: Hardware) -> Uplink:
    links = hardware.links
    if mac := cluster.provider.mac_address(cluster, node):
        if not (candidates := [link for link in links if link.mac == mac]):
            raise KubegenError(f"this machine lacks {node.name}'s MAC address {mac}", _WRONG_MACHINE)
    else:
        candidates = (
            [link for link in links if any(interface.ip in link.addresses for interface in node.interfaces)]
            or [link for link in links if link.name == node.settings.interface]
            or [link for link in links if link.has_default_route]
            or [link for link in links if link.mac]
        )
    if machines.described(node).network and (len(candidates) != 1 or candidates[0].mac is None):
        return Uplink(mac=None, mtu=None, nameservers=hardware.nameservers)
    if len(candidates) != 1:
        names = ", ".join(link.name for link in links if link.mac)
        message = f"cannot tell which link of {node.name} is to have {node.address}"
        raise refusal(cluster, node, ("interface",), message, f"Set `interface` to one of: {names}.")
    (link,) = candidates
    if link.mac is None:
        message = f"{node.name} is on {link.name}, and `machine` sets up only a plain Ethernet link"
        remedy = "For a bond, bridge or VLAN, name a module of your own as `machine.network`."
        raise refusal(cluster, node, ("machine",), message, remedy)
    return Uplink(mac=link.mac, mtu=link.mtu, nameservers=hardware.nameservers)


def check_architecture(cluster: Cluster, node: Node, hardware: Hardware) -> None:
    if (system := f"{hardware.architecture}-linux") != node.settings.system:
        message = f"{node.name} is {hardware.architecture}, but its `system` is {node.settings.system}"
        raise refusal(cluster, node, ("system",), message, f"Set `system: {system}`.")


def refusal(cluster: Cluster, node: Node, at: tuple[str, ...], message: str, remedy: str) -> KubegenError:
    """Return an error that points at the line where the node gets this setting."""
    source = cluster.inventory.source
    listed = next(entry for entry in cluster.inventory.nodes if entry.name == node.name)
    return KubegenError(message, remedy, source.file, source.line(listed.origin(source, *at)))
