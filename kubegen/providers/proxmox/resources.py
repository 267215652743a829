"""Make a VM on Proxmox VE for each node."""

import hashlib
import shlex

from kubegen.cluster import Cluster, Node, machines
from kubegen.inventory.types.addresses import by_family
from kubegen.inventory.types.freeform import Json, pruned
from kubegen.providers.proxmox.keys import Proxmox, Template, Vm
from kubegen.providers.tofu import ONE_AT_A_TIME, Expression, File, Pin, label

PIN = Pin("proxmox", "bpg/proxmox", "0.111.1")
_CORES, _MEMORY_MIB, _DISK_GIB = 2, 4096, 32
_DISK, _CDROM = "scsi0", "ide2"
# `network_device` is a list of objects, not a block, so JSON must spell out every key.
_UNSET_DEVICE = dict.fromkeys(
    ("disconnected", "enabled", "firewall", "mtu", "queues", "rate_limit", "trunks", "vlan_id")
)


def file(cluster: Cluster, proxmox: Proxmox) -> File:
    tofu = File()
    tofu.use(PIN, endpoint=proxmox.endpoint, insecure=False)
    for node in cluster.nodes:
        # These matter only until NixOS is installed, and a change could erase it: one to `iso` included.
        ignored = ["clone", "initialization"]
        if proxmox.template:
            start = _clone(cluster, proxmox, proxmox.template, node)
            ignored.append("cdrom")  # Otherwise a VM from an ISO would get the host's own drive.
        else:
            start = _iso(tofu, proxmox, node)
        if held := machines.takes_turns(cluster, node):
            ignored += [f"network_device[0].{key}" for key in _link(cluster, proxmox, node)]
        arguments = _vm(cluster, proxmox, node) | start | {"lifecycle": {"ignore_changes": ignored}}
        vm = tofu.resource("proxmox_virtual_environment_vm", label(node), **arguments)
        if held:
            _warn_of_held_changes(tofu, node, vm, _link(cluster, proxmox, node))
    return tofu


def mac_address(cluster: Cluster, node: Node) -> str:
    """Derive a MAC address from the names. The first byte marks it as locally administered."""
    return (b"\x02" + hashlib.sha256(f"{cluster.name}/{node.name}".encode()).digest()[:5]).hex(":")


def _link(cluster: Cluster, proxmox: Proxmox, node: Node) -> Json:
    """Return the settings that the provider would change under a running VM, and so cut it off."""
    bridge = proxmox.bridges.public if node.settings.is_public else proxmox.bridges.private
    return {"bridge": bridge, "mac_address": mac_address(cluster, node).upper()}


def _warn_of_held_changes(tofu: File, node: Node, vm: Expression, link: Json) -> None:
    device, wanted = f"{vm.code}.network_device[0]", f"{link['mac_address']},bridge={link['bridge']}"
    actual = Expression(f'format("%s,bridge=%s", upper({device}.mac_address), {device}.bridge)')
    message = (
        f"{node.name} keeps its bridge and MAC address, since a change cuts it off. {ONE_AT_A_TIME}\n"
        f"  qm set VMID --net0 {shlex.quote(f'virtio={wanted}')}"
    )
    tofu.warn_unless(f"link_of_{label(node)}", actual, wanted, message)


def _vm(cluster: Cluster, proxmox: Proxmox, node: Node) -> Json:
    machine = Vm.of(node.settings)
    device = _link(cluster, proxmox, node) | {"model": "virtio"}
    disk = {"interface": _DISK, "datastore_id": proxmox.storage, "size": machine.disk or _DISK_GIB}
    return {
        "name": f"{cluster.name}-{node.name}",
        "node_name": machine.host,
        # Proxmox sorts them, and another order would show as a change in every plan.
        "tags": sorted({cluster.name, node.role, *machine.tags}),
        "operating_system": {"type": "l26"},
        "cpu": {"cores": machine.cores or _CORES, "type": "x86-64-v2-AES"},
        "memory": {"dedicated": machine.memory or _MEMORY_MIB},
        "scsi_hardware": "virtio-scsi-single",
        "disk": [disk | {"discard": "on", "iothread": True}],
        "network_device": [device | _UNSET_DEVICE],
        # The agent comes with NixOS, so there is none to wait for yet.
        "agent": {"enabled": True, "wait_for_ip": {"disabled": True}},
        "stop_on_destroy": True,
        "on_boot": True,
        # Otherwise a new `host` would erase the VM, and more memory for all would restart all at once.
        "migrate": True,
        "reboot_after_update": False,
    }


def _iso(tofu: File, proxmox: Proxmox, node: Node) -> Json:
    """Attach the ISO. An empty disk does not boot, so the installer runs until there is a system.

    Then the ISO leaves the drive, since Proxmox migrates no VM with a local one. The lock outlives a
    `tofu destroy`, so only an installation counts that is later than what the state remembers.
    """
    count, iso = node.machine.installations, tofu.local("iso", proxmox.iso)
    kept = {"ignore_changes": ["input"]}
    before = tofu.resource("terraform_data", f"installer_{label(node)}", input=count, lifecycle=kept)
    until_installed = Expression(f'{before["input"].code} < {count} ? "none" : {iso.code}')
    medium = {None: until_installed, True: iso, False: "none"}[Vm.of(node.settings).installer]
    return {"cdrom": {"file_id": medium, "interface": _CDROM}, "boot_order": [_DISK, _CDROM]}


def _clone(cluster: Cluster, proxmox: Proxmox, template: Template, node: Node) -> Json:
    gateways = by_family(machines.gateways(cluster, node))
    addresses = {
        f"ipv{interface.version}": {"address": interface, "gateway": gateways.get(interface.version)}
        for interface in node.interfaces
    }
    user = {"username": machines.ssh_user(node), "keys": machines.authorized_keys(cluster, node)}
    initialization = {
        "datastore_id": proxmox.storage,
        "ip_config": addresses,
        "dns": {"servers": machines.nameservers(cluster, node)},
        "user_account": user,
    }
    clone = {"vm_id": template.id, "node_name": template.host, "datastore_id": proxmox.storage}
    return pruned({"clone": clone, "boot_order": [_DISK], "initialization": initialization})
