"""The modules without the generator."""

import re
import shutil

import pytest

from tests.site import ROOT

from . import flakes

FLAKE = """{
  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";
  outputs = { nixpkgs, ... }: {
    nixosConfigurations = builtins.mapAttrs
      (name: module: nixpkgs.lib.nixosSystem {
        system = "x86_64-linux";
        modules = [ ./modules ./modules/flake/placeholder.nix module { networking.hostName = name; } ];
      })
      {
        cp1 = ./modules.nix;
        w1 = ./modules.nix;
        bare.kubegen = { kubelet.enable = true; cluster.apiServers = [ "192.0.2.11" ]; };
      };
  };
}"""
OWN = """{ kubegen = {
  coredns.enable = false;
  pod-network.enable = true;
  cluster.network = { cni = "none"; dns = "10.96.0.10"; };
}; }"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    for top in ("modules", "node"):
        shutil.copytree(ROOT / top, folder / top)
    shutil.copy(ROOT / "examples/modules.nix", folder)
    (folder / "flake.nix").write_text(FLAKE)
    return flakes.evaluate(
        folder,
        f"""{{
          example = map (host: system host // {{ inherit (host.config.kubegen.keys) consumers; }})
            [ hosts.cp1 hosts.w1 ];
          bare = hosts.bare.config.warnings;
          own = (extended hosts.bare {OWN}).config.warnings;
        }}""",
    )


def test_the_example_evaluates_and_the_manual_lists_its_key_files(found):
    assert [host["warnings"] for host in found["example"]] == [[], []]
    listed = set(re.findall(r"^\| `(.*?)`", (ROOT / "docs/reference/keys.md").read_text(), re.MULTILINE))
    needed = {file for host in found["example"] for files in host["consumers"].values() for file in files}
    assert len(needed) > 30
    assert {re.sub(r"-key\.pem$", ".pem", file) for file in needed - listed} <= listed


def test_a_host_without_dns_or_a_pod_network_warns_unless_that_was_chosen(found):
    dns, network = found["bare"]
    assert "no cluster DNS" in dns
    assert "no pod network" in network
    assert found["own"] == []
