"""Rendered flakes, the project's own, and a user's flake that takes the role modules in."""

import json
import shutil

import pytest

from tests.site import ROOT, Site, example
from tests.toolbox import nix

from . import flakes


def flake_check(folder):
    """It evaluates each host's `toplevel.drvPath` and each VM test."""
    result = nix.run("flake", "check", "--no-build", *flakes.overrides(folder), f"path:{folder}")
    assert "evaluation warning" not in result.stderr, result.stderr
    return result.stderr


def test_a_rendered_flake_passes_its_check_without_a_warning(tmp_path_factory):
    site = flakes.rendered(tmp_path_factory, (ROOT / "tests/fixtures/as-typed.yaml").read_text())
    log = flake_check(site.folder)
    assert log.count("checking NixOS configuration") == len(list(site.folder.glob("hosts/*/default.nix")))
    assert "checks.x86_64-linux.cluster" in log or "checks.aarch64-linux.cluster" in log


@pytest.mark.parametrize(
    ("name", "hosts"),
    [("ipv6-impermanent", "controller0 worker0"), ("dual-stack-external-etcd", "cp1 etcd1")],
)
def test_the_other_shapes_of_host_evaluate(tmp_path_factory, name, hosts):
    """These examples' VM tests are in the project's own check."""
    site = flakes.rendered(tmp_path_factory, example(name))
    found = flakes.evaluate(site.folder, f"map system (with hosts; [ {hosts} ])")
    for host, each in zip(hosts.split(), found, strict=True):
        assert f"nixos-system-{host}" in each["derivation"]


@pytest.mark.long
def test_the_projects_flake_passes_its_check(tmp_path):
    """Its hosts are examples/ha.yaml's."""
    shutil.copytree(
        ROOT, tmp_path / "flake", symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__")
    )
    log = flake_check(tmp_path / "flake")
    assert log.count("checking NixOS configuration") == 5
    assert "kubegen-" in log and log.count("vm-test-run") == 5


def test_nix_accepts_the_lock_as_written(site):
    """With a lock that did not match flake.nix, Nix would try to fetch the inputs anew."""
    site.write(example("ipv6-impermanent")).render()
    metadata = nix.run(
        "flake", "metadata", "--json", "--offline", "--no-update-lock-file", f"path:{site.folder}"
    )
    assert json.loads(metadata.stdout)["locks"] == json.loads((site / "flake.lock").read_text())


USERS_FLAKE = """
{
  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";
  inputs.impermanence = { url = "github:nix-community/impermanence"; flake = false; };
  outputs = { nixpkgs, impermanence, ... }:
    let
      host = name: modules: nixpkgs.lib.nixosSystem {
        modules = modules ++ [ "${impermanence}/nixos.nix" {
          nixpkgs.hostPlatform = "x86_64-linux";
          networking.hostName = name;
          boot.loader.systemd-boot.enable = true;
          fileSystems."/" = { device = "none"; fsType = "tmpfs"; };
          fileSystems."/persist" = { device = "/dev/sda1"; fsType = "ext4"; neededForBoot = true; };
          environment.persistence."/persist".directories = [ "/var/lib/nixos" "/var/log" ];
          system.stateVersion = "23.05";
        } ];
      };
    in {
      nixosConfigurations.attic = host "attic" [ CP1 { networking.nftables.enable = true; } ];
      nixosConfigurations.w1 = host "cellar" [ W1 { networking.useNetworkd = true; } ];
      nixosConfigurations.w2 = host "forgetful" [ ];
    };
}
"""
IN_USERS_FLAKE = """
name: home
flake: ..
defaults: { persistence: /persist }
nodes:
  cp1: { role: control-plane, address: "2001:db8::11", flakeAttr: attic }
  w1: { address: "2001:db8::21", modules: "my module.nix" }
  w2: { address: "2001:db8::22" }
  w3: { address: "2001:db8::23" }
"""


@pytest.mark.long
def test_role_modules_import_into_a_flake_that_has_hosts_and_check_evaluates_them(tmp_path):
    (tmp_path / "flake").mkdir()
    (tmp_path / "flake/flake.nix").write_text(USERS_FLAKE)
    site = Site(tmp_path, "flake/kubernetes").write(IN_USERS_FLAKE)
    (site / "my module.nix").write_text('{ warnings = [ "mine" ]; }')
    lines = [line for line in site.render().splitlines() if "nixosModules" in line]
    (tmp_path / "flake/flake.nix").write_text(
        USERS_FLAKE.replace("CP1", lines[0] + "\n").replace("W1", lines[1] + "\n")
    )

    site.environment |= {name: nix.environment()[name] for name in ("PATH", "NIX_CONFIG")}
    result = site.run("check", "--json", "--", *flakes.overrides(tmp_path / "flake"), status=1)
    verdicts = {verdict["node"]: verdict for verdict in json.loads(result.stdout)}
    assert list(verdicts) == ["cp1", "w1", "w2", "w3"], "in this flake any host may differ"
    assert (verdicts["cp1"]["warnings"], verdicts["w1"]["warnings"]) == ([], ["mine"]), verdicts
    assert "nixos-system-attic" in verdicts["cp1"]["derivation"]
    assert "nixos-system-cellar" in verdicts["w1"]["derivation"]
    assert "does not import nixosModules.w2" in verdicts["w2"]["error"]
    assert "attribute 'w3' missing" in verdicts["w3"]["error"]
