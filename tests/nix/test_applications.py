"""The keys for applications evaluate with real nixpkgs, also under k3s, and are off unless written."""

import pytest

from tests.site import described, example

from . import flakes

SEEN = """with hosts.{0}.config; system hosts.{0} // {{
  units = builtins.attrNames systemd.services;
  groups = builtins.attrNames kubegen.manifests.objects;
  inherit (kubegen.firewall) open;
  kept = builtins.attrNames kubegen.persistence.directories;
  k3s = kubegen.k3s.settings;
}}"""


def host(factory, inventory, name):
    found = flakes.evaluate(flakes.rendered(factory, inventory).folder, SEEN.format(name))
    assert found["warnings"] == []
    return found


@pytest.mark.parametrize(("name", "node", "has"), [("home", "one", True), ("single", "box", False)])
def test_a_host_is_closed_by_default_and_has_other_parts_only_if_asked(tmp_path_factory, name, node, has):
    found = host(tmp_path_factory, example(name), node)
    assert {"kube-router", "kubegen-policy", "kubegen-forwarding"} <= set(found["units"])
    parts = {"groups": ["kubegen-local-storage"], "kept": ["/var/lib/kubegen-volumes"]}
    assert {part in found[kind] for kind, names in parts.items() for part in names} == {has}
    assert "vxlan" not in found["open"]


def test_k3s_gets_the_folder_and_none_of_our_programs(tmp_path_factory):
    top = """
        distribution: k3s
        network: { policy: true, tunnel: vxlan }
        addons: { localStorage: { path: /srv/volumes }, metallb: { addresses: 192.0.2.64/28 } }
        defaults: { persistence: /persist }
    """
    found = host(tmp_path_factory, described(top), "cp1")
    assert found["k3s"]["default-local-storage-path"] == "/srv/volumes"
    assert "/srv/volumes" in found["kept"]
    assert "kube-router" not in found["units"]
    assert "kubegen-metallb" in found["groups"] and "kubegen-local-storage" not in found["groups"]
