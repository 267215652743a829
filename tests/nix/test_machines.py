"""Hosts with a `machine`, evaluated with real nixpkgs, disko and impermanence."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.toolbox import nix, program
from tests.toolbox.sources import CACHE
from tests.unit.machines.bench import MAC, Bench, disk
from tests.unit.machines.inventories import (
    EXAMPLES,
    KEY,
    METAL,
    OPENSTACK,
    Tree,
    kubegen,
    locked,
    render,
    varied,
)

COMMENT = "${builtins.abort} '' $(reboot) %i \\ \""
FACTS = """
{ config, ... }: {
  system = config.system.build.toplevel.drvPath;
  disko = config.system.build.diskoScript.drvPath;
  checks = map (check: check.name) config.system.checks;
  inherit (config) warnings;
  inherit (config.boot.loader.grub) devices;
  mount = config.disko.devices._mount;
  destroy = config.disko.devices._legacyDestroy;
  fileSystems = builtins.mapAttrs (_: fs: { inherit (fs) device fsType neededForBoot; }) config.fileSystems;
  network = config.systemd.network.units."10-uplink.network".text or null;
  links = builtins.mapAttrs (_: unit: unit.text) config.systemd.network.units;
  luks = builtins.mapAttrs (_: each: each.device) config.boot.initrd.luks.devices;
  inherit (config.kubegen.machine) installation;
  hostKeys = map (key: key.path) config.services.openssh.hostKeys;
  open = config.networking.firewall.allowedTCPPorts;
  keys = builtins.mapAttrs (_: user: user.openssh.authorizedKeys.keys) config.users.users;
  guard = config.system.preSwitchChecks.kubegen-disks;
  grow = config.systemd.services.kubegen-grow-disk.script or null;
  agent = config.services.qemuGuest.enable;
}
"""
PLAIN, WIPED = "/dev/disk/by-partlabel/disk-system-root", "/dev/disk/by-partlabel/disk-system-nix"


def overrides(flake: Path) -> list[str]:
    return nix.overrides(*json.loads((flake / "flake.lock").read_text())["nodes"]["root"]["inputs"])


def evaluate(flake: Path, node: str) -> Tree:
    host = f"path:{flake}#nixosConfigurations.{node}"
    output = nix.run("eval", "--json", "--no-write-lock-file", *overrides(flake), host, "--apply", FACTS)
    facts: Tree = json.loads(output.stdout)
    assert not any("placeholder" in name for name in facts["checks"])
    assert facts["warnings"] == []
    return facts


def dry_run(script: str) -> list[list[str]]:
    """The mounts and wipes of one of disko's scripts. Without a PATH it can run no program."""
    pretence = (
        'mount() { echo "$@"; }; findmnt() { false; }; mkdir() { :; }; umount() { :; }; BASH=echo; PATH=/-'
    )
    output = subprocess.check_output(["bash", "-ec", f"{pretence}\n{script}"], text=True)
    return [line.split() for line in output.splitlines()]


def mounted(facts: Tree) -> list[str]:
    return [next(w for w in reversed(words) if w.startswith("/mnt")) for words in dry_run(facts["mount"])]


def wiped(facts: Tree) -> list[str]:
    return [words[-1] for words in dry_run(facts["destroy"])]


def switches(facts: Tree, root: Path, *devices: str) -> bool:
    """Whether a machine that has these devices would take the system."""
    for device in devices:
        Path(f"{root}{device}").mkdir(parents=True)
    return not subprocess.run(["bash", "-ec", facts["guard"].replace("/dev/", f"{root}/dev/")]).returncode


def grown(facts: Tree, root: Path, label: str, disk: str, partition: str, status: int = 0) -> list[str]:
    """What the host's unit runs where the label leads to this partition, the third of its disk."""
    entry = root / "sys/devices" / disk / partition
    for folder in (entry, root / "sys/class/block", root / "dev/disk/by-partlabel"):
        folder.mkdir(parents=True)
    (entry / "partition").write_text("3\n")
    (root / "sys/class/block" / partition).symlink_to(entry)
    Path(f"{root}{label}").symlink_to(f"../../{partition}")
    script = re.sub(r"/nix/store/\S+/", "echo ", re.sub(r"/(dev/disk|sys)/", rf"{root}/\1/", facts["grow"]))
    pretence = f'growpart() {{ echo growpart "$@"; return {status}; }}'
    result = subprocess.run(["bash", "-ec", f"{pretence}\n{script}"], capture_output=True, text=True)
    return [*result.stdout.splitlines(), *["failed"] * bool(result.returncode)]


def example(name: str, folder: Path) -> Path:
    assert kubegen("render", EXAMPLES / f"{name}.yaml", "--out", folder, "--no-keys").exit_code == 0
    return folder


def test_an_instance_keeps_its_state_on_a_volume_that_is_never_wiped(tmp_path: Path) -> None:
    facts = evaluate(example("k3s-openstack", tmp_path), "server")
    assert wiped(facts) == facts["devices"] == ["/dev/vda"]
    assert mounted(facts) == ["/mnt/", "/mnt/boot", "/mnt/var/lib"]
    assert facts["fileSystems"]["/var/lib"]["neededForBoot"]
    assert {"Address=192.0.2.10/24", "Gateway=192.0.2.1", "DNS=198.51.100.53"} <= set(
        facts["network"].split()
    )
    assert facts["keys"]["root"] == [KEY]
    assert 22 in facts["open"]
    assert switches(facts, tmp_path / "a", PLAIN, facts["fileSystems"]["/var/lib"]["device"])
    assert not switches(facts, tmp_path / "b", PLAIN)
    assert grown(facts, tmp_path / "c", PLAIN, "vda", "vda3") == ["growpart /dev/vda 3", "systemd-growfs /"]


def test_a_vm_with_a_wiped_root_keeps_its_host_keys(tmp_path: Path) -> None:
    facts = evaluate(example("proxmox-cilium-oidc", tmp_path), "back")
    assert mounted(facts) == ["/mnt/", "/mnt/boot", "/mnt/nix", "/mnt/persist"]
    assert facts["fileSystems"]["/"]["fsType"] == "tmpfs"
    assert facts["fileSystems"]["/nix"]["device"] == WIPED
    assert (switches(facts, tmp_path / "a", WIPED), switches(facts, tmp_path / "b", PLAIN)) == (True, False)
    assert facts["fileSystems"]["/persist"] == {
        "device": "/nix/persist",
        "fsType": "none",
        "neededForBoot": True,
    }
    assert {str(Path(key).parent) for key in facts["hostKeys"]} == {"/persist/etc/ssh"}
    assert {"Address=2001:db8:1::21/64", "Gateway=fe80::1", "IPv6AcceptRA=false"} <= set(
        facts["network"].split()
    )
    assert facts["agent"]
    for status, then in enumerate(("systemd-growfs /nix", "systemd-growfs /nix", "failed")):
        ran = grown(facts, tmp_path / str(status), WIPED, "nvme0n1", "nvme0n1p3", status)
        assert ran == ["growpart /dev/nvme0n1 3", then]


def test_a_node_that_gains_a_machine_loses_its_placeholder(tmp_path: Path) -> None:
    """On a platform without a BIOS, with a user of its own, and a persistent root that sorts before /nix."""
    ssh = {"user": "admin", "port": 2222, "authorizedKeys": f"{KEY} {COMMENT}"}
    tree = varied(
        METAL, {"defaults.ssh": ssh, "defaults.system": "aarch64-linux", "defaults.persistence": "/disk"}
    )
    render(tmp_path, varied(tree, {"nodes.cp.machine": None}))
    facts = evaluate(render(tmp_path, tree), "cp")
    assert mounted(facts) == ["/mnt/", "/mnt/boot", "/mnt/nix", "/mnt/disk"]
    assert facts["devices"] == ["nodev"]
    assert facts["keys"]["admin"] == facts["keys"]["root"] == [f"{KEY} {COMMENT}"]
    assert {22, 2222} <= set(facts["open"])


def test_an_instance_with_a_wiped_root_persists_on_its_volume(tmp_path: Path) -> None:
    facts = evaluate(render(tmp_path, varied(OPENSTACK, {"defaults.persistence": "/persist"})), "w1")
    assert (wiped(facts), mounted(facts)) == (
        ["/dev/vda"],
        ["/mnt/", "/mnt/boot", "/mnt/nix", "/mnt/persist"],
    )
    assert facts["fileSystems"]["/persist"]["fsType"] == "ext4"


@pytest.fixture
def flake(tmp_path: Path, request: pytest.FixtureRequest) -> Path:
    return with_real_nix(render(tmp_path / "flake", METAL, keys=True), request)


def with_real_nix(flake: Path, request: pytest.FixtureRequest) -> Path:
    """Has `install` run real Nix, which is looked for before the stand-ins exist."""
    real = [
        "env",
        f"NIX_CONFIG={nix.environment()['NIX_CONFIG']}",
        f"PATH={os.environ['PATH']}",
        str(program("nix")),
    ]
    wrapper = f'exec {shlex.join(real)} "$@" {shlex.join(overrides(flake))}'
    bench: Bench = request.getfixturevalue("bench")
    bench.program("nix", "/bin/sh", wrapper)
    # With an empty cache, Nix would hash all of nixpkgs again.
    (CACHE.parent / "nix").mkdir(parents=True, exist_ok=True)
    (bench.folder / "cache").mkdir()
    (bench.folder / "cache/nix").symlink_to(CACHE.parent / "nix")
    bench.has_disks(disk("sda", 32, "by-id/ata-ONE"))
    return flake


@pytest.fixture
def bench(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bench:
    return Bench.set_up(tmp_path / "bench", monkeypatch)


def test_install_shows_all_that_disko_erases_and_the_host_follows_the_lock(flake: Path, bench: Bench) -> None:
    scratch = 'disko.devices.disk.scratch = { type = "disk"; device = "/dev/sdz"; content.type = "gpt"; };'
    (flake / "hosts/cp/configuration.nix").write_text(f'{{ system.stateVersion = "26.11"; {scratch} }}')
    result = kubegen("install", "-i", flake, "cp", "--yes")
    assert result.exit_code == 0, result.output
    assert "ERASE  /dev/sdz (disko.devices.disk.scratch)" in result.output

    facts = evaluate(flake, "cp")
    assert (wiped(facts), facts["devices"]) == (
        ["/dev/sdz", "/dev/disk/by-id/ata-ONE"],
        ["/dev/disk/by-id/ata-ONE"],
    )
    prefix = f"/dev/disk/by-partlabel/disk-system-{locked(flake)['cp']['diskId']}"
    assert [words[0] for words in dry_run(facts["mount"])] == [f"{prefix}-root", f"{prefix}-boot"]
    assert facts["fileSystems"]["/"]["device"] == f"{prefix}-root"
    assert switches(facts, flake.parent / "new", f"{prefix}-root")
    assert not switches(facts, flake.parent / "old", PLAIN)
    assert facts["grow"] is None
    assert {f"PermanentMACAddress={MAC}", "MTUBytes=1500", "DNS=192.0.2.53"} <= set(facts["network"].split())
