"""`install` erases only a disk that it could single out, showed, and was told to erase."""

import shutil
from pathlib import Path

import pytest
from click.testing import Result

from kubegen.project import Project
from tests.unit.machines.bench import MAC, Bench, declared, disk, link
from tests.unit.machines.inventories import (
    METAL,
    OPENSTACK,
    PROXMOX,
    VOLUMES,
    Tree,
    kubegen,
    locked,
    outputs,
    render,
    varied,
)

DISKS = (
    disk("sda", 2000, "by-id/ata-BIG_1", "by-id/wwn-0x5001", "by-path/pci-0000:00:1f.2-ata-1"),
    disk("sdb", 32, "by-id/scsi-SATA_SMALL", "by-id/ata-SMALL_2", model="Small"),
    disk("sdc", 16, children=[{"fstype": "iso9660", "label": "installer"}]),
    disk("nvme0n1", 500, "by-path/pci-0000:01:00.0-nvme-1"),
    disk("zram0", 4),
    disk("loop0", 1, type="loop"),
    disk("mmcblk0boot0", 1, ro=True),
)


@pytest.fixture
def flake(tmp_path: Path) -> Path:
    return tmp_path / "flake"


def install(flake: Path, tree: Tree, *words: str, answer: str = "y\n") -> Result:
    render(flake, tree, keys=True)
    if tree.get("provider", {}).get("openstack"):
        kubegen("sync", flake, "--from", "-", stdin=outputs())
    return kubegen("install", "-i", flake, *(words or ["cp"]), stdin=answer)


def assert_refused(bench: Bench, flake: Path, result: Result, message: str) -> None:
    assert (result.exit_code, bench.installations) == (1, [])
    assert message in result.output
    assert not any(machine["installDisk"] for machine in locked(flake).values())


@pytest.mark.parametrize(
    ("wanted", "shown", "remembered"),
    [
        ({"size": "< 60GB"}, "/dev/sdb (32.0GB; Small)", "/dev/disk/by-id/ata-SMALL_2"),
        ({"size": ["> 32GB", "<= 1TiB"]}, "/dev/nvme0n1", "/dev/disk/by-path/pci-0000:01:00.0-nvme-1"),
        ({"size": "2TB"}, "/dev/sda", "/dev/disk/by-id/wwn-0x5001"),
        ("/dev/sda", "/dev/sda", "/dev/disk/by-id/wwn-0x5001"),
        ("/dev/disk/by-id/scsi-SATA_SMALL", "/dev/sdb", "/dev/disk/by-id/ata-SMALL_2"),
    ],
)
def test_the_disk_is_shown_and_remembered(
    bench: Bench, flake: Path, wanted: object, shown: str, remembered: str
) -> None:
    bench.has_disks(*DISKS)
    result = install(flake, varied(METAL, {"defaults.machine.installDisk": wanted}))
    assert result.exit_code == 0, result.output
    assert result.output.index(f"ERASE  {shown}") < result.output.index("Erase these disks?")
    assert locked(flake)["cp"]["installDisk"] == remembered
    assert kubegen("render", flake, "--check").exit_code == 0


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ({"size": "> 100GB"}, "cp has 2 disks of size > 100GB"),
        ({"size": "< 20GB"}, "cp has no disks of size < 20GB"),
        (None, "cp has 3 disks"),
        ("/dev/vda", "cp has no disk /dev/vda"),
        ("/dev/sdc", "cp has no disk /dev/sdc"),
    ],
)
def test_an_ambiguous_or_absent_disk_is_refused(
    bench: Bench, flake: Path, wanted: object, message: str
) -> None:
    bench.has_disks(*DISKS)
    result = install(flake, varied(METAL, {"defaults.machine.installDisk": wanted}))
    assert_refused(bench, flake, result, message)
    assert "/dev/sdb (32.0GB; Small): /dev/disk/by-id/ata-SMALL_2" in result.output
    assert "cluster.yaml:4: error" in result.output


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_only_yes_erases(bench: Bench, flake: Path, answer: str) -> None:
    assert_refused(bench, flake, install(flake, METAL, answer=answer), "Aborted")


def test_a_dry_run_changes_nothing(bench: Bench, flake: Path) -> None:
    result = install(flake, METAL, "cp", "--dry-run", "--yes")
    assert (result.exit_code, bench.installations, locked(flake)) == (0, [], {})
    assert "ERASE  /dev/sda" in result.output


def test_a_member_is_erased_only_on_request(bench: Bench, flake: Path) -> None:
    bench.put("/var/lib/etcd/member/snap", "")
    assert_refused(bench, flake, install(flake, METAL, "cp", "--yes"), "already a member")
    result = install(flake, METAL, "cp", "--replace")
    assert len(bench.installations) == 1
    assert "the only member of etcd" in result.output


def test_etcd_members_are_replaced_one_at_a_time(bench: Bench, flake: Path) -> None:
    bench.put("/var/lib/etcd/member/snap", "")
    tree = varied(METAL, {"nodes.w1.role": "control-plane"})
    assert_refused(bench, flake, install(flake, tree, "cp", "w1", "--replace"), "quorum")


def test_a_disk_that_nix_overrides_is_not_erased(bench: Bench, flake: Path) -> None:
    bench.evaluates_to(disks={"system": declared("/dev/sdz")})
    assert_refused(bench, flake, install(flake, METAL), "would erase /dev/sdz, not what was confirmed")


def test_one_refusal_stops_all_before_any_is_erased(bench: Bench, flake: Path) -> None:
    tree = varied(METAL, {"nodes.w1.system": "aarch64-linux"})
    assert_refused(bench, flake, install(flake, tree, "cp", "w1"), "w1 is x86_64")


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"nodes.cp.machine": None}, "has no `machine`"), ({"nodes.cp.ssh.local": True}, "runs kubegen")],
)
def test_some_nodes_are_not_even_contacted(bench: Bench, flake: Path, changes: Tree, message: str) -> None:
    assert_refused(bench, flake, install(flake, varied(METAL, changes)), message)
    assert not (bench.folder / "connections").exists()


def test_the_data_volume_is_never_the_system_disk(bench: Bench, flake: Path) -> None:
    name = f"by-id/virtio-{VOLUMES['cp'][:20]}"
    bench.has_disks(disk("vda", 21, name, fstype="ext4"), disk("vdb", 21))
    assert_refused(bench, flake, install(flake, OPENSTACK), "its data volume at /dev/vda")

    result = install(flake, varied(OPENSTACK, {"defaults.machine.installDisk.size": "21GB"}))
    assert "keep   /dev/vda (21.0GB; holds ext4)" in result.output
    assert (locked(flake)["cp"]["installDisk"], locked(flake)["cp"]["dataDisk"]) == (
        "/dev/vdb",
        f"/dev/disk/{name}",
    )


def test_another_instance_is_told_by_its_volume(bench: Bench, flake: Path) -> None:
    bench.has_disks(disk("vda", 20), disk("vdb", 21, serial=VOLUMES["w1"]))
    assert_refused(bench, flake, install(flake, OPENSTACK), "is not on this machine")


def test_an_instance_must_be_in_the_lock(bench: Bench, flake: Path) -> None:
    result = kubegen("install", "-i", render(flake, OPENSTACK, keys=True), "w1")
    assert_refused(bench, flake, result, "kubegen sync")


def test_another_vm_is_told_by_its_mac_address(bench: Bench, flake: Path) -> None:
    assert_refused(bench, flake, install(flake, PROXMOX), "lacks cp's MAC address")
    cluster = Project.open(flake).cluster()
    bench.has_links(link("ens18", mac=cluster.provider.mac_address(cluster, cluster.node("cp"))))
    assert install(flake, PROXMOX).exit_code == 0


@pytest.mark.parametrize(
    ("addresses", "default", "named"), [(["192.0.2.10"], "a", "a"), ([], "a", "b"), ([], "b", None)]
)
def test_the_uplink_is_found_by_address_name_or_route(
    bench: Bench, flake: Path, addresses: list[str], default: str, named: str | None
) -> None:
    bench.has_links(link("a", mac="52:54:00:00:00:01"), link("b", *addresses, mtu=1450), default=default)
    install(flake, varied(METAL, {"defaults.interface": named}))
    assert locked(flake)["cp"]["uplink"] == {"mac": MAC, "mtu": 1450, "nameservers": ["192.0.2.53"]}


def test_a_link_that_would_stay_down_is_refused(bench: Bench, flake: Path) -> None:
    bench.has_links(link("a"), link("b"))
    assert_refused(bench, flake, install(flake, METAL), "one of: a, b")
    bench.has_links(link("a"), link("bond0", "192.0.2.10", linkinfo={"info_kind": "bond"}))
    assert_refused(bench, flake, install(flake, METAL), "only a plain Ethernet link")


@pytest.mark.skipif(not (shutil.which("lsblk") and shutil.which("ip")), reason="no lsblk or no ip")
def test_the_real_lsblk_and_ip_are_understood(bench: Bench, flake: Path) -> None:
    shutil.rmtree(bench.folder / "root/stand-ins")
    bench.answer("uname", "x86_64")
    result = install(
        flake, varied(METAL, {"defaults.machine.installDisk.size": "> 9999TB"}), "cp", "--dry-run"
    )
    assert_refused(bench, flake, result, "cp has no disks of size > 9999TB")
