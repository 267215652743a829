"""`hardware` with real Nix. The machines' /etc is a folder here, in which its real script runs."""

import json
import subprocess

import pytest

from kubegen.nodes import hardware
from kubegen.operation.probe import Machine
from kubegen.ssh.host import Host
from tests.site import CP, W1, described
from tests.toolbox import nix

MACHINE = """{ lib, ... }: {
  boot.loader.grub.enable = false;
  fileSystems."/" = { device = "/dev/vda"; fsType = "ext4"; };
  system.stateVersion = "26.05";
  nixpkgs.hostPlatform = lib.mkDefault "aarch64-linux";
  networking.hostName = "nixos";
  system.autoUpgrade.enable = true;
  %s
}"""
FLAKE = """{
  inputs = { nixpkgs.url = "github:NixOS/nixpkgs"; disko.url = "github:nix-community/disko"; };
  outputs = inputs: {
    nixosConfigurations.box = inputs.nixpkgs.lib.nixosSystem {
      modules = [ ./configuration.nix "${inputs.disko}/module.nix" { networking.domain = "from.flake"; } ];
    };
  };
}"""
LOCK = """{"root": "root", "nodes": {"root": {"inputs": {"nixpkgs": "nixpkgs", "disko": "disko"}},
  "disko": {"flake": false, "original": {"type": "github", "owner": "nix-community", "repo": "disko"}}}}"""


@pytest.fixture
def etc(site, monkeypatch):
    """Writes a file on a machine."""

    def write(name, path, text):
        (file := site.home / name / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def run(host, text):
        return subprocess.check_output(["bash", "-euc", text.replace("/etc/", f"{site.home}/{host.name}/")])

    monkeypatch.setattr(Host, "run", run)
    monkeypatch.setattr(
        hardware, "probe", lambda host, **_: Machine(host.node, architecture="aarch64", host_name="nixos")
    )
    site.write(described("", CP, W1)).render("--no-keys")
    site.environment |= {name: nix.environment()[name] for name in ("PATH", "NIX_CONFIG")}
    return write


def adopting(*names, inputs=("nixpkgs",)):
    return "hardware", *names, "--", *nix.overrides(*inputs)


@pytest.mark.long
def test_a_channels_machine_and_a_flakes_come_over_whole_with_their_architecture(site, etc):
    for name in ("cp1", "w1"):
        etc(name, "nixos/configuration.nix", MACHINE % "")
    etc("w1", "nixos/flake.nix", FLAKE)
    etc("w1", "nixos/flake.lock", LOCK)
    line = site.refuses(*adopting()).partition("then run this again:\n")[2].splitlines()[0]
    flake = (site / "flake.nix").read_text()
    (site / "flake.nix").write_text(flake.replace("inputs = {", f"inputs = {{ {line}"))

    subprocess.run("git init -q && git add .", shell=True, cwd=site.folder, check=True)
    for name in ("cp1", "w1"):
        assert "git add" in site.run(*adopting(name, inputs=("nixpkgs", "disko"))).output
    function = """hosts: builtins.mapAttrs (_: { config, options, pkgs, ... }: with config; [
      pkgs.stdenv.hostPlatform.system networking.fqdnOrHostName system.autoUpgrade.enable (options ? disko)
    ]) hosts"""
    inputs = nix.overrides("nixpkgs", "disko")
    found = nix.run("eval", "--json", *inputs, f"path:{site.folder}#nixosConfigurations", "--apply", function)
    assert json.loads(found.stdout) == {
        "cp1": ["aarch64-linux", "cp1", False, False],
        "w1": ["aarch64-linux", "w1.from.flake", False, True],
    }


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("imports = [ <nixos-hardware/raspberry-pi/4> ];", "make channels inputs"),
        pytest.param(
            'assertions = [{ assertion = false; message = "mine"; }];', "mine", marks=pytest.mark.long
        ),
    ],
)
def test_what_a_deployment_would_refuse_is_not_adopted(site, etc, text, told):
    etc("cp1", "nixos/configuration.nix", MACHINE % text)
    assert told in site.refuses(*adopting("cp1"))


def test_a_machine_whose_flake_is_elsewhere_is_refused(site, etc):
    etc("cp1", "nixos/configuration.nix", MACHINE % "")
    etc("cp1", "set-environment", 'export NIX_PATH="nixpkgs=flake:nixpkgs:/nix/var"')
    output = site.refuses(*adopting("cp1"))
    assert "built from a flake that is not in its /etc/nixos" in output and "the key `flake`" in output


def test_an_inventory_that_names_another_architecture_is_refused(site, etc):
    site.edit("nodes:", "defaults: {system: x86_64-linux}\nnodes:").render("--no-keys")
    assert "cp1 is aarch64, but its `system` is x86_64-linux" in site.refuses(*adopting("cp1"))


def test_a_machine_that_is_built_by_system_nix_is_refused(site, etc):
    etc("cp1", "nixos/configuration.nix", MACHINE % "")
    etc("cp1", "nixos/system.nix", "import <nixpkgs/nixos> { configuration = ./more.nix; }")
    assert "built by /etc/nixos/system.nix" in site.refuses(*adopting("cp1"))


def test_a_configuration_that_lacks_what_the_machine_runs_is_refused(site, etc):
    etc("cp1", "nixos/configuration.nix", MACHINE % "")
    etc("cp1", "fstab", "# generated\n/dev/vda / ext4\n/dev/vdb /srv/my\\040data ext4\n/dev/vdc none swap\n")
    for timer in ("backup", "logrotate", "systemd-tmpfiles-clean"):
        etc("cp1", f"systemd/system/timers.target.wants/{timer}.timer", "")
    assert "is not what it runs: it lacks /srv/my data, backup.timer\n" in site.refuses(*adopting("cp1"))
