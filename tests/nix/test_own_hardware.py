"""Machines that bring their own disks and network, evaluated with real nixpkgs and disko."""

import re
import shutil
from pathlib import Path

import pytest

from tests.nix import flakes
from tests.nix.test_machines import bench, evaluate, switches, wiped, with_real_nix  # noqa: F401
from tests.unit.machines.bench import Bench, disk, link
from tests.unit.machines.inventories import EXAMPLES, KEY, METAL, OPENSTACK, kubegen, render, varied

PASSPHRASE = "correct horse battery staple"
ENCRYPTED, OPENED = "/dev/disk/by-partlabel/disk-system-encrypted", "/dev/mapper/system"
OWN = {"defaults.machine.disko": "disks.nix"}
LUKS = "disko.devices.disk.system.content.partitions.encrypted.content"
TMPFS = 'disko.devices.nodev."/".fsType = "tmpfs";'


def copy(folder: Path) -> Path:
    return shutil.copytree(EXAMPLES / "bond-vlan-luks", folder / "flake")


def test_the_example_installs_with_a_bond_a_vlan_and_an_encrypted_disk(
    tmp_path: Path, request: pytest.FixtureRequest
) -> None:
    flake, secret = copy(tmp_path), tmp_path / "disk-passphrase"
    inventory = (flake / "cluster.yaml").read_text().replace("~/secrets", "..")
    (flake / "cluster.yaml").write_text(f"{inventory}keys: {{ store: ../keys }}\n")
    secret.write_text(PASSPHRASE)
    assert kubegen("render", flake).exit_code == 0
    with_real_nix(flake, request)
    machine: Bench = request.getfixturevalue("bench")
    machine.has_disks(disk("sda", 4000), disk("sdb", 480, "by-id/ata-SSD"))
    machine.has_links(link("eno1"), link("vlan20", "192.0.2.11", linkinfo={"info_kind": "vlan"}))
    machine.answer("ls", "acpi")
    result = kubegen("install", "-i", flake, "cp1", "--yes")
    assert result.exit_code == 0, result.output
    assert re.findall(r"ERASE +(\S+)", result.output) == ["/dev/sdb"]
    *_, flag, target, file = machine.installations[0]["words"]
    assert (flag, target, Path(file).resolve()) == ("--disk-encryption-keys", "/tmp/disk.key", secret)
    assert not any(PASSPHRASE.encode() in each.read_bytes() for each in flake.rglob("*") if each.is_file())

    facts = evaluate(flake, "cp1")
    assert wiped(facts) == facts["devices"] == ["/dev/disk/by-id/ata-SSD"]
    assert (facts["fileSystems"]["/"]["device"], facts["luks"]) == (OPENED, {"system": ENCRYPTED})
    assert facts["keys"]["root"] == [KEY]
    boot = "/dev/disk/by-partlabel/disk-system-boot"
    assert switches(facts, tmp_path / "a", boot, ENCRYPTED, OPENED)
    assert not switches(facts, tmp_path / "b", boot, "/dev/disk/by-partlabel/disk-system-root")

    units = {name: set(text.splitlines()) for name, text in facts["links"].items()}
    assert not any("uplink" in name for name in units)
    assert {"Kind=bond", "Mode=802.3ad"} <= units["10-bond0.netdev"]
    assert {"Kind=vlan", "Id=20"} <= units["20-vlan20.netdev"]
    assert "Bond=bond0" in units["10-ports.network"] and "VLAN=vlan20" in units["20-bond0.network"]
    assert {"Name=vlan20", "Address=192.0.2.11/24", "Gateway=192.0.2.1", "DNS=192.0.2.53"} <= units[
        "30-vlan20.network"
    ]


@pytest.mark.long
def test_a_contradiction_says_what_to_do(tmp_path: Path) -> None:
    flake = copy(tmp_path)
    render(
        flake, varied(METAL, OWN | {"defaults.machine.network": "network.nix", "nodes.w1.persistence": "/p"})
    )
    elsewhere = f'{LUKS}.content.mountpoint = lib.mkForce "/nix"; {TMPFS}'
    cases = {
        "choose that disk with `machine.installDisk`": 'disko.devices.disk.system.device = "/dev/sda";',
        "would be in the Nix store": f'{LUKS}.settings.keyFile = "${{builtins.toFile "key" "secret"}}";',
        "Set `persistence`": elsewhere,
        "The Nix store would be wiped": f'{LUKS}.content.mountpoint = lib.mkForce "/srv"; {TMPFS}',
        "needs an EFI partition at /efi": 'boot.loader.efi.efiSysMountPoint = "/efi";',
        "no link the address 192.0.2.10": 'systemd.network.networks."30-vlan20".address = lib.mkForce [ ];',
    }
    variants = " ".join(
        f"(failures (extended hosts.cp ({{ lib, ... }}: {{ {each} }})))" for each in cases.values()
    )
    sound, persistent, *found = flakes.evaluate(
        flake, f"[ (failures hosts.cp) (failures hosts.w1) {variants} ]"
    )
    assert sound == []
    assert any("Have the module of `machine.disko` mount /p." in each for each in persistent)
    for message, failures in zip(cases, found, strict=True):
        assert any(message in each for each in failures), (message, failures)

    (flake / "disks.nix").write_text((flake / "disks.nix").read_text().replace(".system.", ".main."))
    with pytest.raises(AssertionError, match=r"error: The module of `machine\.disko` must call the disk"):
        flakes.evaluate(flake, "system hosts.cp")


@pytest.mark.long
def test_a_wiped_root_lives_on_an_encrypted_volume_group_that_boots_by_uefi(tmp_path: Path) -> None:
    flake = copy(tmp_path)
    (flake / "disks.nix").write_text("""
      let mounted = format: mountpoint: { type = "filesystem"; inherit format mountpoint; }; in {
        fileSystems."/persist".neededForBoot = true;
        disko.devices = {
          nodev."/".fsType = "tmpfs";
          disk.system.content = { type = "gpt"; partitions = {
            boot = { type = "EF00"; size = "1G"; content = mounted "vfat" "/boot"; };
            rest = { size = "100%"; content = { type = "lvm_pv"; vg = "pool"; }; };
          }; };
          lvm_vg.pool = { type = "lvm_vg"; lvs = {
            nix = { size = "9G"; content = mounted "ext4" "/nix"; };
            state = { size = "9G"; content = {
              type = "luks"; name = "state"; passwordFile = "/tmp/a";
              additionalKeyFiles = [ "/tmp/b" "/dev/sdk" ];
              content = mounted "ext4" "/persist";
            }; };
          }; };
        };
      }""")
    render(flake, varied(METAL, OWN | {"defaults.persistence": "/persist"}))
    facts = evaluate(flake, "cp")
    assert (facts["devices"], facts["fileSystems"]["/persist"]["device"]) == (["nodev"], "/dev/mapper/state")
    assert "Address=192.0.2.10/24" in facts["network"]
    assert set(re.findall(r"! -e (\S+)", facts["guard"])) == {
        *(f"/dev/disk/by-partlabel/disk-system-{name}" for name in ("boot", "rest")),
        *("/dev/pool/nix", "/dev/pool/state", "/dev/mapper/state"),
    }
    told = facts["installation"]
    assert (told["keyFiles"], told["needsUefi"], told["asksPassphrase"]) == (
        ["/tmp/a", "/tmp/b"],
        True,
        False,
    )


@pytest.mark.long
def test_an_instance_with_disks_of_its_own_keeps_its_volume(tmp_path: Path) -> None:
    facts = evaluate(render(copy(tmp_path), varied(OPENSTACK, OWN)), "cp")
    assert (wiped(facts), facts["grow"]) == (["/dev/vda"], None)
    volume = facts["fileSystems"]["/var/lib"]
    assert volume["neededForBoot"] and volume["device"] in facts["guard"]
