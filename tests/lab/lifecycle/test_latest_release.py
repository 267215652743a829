"""Nodes from before kubegen-node can be looked at, rolled back and removed, and are then taken over."""

import pytest

from tests.lab import programs
from tests.lab.release import LATEST, deployed_by_the_release
from tests.lab.site import running, table

pytestmark = pytest.mark.long

INVENTORY = """
name: inherited
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  w1: {address: 10.0.0.21}
  w2: {address: 10.0.0.22}
"""


def test_every_operation_works_before_the_first_deployment_and_after_it(tmp_path):
    programs.require("kube-router")
    with deployed_by_the_release(INVENTORY, tmp_path, LATEST) as site:
        site.wait_until_ready()
        site.kubectl("create", "configmap", "precious")
        first, site.tree = running(site["w1"]), tmp_path
        site.inventory["nodes"]["w1"]["kubelet"] = {"settings": {"maxPods": 77}}
        site.deploy("w1")
        site.tree = None
        site["w1"].fail("command -v kubegen-node")
        assert {row["state"] for row in site.status()["nodes"]} == {"Ready"}

        assert "kubegen-node is copied there first" in site.kubegen("rollback", "w1").stdout
        assert running(site["w1"]) == first
        site.kubegen("remove", "w2", "--yes")
        site["w2"].fail("test -e /sys/class/net/cni0", "systemctl is-active kubelet")
        site.forget("w2")

        assert set(table(site.deploy()).values()) == {"switched, healthy"}
        site.settle()
        site.kubectl("get", "configmap", "precious")
        assert table(site.kubegen("rollback", "w1").stdout) == {"w1": "switched, healthy"}
        site["w1"].fail("command -v kubegen-node")
