"""The lab runs the minor versions that users get."""

import json

from tests.toolbox import go, nix
from tests.toolbox.sources import RUNC_MINOR

IN_THE_LAB = {
    "kubernetes": go.KUBERNETES.minor,
    "etcd": go.ETCD.minor,
    "containerd": go.CONTAINERD.minor,
    "coredns": go.COREDNS.minor,
    "cri-tools": go.CRI_TOOLS.minor,
    "runc": RUNC_MINOR,
    "kube-router": "2.7",  # network/policy-rules.sh knows its chains
}


def test_the_lab_has_the_minor_versions_of_nixpkgs():
    source = nix.on_disk(nix.tree("nixpkgs"))
    pkgs = f'import {source} {{ system = "x86_64-linux"; config = {{ }}; overlays = [ ]; }}'
    minors = f"with {pkgs}; map (each: lib.versions.majorMinor each.version) [ {' '.join(IN_THE_LAB)} ]"
    found = json.loads(nix.run("eval", "--impure", "--json", "--expr", minors).stdout)
    assert dict(zip(IN_THE_LAB, found, strict=True)) == IN_THE_LAB, "docs/testing.md says how to follow"


def test_the_previous_kubernetes_is_one_minor_version_behind():
    previous, current = (int(build.minor.split(".")[1]) for build in (go.PREVIOUS_KUBERNETES, go.KUBERNETES))
    assert previous + 1 == current
