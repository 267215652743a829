"""`install`, with the real nixos-anywhere and disko."""

import json


def test_a_node_is_put_on_an_empty_disk_and_boots_and_joins(with_worker):
    """The fixture has booted it from that disk, and has waited for a pod on it."""
    site, guest = with_worker, with_worker["w1"]
    assert "ERASE  /dev/vda" in site.seen["installing"] and "Installed w1." in site.seen["installing"]
    disk_id = json.loads((site.flake / "cluster.lock.json").read_text())["machines"]["w1"]["diskId"]
    labels = guest.succeed("lsblk --noheadings --output=PARTLABEL /dev/vda").split()
    assert labels == [f"disk-system-{disk_id}-{name}" for name in ("bios", "boot", "root")]
    assert guest.succeed("cat /proc/cmdline").startswith("BOOT_IMAGE="), "GRUB has started it"
    assert guest.failed_units() == []
    site.wait_until_ready()
    site.wait_until_serving(guest)
    assert site.kubegen("status").returncode == 0


def test_nothing_waits_for_an_unplugged_link(with_worker):
    guest = with_worker["w1"]
    assert "NO-CARRIER" in guest.succeed("ip link show unplugged")
    assert guest.unit_property("systemd-networkd-wait-online.service", "ActiveState") == "inactive"
