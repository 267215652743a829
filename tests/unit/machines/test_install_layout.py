"""`install` tells installations apart by their labels, and tries a layout of the user's before it erases."""

import json
from pathlib import Path

import pytest

from tests.unit.machines.bench import MAC, Bench, declared, disk, link, partitions
from tests.unit.machines.inventories import (
    METAL,
    OPENSTACK,
    VOLUMES,
    Tree,
    kubegen,
    locked,
    render,
    varied,
    write,
)
from tests.unit.machines.test_install_choice import assert_refused, install

RELEASED = {
    "publicAddresses": [],
    "volumeId": None,
    "installDisk": "/dev/sda",
    "dataDisk": None,
    "uplink": None,
}
OLD = partitions("disk-system-boot", "disk-system-root")
DISKO = {"defaults.machine.disko": "own.nix"}
OWN = varied(METAL, DISKO)
KEYED = varied(OWN, {"defaults.machine.diskKeys": {"/tmp/disk.key": "../passphrase"}})
LUKS: Tree = {"keyFiles": ["/tmp/disk.key"], "script": "cat /tmp/disk.key"}


@pytest.fixture
def flake(tmp_path: Path) -> Path:
    (tmp_path / "flake").mkdir()
    (tmp_path / "flake/own.nix").write_text("{ }")
    return tmp_path / "flake"


def released(flake: Path) -> None:
    """Write the project as the first release left it after an installation on /dev/sda."""
    file = render(flake, METAL, keys=True) / "cluster.lock.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1, "machines": {"cp": RELEASED}}))


def on(path: str) -> Tree:
    return varied(METAL, {"defaults.machine.installDisk": path})


def test_an_entry_of_the_first_release_stays_as_it_is(flake: Path) -> None:
    released(flake)
    assert locked(render(flake, on("/dev/sdb"), keys=True)) == {
        "cp": RELEASED | {"diskId": None, "installations": 0}
    }


def test_each_disk_gets_labels_of_its_own(bench: Bench, flake: Path) -> None:
    released(flake)
    bench.has_disks(disk("sda", 32, children=OLD), disk("sdb", 32))
    ids = []
    for path in ("/dev/sda", "/dev/sdb", "/dev/sdb", "/dev/sda"):
        output = install(flake, on(path)).output
        assert ("keep   /dev/sda (32.0GB; holds ext4, ext4), with an earlier" in output) == (
            path != "/dev/sda"
        )
        ids.append(locked(flake)["cp"].get("diskId"))
    assert (ids[0], ids[1] == ids[2], len(set(ids))) == (None, True, 3)
    assert locked(flake)["cp"]["installations"] == 4
    assert kubegen("render", flake, "--fresh").exit_code == 0
    assert locked(flake)["cp"]["diskId"] == ids[3]


def test_labels_that_another_disk_has_are_given_up(bench: Bench, flake: Path) -> None:
    released(flake)
    bench.has_disks(disk("sda", 32, children=OLD), disk("sdb", 32, children=OLD))
    assert install(flake, on("/dev/sda")).exit_code == 0
    assert locked(flake)["cp"]["diskId"]


def test_a_failed_installation_does_not_count(
    bench: Bench, flake: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("INSTALLER_STATUS", "1")
    assert (install(flake, METAL).exit_code, len(bench.installations)) == (1, 1)
    assert locked(flake)["cp"]["installations"] == 0


def test_a_filter_leaves_out_the_layouts_other_disks(bench: Bench, flake: Path) -> None:
    bench.has_disks(disk("sda", 32, "by-path/pci-1", children=partitions("disk-mirror-a")), disk("sdb", 32))
    bench.evaluates_to(disks={"mirror": declared("/dev/disk/by-path/pci-1", "disk-mirror-a")})
    output = install(flake, OWN).output
    assert "ERASE  /dev/sdb (32.0GB)" in output
    assert "ERASE  /dev/disk/by-path/pci-1 (disko.devices.disk.mirror), which is /dev/sda (32.0GB" in output
    assert len(bench.installations) == 1


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"disks": {"more": declared("/dev/sdz")}}, "cp has no disk /dev/sdz (disko.devices.disk.more)"),
        ({"disks": {"more": declared("/dev/sda")}}, "is both disko.devices.disk.system and more"),
        ({"disks": {"system": declared("/dev/sda", "disk-system-luks")}}, "disko would take for its own"),
        ({"needsUefi": True}, "cp was not booted by UEFI"),
        ({"asksPassphrase": True}, "asks for a passphrase"),
        (LUKS, "reads a key at /tmp/disk.key, and nothing puts it there"),
    ],
)
def test_a_layout_that_cannot_work_here_erases_nothing(
    bench: Bench, flake: Path, facts: Tree, message: str
) -> None:
    bench.has_disks(disk("sda", 32), disk("sdb", 32, children=partitions("disk-system-luks")))
    bench.answer("ls", "acpi")
    bench.evaluates_to(**facts)
    result = install(flake, varied(on("/dev/sda"), DISKO))
    assert_refused(bench, flake, result, message)
    assert "cluster.yaml:5: error" in result.output


def test_a_board_without_uefi_is_not_erased_for_the_built_in_layout(bench: Bench, flake: Path) -> None:
    bench.has_disks(disk("sda", 32))
    bench.answer("ls", "devicetree")
    bench.answer("uname", "aarch64")
    bench.evaluates_to(needsUefi=True)
    result = install(flake, varied(on("/dev/sda"), {"defaults.system": "aarch64-linux"}))
    assert_refused(bench, flake, result, "Give the board UEFI firmware")


def test_the_data_volume_is_no_disk_for_a_layout(bench: Bench, flake: Path) -> None:
    bench.has_disks(disk("vda", 20), disk("vdb", 21, serial=VOLUMES["cp"]))
    bench.evaluates_to(disks={"scratch": declared("/dev/vdb")})
    assert_refused(bench, flake, install(flake, OPENSTACK), "is both disko.devices.disk.scratch and data")


def test_a_key_must_be_there_and_be_used(bench: Bench, flake: Path) -> None:
    assert_refused(bench, flake, install(flake, KEYED), "this key would protect nothing")
    bench.evaluates_to(**LUKS, needsUefi=True)
    assert_refused(bench, flake, install(flake, KEYED), "there is no key to read")
    (flake.parent / "passphrase").touch()
    assert_refused(bench, flake, install(flake, KEYED), "there is no key to read")

    by_hand = ("--", "--disk-encryption-keys", "/tmp/disk.key", "/elsewhere")
    assert (
        install(
            flake, varied(KEYED, {"nodes.cp.machine.diskKeys": {"/tmp/disk.key": None}}), "cp", *by_hand
        ).exit_code
        == 0
    )
    assert bench.installations[0]["words"].count(by_hand[1]) == 1


def test_a_key_inside_the_flake_or_a_module_outside_is_refused_at_its_line(flake: Path) -> None:
    (flake.parent / "own.nix").write_text("{ }")
    changes = {
        "defaults.machine.diskKeys": {"/tmp/disk.key": "key"},
        "defaults.machine.network": "../own.nix",
    }
    result = kubegen("render", write(flake, varied(OWN, changes)), "--no-keys")
    assert result.exit_code == 1
    key, module = (line for line in result.output.splitlines() if ": error" in line)
    assert ("cluster.yaml:6:" in key, "is inside the flake" in key) == (True, True)
    assert ("cluster.yaml:7:" in module, "is outside the flake" in module) == (True, True)


@pytest.mark.parametrize(
    ("links", "mac", "mtu"),
    [
        ([link("a"), link("bond0", "192.0.2.10", linkinfo={"info_kind": "bond"})], None, None),
        ([link("a"), link("b")], None, None),
        ([link("a", mtu=9000)], MAC, 9000),
    ],
)
def test_a_network_of_the_nodes_own_needs_no_plain_link_and_no_gateway(
    bench: Bench, flake: Path, links: list[Tree], mac: str | None, mtu: int | None
) -> None:
    bench.has_links(*links)
    result = install(flake, varied(METAL, {"defaults.machine.network": "own.nix", "defaults.gateway": ...}))
    assert result.exit_code == 0, result.output
    assert locked(flake)["cp"]["uplink"] == {"mac": mac, "mtu": mtu, "nameservers": ["192.0.2.53"]}


def member(kind: str, uuid: str, label: str | None = None) -> list[Tree]:
    return [{"fstype": kind, "label": label, "uuid": uuid}]


@pytest.mark.parametrize(
    ("first", "second", "volumes", "shared"),
    [
        (member("LVM2_member", "a"), member("LVM2_member", "b"), "a data\nb data", "LVM group data"),
        (member("LVM2_member", "a"), member("LVM2_member", "b"), "a data\nb other", None),
        (member("LVM2_member", "a"), member("LVM2_member", "b"), "a\nb", None),
        (member("LVM2_member", "a"), member("LVM2_member", "b"), "", "LVM group that it may be in"),
        (member("zfs_member", "1", "tank"), member("zfs_member", "2", "tank"), "", "ZFS pool tank"),
        (member("zfs_member", "1", "tank"), member("zfs_member", "2", "pond"), "", None),
        (
            member("btrfs", "one"),
            [{"fstype": "crypto_LUKS", "label": None, "children": member("btrfs", "one")}],
            "",
            "btrfs one",
        ),
    ],
)
def test_no_disk_is_erased_that_would_take_another_along(bench, flake, first, second, volumes, shared):
    bench.has_disks(disk("sda", 32, children=first), disk("sdb", 32, children=second))
    bench.answer("pvs", volumes)
    result = install(flake, on("/dev/sda"))
    assert (result.exit_code, len(bench.installations)) == ((1, 0) if shared else (0, 1))
    assert not shared or f"would destroy the {shared}, with what that has on /dev/sdb" in result.output
