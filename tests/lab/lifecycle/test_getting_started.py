"""docs/getting-started.md, typed in line by line."""

import json

import pytest

from tests.lab import programs
from tests.lab.addons import servers
from tests.lab.applications import mirror
from tests.lab.reader import Reader
from tests.lab.registry import registry
from tests.lab.site import CONFIGURATION, LONGEST_PAUSE, Site
from tests.lab.writer import Writer
from tests.toolbox import nix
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
# The lab has no internet, and `deploy` waits for the add-ons' pods.
MIRROR = f'registries: {{"*": {{mirrors: "http://{servers.HOST}:{servers.MIRROR_PORT}"}}}}\n'


def test_it_makes_a_cluster_of_machines_with_channels_and_with_a_flake():
    programs.require("kube-router")
    (inventory,) = blocks(PAGE, "yaml")
    with Site(inventory) as site:
        images = mirror.images(json.loads(site.kubegen("show", "--images", "--json").stdout)["images"])
        site.machines(*site.inventory["nodes"])
        for node in site.nodes.values():
            node.succeed(
                "/usr/bin/hostname nixos; mkdir /etc/nixos; cat >/etc/nixos/configuration.nix",
                stdin=AS_INSTALLED,
            )
            node.succeed("cat >/etc/nixos/hardware-configuration.nix", stdin=CONFIGURATION)
        site["two"].succeed("cat >/etc/nixos/flake.nix", stdin=FLAKE)

        (folder := site.folder / "new").mkdir()
        reader, said = Reader(site, folder), {}
        with site.serve(registry(images), port=servers.MIRROR_PORT):
            for line in Reader.lines(PAGE):
                said[line] = reader.type(line)
                if line.startswith("kubegen init"):
                    (folder / "cluster.yaml").write_text(inventory + MIRROR)

        assert said["kubectl get nodes"].count(" Ready ") == 3
        assert "two: ok" in said["kubegen check"]
        assert site["two"].succeed("cat /etc/only-in-the-flake") == "carried over"
        assert [node.succeed("uname -n").strip() for node in site.nodes.values()] == list(site.nodes)
        with Writer(site) as writer:
            writer.wait_for_writes()
            assert site.kubegen("deploy", cwd=folder).stdout.count("unchanged") == 6
            writer.wait_for_writes()
        assert not writer.lost() and writer.longest_pause() <= LONGEST_PAUSE
