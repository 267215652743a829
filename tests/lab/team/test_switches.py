"""What a node does by itself with the keys and the versions that a switch brings."""

import pytest

from tests.lab.node import ACTIVATE
from tests.lab.operations.site import versions
from tests.site import ROOT

from .team import Team

pytestmark = pytest.mark.long

NODES = """
nodes:
  cp1: {address: 10.0.0.11, role: control-plane, schedulable: true}
  w1: {address: 10.0.0.21}
"""


@pytest.fixture(scope="module")
def team():
    with Team(NODES) as team:
        team.inventory["keys"] = {"recipients": [team.identity_of("first")]}
        team.environment["KUBEGEN_IDENTITY"] = team.as_operator("first")["KUBEGEN_IDENTITY"]
        team.switch_all()
        team.wait_until_ready()
        yield team


def test_a_removed_node_reboots_and_stays_out_until_it_is_given_keys(team):
    node = team["w1"]
    team.kubegen("remove", "w1", "--yes")
    node.shutdown()
    node.wipe()
    node.start()
    node.wait_for_unit("kubegen-keys-unseal")
    node.succeed("systemctl is-system-running --wait || true", "kubegen-keys load || true")
    assert node.succeed("find -L /disk/keys -name '*.pem'") == ""
    assert "was removed since" in node.journal("kubegen-keys-unseal")
    node.fail("systemctl is-active kubelet")
    assert [item["metadata"]["name"] for item in team.get("nodes")["items"]] == ["cp1"]

    team.kubegen("keys", "push", "w1")
    team.wait_until_ready()


def test_renewed_keys_are_delivered_when_a_switch_has_brought_them(team):
    team.kubegen("keys", "renew")
    assert "to deliver" in team.refusal("keys", "status")
    team.switch_all()
    for node in team.nodes.values():
        node.succeed("kubegen-keys load")
    team.wait_until_ready()
    team.status()
    team.kubegen("keys", "status")


@pytest.mark.parametrize(("version", "words"), [("1.33", "cannot go back to 1.33"), ("1.36", "would skip")])
def test_a_control_plane_refuses_a_switch_back_or_past_a_version(team, version, words):
    (team.flake / "versions.nix").write_text(versions(version))
    try:
        system = team.systems("cp1")["cp1"]
    finally:
        (team.flake / "versions.nix").write_text(versions("1.34"))
    assert words in team["cp1"].fail(f"{ACTIVATE} switch {system.path} 2>&1")
    team["cp1"].succeed("grep -x KUBERNETES=1.34 /etc/kubegen/node")


@pytest.mark.parametrize(("version", "status"), [("3.4.9", 1), ("3.5.0", 0), ("3.6.1", 0), ("3.7.0", 1)])
def test_a_member_asks_its_own_etcd_for_its_version(team, version, status):
    """The lab has only one etcd, so the next one is a stand-in."""
    node, script = team["cp1"], (ROOT / "modules/operations/versions.sh").read_text()
    node.succeed(f"printf '#!/bin/sh\\necho etcdctl version: {version}\\n' > /root/next; chmod +x /root/next")
    command = "NEXT_KUBERNETES= NEXT_ETCDCTL=/root/next bash -euo pipefail -s"
    assert node.execute(command, stdin=script)[0] == status
