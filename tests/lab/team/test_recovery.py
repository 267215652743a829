"""The key store is gone. The kubelet here asks for its own certificates, so it has to follow by itself."""

import shutil

import pytest

from tests.lab.waiting import eventually
from tests.lab.workloads import manifest

from .team import Team, api_status

pytestmark = pytest.mark.long

SOLE = """
keys: {kubelets: bootstrap}
nodes:
  box: {address: 10.0.0.11, role: control-plane}
"""


@pytest.fixture
def team():
    with Team(SOLE) as team:
        yield team


def test_a_cluster_moves_to_new_keys_and_an_old_snapshot_still_restores(team):
    team.deploy()
    team.wait_until_ready()
    team.kubectl("create", "secret", "generic", "old", "--from-literal=word=kept")
    pod, snapshot = team.client(), team.folder / "old.db"
    team.kubegen("etcd", "snapshot", snapshot)
    old_kubeconfig = shutil.copy(team.kubeconfig, team.folder / "old.kubeconfig")
    shutil.rmtree(team.folder / "data")

    assert "keys rotate" in team.refusal("render")
    assert "--allow-downtime" in team.refusal("keys", "rotate", "--yes")
    assert not (team.folder / "data").exists()
    team.kubegen("keys", "rotate", "--yes", "--allow-downtime")

    team.kubegen("kubeconfig", "--output", team.kubeconfig)
    team.wait_until_ready()
    assert team.get("secret/old")["data"] == {"word": "a2VwdA=="}
    assert not team.kubectl(
        f"--kubeconfig={old_kubeconfig}", "--insecure-skip-tls-verify", "get", "no", check=False
    )
    assert (api_status(pod), api_status(pod, token="/token")) == ("200", "401")
    team.apply(manifest("v1", "Service", "new", spec={"clusterIP": "10.96.0.77", "ports": [{"port": 80}]}))
    eventually(lambda: "10.96.0.77" in pod.run("nslookup -type=a new.default.svc.cluster.local"), "DNS")
    team.kubegen("render", "--check")

    team.kubectl("delete", "secret/old")
    team.kubegen("etcd", "restore", snapshot, "--yes")
    assert team.get("secret/old")["data"] == {"word": "a2VwdA=="}
