"""Tests the key `nixpkgs`, and the flake inputs that follow from it."""

import pytest

from kubegen.render import inputs
from tests.site import cluster_of, described

UNSTABLE = "github:NixOS/nixpkgs/nixos-unstable"


@pytest.mark.parametrize(
    ("top", "nixpkgs", "kubernetes"),
    [
        ("kubernetesVersion: '1.35'", None, None),
        ("nixpkgs: nixos-unstable", UNSTABLE, None),
        ("nixpkgs: nixos-unstable\nkubernetesVersion: v1.36.1", UNSTABLE, "v1.36.1"),
        ("nixpkgs: nixos-unstable\nkubernetesVersion: 1.30", UNSTABLE, "v1.30.14"),
        ("nixpkgs: nixos-unstable\nkubernetesVersion: '1.50'", UNSTABLE, "v1.50.0"),
        ("nixpkgs: 26.05", "github:NixOS/nixpkgs/nixos-26.05", None),
        ("nixpkgs: 26.05\nkubernetesVersion: '1.35'", "github:NixOS/nixpkgs/nixos-26.05", "v1.35.12"),
        ("nixpkgs: 26.11", "github:NixOS/nixpkgs/nixos-26.11", "v1.36.8"),
        ("nixpkgs: 'git+file:///my/nixpkgs?ref=a'\ndistribution: k3s", "git+file:///my/nixpkgs?ref=a", None),
    ],
)
def test_what_the_flake_asks_for(top, nixpkgs, kubernetes):
    urls = {name: pin["url"] for name, pin in inputs.asked_for(cluster_of(described(top))).items()}
    assert urls.get("nixpkgs") == nixpkgs
    assert urls.get("kubernetes") == (kubernetes and f"github:kubernetes/kubernetes/{kubernetes}")


def test_a_name_that_is_no_channel_is_refused_and_so_is_the_key_beside_ones_own_flake(site):
    assert "neither a NixOS channel" in site.write(described("nixpkgs: nixpkgs-unstable")).refuses("validate")
    (site / "flake.nix").write_text("{ }")
    assert "chooses its nixpkgs" in site.write(described("nixpkgs: nixos-26.05\nflake: .")).refuses(
        "validate"
    )


def test_init_writes_it_and_the_flake_is_the_pinned_one(site):
    site.run("init")
    assert "\nnixpkgs: nixos-unstable\n" in (site / "cluster.yaml").read_text()
    site.render("--no-keys")
    assert "kubernetes/kubernetes" not in (site / "flake.nix").read_text()
    assert inputs.NIXPKGS.rev in (site / "flake.lock").read_text()


def test_a_flake_that_was_edited_does_not_follow_the_key_in_silence(site):
    site.write(described("nixpkgs: nixos-unstable")).render("--no-keys")
    (site / "flake.nix").write_text((site / "flake.nix").read_text() + "# mine\n")
    assert "warning" not in site.render("--no-keys")
    assert "its input nixpkgs is not what the inventory" in site.edit("unstable", "26.05").render("--no-keys")


def test_a_release_whose_go_cannot_compile_the_version_is_named(site):
    assert "too old a Go to compile 1.36" in site.write(described("nixpkgs: 25.11")).refuses(
        "validate", "--strict"
    )
    for works in ("kubernetesVersion: '1.35'", "distribution: k3s"):
        assert "too old" not in site.write(described(f"nixpkgs: 25.11\n{works}")).run("validate").output
