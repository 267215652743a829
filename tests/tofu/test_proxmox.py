"""Tests what the real provider plans to make."""

import re
from pathlib import Path

from tests.tofu.workspace import Workspace
from tests.unit.machines.inventories import KEY, PROXMOX, varied

VM = "proxmox_virtual_environment_vm"


def test_a_vm_is_as_described(tmp_path: Path) -> None:
    machine = {
        "host": "pve2",
        "cores": 6,
        "memory": "1.5GiB",
        "disk": "1TiB",
        "public": True,
        "tags": ["z", "a"],
    }
    tree = varied(PROXMOX, {"nodes.cp.machine": machine, "provider.proxmox.bridges.public": "wan0"})
    vms = Workspace.of(tmp_path / "flake", tree).plan().of_type(VM)
    cp, w1 = vms["node_cp"], vms["node_w1"]
    assert (cp["cpu"][0]["cores"], cp["memory"][0]["dedicated"], cp["disk"][0]["size"]) == (6, 1536, 1024)
    assert (cp["tags"], cp["agent"][0]["enabled"]) == (["a", "control-plane", "demo", "z"], True)
    assert (cp["cdrom"][0]["file_id"], cp["boot_order"]) == ("local:iso/nixos.iso", ["scsi0", "ide2"])
    assert [(vm["node_name"], vm["network_device"][0]["bridge"]) for vm in (cp, w1)] == [
        ("pve2", "wan0"),
        ("pve1", "vmbr0"),
    ]

    macs = [vm["network_device"][0]["mac_address"].lower() for vm in (cp, w1)]
    configured = [(tmp_path / f"flake/hosts/{name}/machine.nix").read_text() for name in ("cp", "w1")]
    assert macs == re.findall(r'macAddress = "(.*)"', "".join(configured))
    # A change of the recipe would cut every installed machine off.
    assert macs == ["02:66:7c:e3:3b:50", "02:d5:ea:68:7f:7d"]


def test_a_clone_starts_with_the_nodes_address_and_key(tmp_path: Path) -> None:
    tree = varied(
        PROXMOX,
        {"provider.proxmox.iso": ..., "provider.proxmox.template": 9000, "defaults.ssh.user": "admin"},
    )
    workspace = Workspace.of(tmp_path / "flake", tree)
    assert workspace.diagnostics() == []
    vm = workspace.plan().of_type(VM)["node_w1"]
    (start,) = vm["initialization"]
    assert vm["clone"][0]["vm_id"] == 9000
    assert start["ip_config"][0]["ipv4"] == [{"address": "192.0.2.21/24", "gateway": "192.0.2.1"}]
    assert start["user_account"] == [{"username": "admin", "keys": [KEY], "password": None}]
