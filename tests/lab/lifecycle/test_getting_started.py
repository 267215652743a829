"""docs/getting-started.md, typed in line by line."""

import sys

import pytest

from tests.lab.site import CONFIGURATION, LONGEST_PAUSE, Site
from tests.lab.writer import Writer
from tests.toolbox import go, nix
from tests.unit.test_docs import blocks

pytestmark = pytest.mark.long

PAGE = nix.PROJECT / "docs/getting-started.md"
AS_INSTALLED = """{ imports = [ ./hardware-configuration.nix ]; networking.hostName = "nixos"; }"""
FLAKE = """{
  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";
  outputs = { self, nixpkgs }: {
    nixosModules.extra = { word, ... }: { environment.etc.only-in-the-flake.text = word; };
    nixosConfigurations.nixos = nixpkgs.lib.nixosSystem {
      specialArgs.word = "carried over";
      modules = [ ./configuration.nix self.nixosModules.extra ];
    };
  };
}"""


def test_it_makes_a_cluster_of_machines_with_channels_and_with_a_flake():
    (inventory,) = blocks(PAGE, "yaml")
    with Site(inventory) as site:
        site.machines(*site.inventory["nodes"])
        for node in site.nodes.values():
            node.succeed(
                "/usr/bin/hostname nixos; mkdir /etc/nixos; cat >/etc/nixos/configuration.nix",
                stdin=AS_INSTALLED,
            )
            node.succeed("cat >/etc/nixos/hardware-configuration.nix", stdin=CONFIGURATION)
        site["two"].succeed("cat >/etc/nixos/flake.nix", stdin=FLAKE)

        folder, programs, inputs = site.folder / "new", site.folder / "bin", site.folder / "inputs"
        folder.mkdir()
        inputs.mkdir()
        (inputs / "nixpkgs").symlink_to(nix.on_disk(nix.tree("nixpkgs")))
        (programs / "kubectl").symlink_to(go.KUBERNETES.program("kubectl"))
        (programs / "kubegen").write_text(f'#!/bin/sh\nexec {sys.executable} -m kubegen "$@"\n')
        (programs / "kubegen").chmod(0o755)
        (programs / "nixos-rebuild").unlink()
        site.kubeconfig.unlink()
        site.environment["KUBEGEN_INPUTS"] = str(inputs)

        said = {}
        for line in (
            line.removeprefix("$ ") for block in blocks(PAGE, "console") for line in block.splitlines()
        ):
            said[line] = site.run("bash", "-c", line, cwd=folder, env=site.environment).stdout
            print("$", line, said[line], sep="\n")
            if line.startswith("kubegen init"):
                (folder / "cluster.yaml").write_text(inventory)

        assert said["kubectl get nodes"].count(" Ready ") == 3
        assert "two: ok" in said["kubegen check"]
        assert site["two"].succeed("cat /etc/only-in-the-flake") == "carried over"
        assert [node.succeed("uname -n").strip() for node in site.nodes.values()] == list(site.nodes)
        with Writer(site) as writer:
            writer.wait_for_writes()
            assert site.kubegen("deploy", cwd=folder).stdout.count("unchanged") == 6
            writer.wait_for_writes()
        assert not writer.lost() and writer.longest_pause() <= LONGEST_PAUSE
