"""Builds the values of a host's `kubegen.machine` options."""

from kubegen.cluster import Cluster, Node, machines
from kubegen.cluster.values import pruned
from kubegen.inventory.types.freeform import Json


def values(cluster: Cluster, node: Node) -> Json:
    provider, locked, ssh = cluster.provider, node.machine, node.settings.ssh
    wanted, uplink = machines.install_disk(cluster, node), locked.uplink
    gateways = machines.gateways(cluster, node)
    machine = {
        "platform": "vm" if provider.is_virtual else "metal",
        "dataVolume": provider.has_data_volume,
        "serialConsole": provider.has_serial_console,
        "guestAgent": provider.has_guest_agent,
        # Once there is a system, the lock says where it is: the boot loader must go on being written there.
        "disk": locked.install_disk or (wanted if isinstance(wanted, str) else None),
        "diskId": locked.disk_id,
        "ownDisks": bool(machines.described(node).disko),
        "ownNetwork": bool(machines.described(node).network),
        "dataDisk": locked.data_disk,
        "uplink": {
            "macAddress": provider.uplink_mac_address(cluster, node),
            "mtu": uplink and uplink.mtu,
            "addresses": provider.interfaces(node),
            "gateways": gateways,
            "nameservers": machines.nameservers(cluster, node)
            or (uplink and uplink.nameservers)
            or [gateway for gateway in gateways if not gateway.is_link_local],
        },
        "ssh": {
            "user": ssh.user,
            "ports": machines.ssh_ports(node),
            "authorizedKeys": machines.authorized_keys(cluster, node),
            "hostKeyDir": machines.host_key_dir(node),
        },
    }
    return pruned({"machine": machine})
