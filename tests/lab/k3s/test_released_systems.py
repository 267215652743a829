"""The first release's units split a cluster at k3s' own restore. Today's kubegen sees that, and mends it."""

import pytest

from tests.lab.release import deployed_by_the_release
from tests.lab.site import table

from .servers import keep, kept, one_cluster, restore_as_k3s_says

pytestmark = pytest.mark.long

INVENTORY = """
name: inherited
distribution: k3s
addons: {coredns: false}
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  cp2: {address: 10.0.0.12, role: control-plane}
  cp3: {address: 10.0.0.13, role: control-plane}
"""
KEYS = "/var/lib/kubegen/keys/k3s"
TOKENS = (f"--token-file={KEYS}/server-token", f"--agent-token-file={KEYS}/agent-token")


def test_a_split_is_reported_and_restored_and_the_cluster_taken_over(tmp_path):
    with deployed_by_the_release(INVENTORY, tmp_path) as site:
        keep(site["cp1"], "precious")
        site.kubegen("etcd", "snapshot", file := site.folder / "before.db")
        for node in site.nodes.values():  # as after any reboot
            node.succeed("systemctl restart kubegen-k3s")
            node.wait_until_succeeds("grep CLUSTER_INIT /run/kubegen-k3s/environment")
        restore_as_k3s_says(site, "cp1", ("cp2", "cp3"), *TOKENS)
        site["cp1"].succeed("systemctl start k3s")
        for name in site.nodes:
            one_cluster(site, name)

        site.render()
        for command in (["status"], site.deploy_words(), ["etcd", "snapshot"], ["remove", "cp2", "--yes"]):
            assert "the members are 3 separate clusters: cp1; cp2; cp3" in site.refusal(*command)
        site.kubegen("etcd", "restore", file, "--yes")
        one_cluster(site, *site.nodes)
        assert kept(site["cp3"]) == {"precious"}

        # The members that stay have no `kubegen-etcd` yet.
        site.machines("cp3")
        assert set(table(site.deploy()).values()) == {"switched, healthy"}
        one_cluster(site, *site.nodes)
        site.settle()
