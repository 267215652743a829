"""Boots are dear, so the scenarios share their guests. Each leaves them healthy."""

import pytest

from tests.lab.workloads import start_web
from tests.nixos.site import GATEWAY, PUBLIC_KEY, GuestSite
from tests.toolbox import nix

INVENTORY = """
name: booted
defaults: { modules: [guest/pods.nix], ssh: { connectionTimeout: 60s } }
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
"""


def first_switch(site):
    """The README's path, on a plain NixOS machine with UEFI and systemd-boot. Returns what it saw."""
    guest = site["cp1"]
    seen = {"plain": guest.succeed("readlink /run/current-system").strip()}
    site.command("kubegen keys push")
    site.command("nixos-rebuild switch --flake .#cp1 --target-host root@192.0.2.11 --no-reexec")
    site.command("kubegen bootstrap --timeout=900")
    site.wait_until_ready()
    start_web(site)
    site.wait_until_serving(guest)
    seen["switched"] = guest.succeed("readlink /run/current-system").strip(), guest.failed_units()
    seen["name"] = guest.succeed("uname -n").strip()
    guest.reboot()
    site.wait_until_serving(guest)
    seen["rebooted"] = guest.succeed("readlink /run/booted-system").strip(), guest.failed_units()
    seen["stopping"] = guest.succeed("journalctl --boot=-1 --output=cat _PID=1")
    return seen


def install_worker(site):
    """`kubegen install` and `deploy`, on an empty disk with BIOS and GRUB. Returns what the first said."""
    ssh = {"authorizedKeys": [PUBLIC_KEY]}
    machine = {"installDisk": "/dev/disk/by-id/virtio-disk"}
    site.inventory["nodes"]["w1"] = {
        "address": "192.0.2.21/24",
        "gateway": GATEWAY,
        "machine": machine,
        "ssh": ssh,
    }
    site.render()
    (site.flake / "hosts/w1/configuration.nix").write_text("{ imports = [ ../../guest/installed.nix ]; }")
    site.lock_inputs("nixpkgs", "disko")
    guest = site.empty_machine("w1")
    said = site.command("kubegen install w1 --yes -- --no-substitute-on-destination")
    guest.wait_until_off()
    guest.start()
    site.command("kubegen deploy --timeout=900")
    site.wait_until_serving(guest)
    return said


@pytest.fixture(scope="package")
def booted():
    """A site with one control plane. `seen` has what the fixtures saw on the way."""
    with GuestSite(INVENTORY) as site:
        site.plain_machine("cp1")
        site.seen = first_switch(site)
        yield site


@pytest.fixture(scope="package")
def with_worker(booted):
    nix.tree("disko")
    if not (nix.INPUTS / "nixos-anywhere").exists():
        pytest.skip(f"no nixos-anywhere under {nix.INPUTS}")
    booted.seen["installing"] = install_worker(booted)
    return booted
