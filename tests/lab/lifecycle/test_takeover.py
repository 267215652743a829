"""A cluster that the first release has deployed, with its own code and nixos-rebuild, is taken over."""

import re
import time

import pytest

from tests.lab import programs, workloads
from tests.lab.applications.services import balanced, connects, deny_all, published
from tests.lab.release import deployed_by_the_release
from tests.lab.site import running, table
from tests.lab.working import dropped, routed_through

pytestmark = pytest.mark.long

INVENTORY = """
name: inherited
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  cp2: {address: 10.0.0.12, role: control-plane}
  cp3: {address: 10.0.0.13, role: control-plane}
  w1: {address: 10.0.0.21}
"""


@pytest.fixture
def site(tmp_path):
    programs.require("kube-router")
    with deployed_by_the_release(INVENTORY, tmp_path) as site:
        yield site


def has_gained_only_the_defaults(site):
    pods = workloads.web(site)
    site.apply(balanced("waiting", 8000))
    with routed_through(site, pods[0].node):
        dropped(site.outside, pods[0].addresses[0], 8080)
    assert connects(pods[0], pods[-1].addresses[0], 8080)
    deny_all(site)
    time.sleep(10)  # three rounds of the agent
    assert not connects(pods[0], pods[-1].addresses[0], 8080)
    assert not published(site, "waiting")
    names = site.kubectl("get", "namespaces,storageclasses,clusterroles,crds", "--output=name")
    assert not re.search("local-path|local-storage|metallb|gateway", names)
    for node in site.nodes.values():
        state = node.succeed(
            "ls -R /etc/systemd/system/ /sys/class/net /var/lib/kubegen*", "/usr/sbin/iptables-save"
        )
        assert not re.search("kubegen[46]|kubegen-wg|kubegen-volumes|8472", state)
    assert pods[0].run("cat /sys/class/net/eth0/mtu") == "1500"


def test_its_nodes_go_back_to_it_and_then_forward(site):
    assert "PROTOCOL" not in site["cp1"].succeed("cat /etc/kubegen/node"), "the release has no such fact"
    released = {name: running(node) for name, node in site.nodes.items()}
    site.wait_until_ready()
    with site.undisturbed():
        assert "MiB now" in site.kubegen("etcd", "defragment").stdout
        assert "MiB of 2 GiB" in site.refusal("status")
        site.inventory["scheduler"] = {"extraArgs": {"tls-sni-cert-key": "/no/such.crt,/no/such.key"}}
        site.render()
        assert "went back to its previous system, healthy" in site.refusal(*site.deploy_words("--timeout=30"))
        assert {name: running(node) for name, node in site.nodes.items()} == released

        del site.inventory["scheduler"]
        assert set(table(said := site.deploy()).values()) == {"switched, healthy"}
        for effect in ("enforces NetworkPolicy", "routes for no stranger", "refuses a kubelet that claims"):
            assert f"now {effect}" in said
        site.kubegen("status")
        has_gained_only_the_defaults(site)
        site.kubegen("rollback", "w1")
        assert running(site["w1"]) == released["w1"]
