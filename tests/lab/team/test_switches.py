"""What a node does by itself with the keys and the versions that a switch brings."""

import pytest

from tests.lab import evaluate
from tests.toolbox import go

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
        team["cp1"].succeed("kubegen-etcd bootstrap")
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


def minor(build, step):
    major, _, number = build.minor.partition(".")
    return f"{major}.{int(number) + step}"


@pytest.mark.parametrize(("step", "words"), [(-1, "cannot go back to"), (2, "would skip")])
def test_a_control_plane_refuses_a_switch_back_or_past_a_version(team, step, words, tmp_path):
    """The check comes before any program of that version would run, so it is enough to claim it."""
    version = minor(go.KUBERNETES, step)
    (tmp_path / "claim.nix").write_text(f"""{{ lib, pkgs, ... }}: {{
      kubegen.cluster.kubernetesVersion = lib.mkForce "{version}";
      kubegen.packages.kubernetes = pkgs.kubernetes // {{ version = "{version}.0"; }};
    }}""")
    node, systems = team["cp1"], evaluate.hosts(team.flake, ["cp1"], tmp_path / "claim.nix")
    assert words in node.fail(f"{node.receive(systems['cp1'])} switch 2>&1")
    node.succeed(f"grep -x KUBERNETES={go.KUBERNETES.minor} /etc/kubegen/node")


@pytest.mark.parametrize(("step", "status"), [(-1, 1), (0, 0), (1, 0), (2, 1)])
def test_a_member_asks_its_own_etcd_for_its_version(team, step, status):
    """The lab has only one etcd, so the next one is a stand-in."""
    version = f"{minor(go.ETCD, step)}.0"
    node = team["cp1"]
    node.succeed(f"printf '#!/bin/sh\\necho etcdctl version: {version}\\n' > /root/next; chmod +x /root/next")
    settings = '{"kubernetes": null, "etcdctl": "/root/next"}'
    assert (
        node.execute("cat >/root/next.json; kubegen-node check-versions /root/next.json", stdin=settings)[0]
        == status
    )
