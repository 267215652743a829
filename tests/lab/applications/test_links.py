"""`deploy` across a router. It asks the machines whether they share a link, before it changes anything."""

import json

import pytest

from tests.lab import lab, programs, workloads
from tests.lab.site import Site, running
from tests.lab.waiting import eventually
from tests.lab.working import WorkingCluster

from .services import balanced, connects, deny_all

pytestmark = pytest.mark.long

INVENTORY = """
name: apart
nodes:
  cp1: { role: control-plane, address: [192.0.2.11, "2001:db8::11"] }
  beside: { address: [198.18.0.21, "2001:db8:3::21"] }
  remote: { role: control-plane, etcd: false, address: [203.0.113.21, "2001:db8:2::21"] }
network: { pods: [10.244.0.0/16, "fd00:10:244::/56"] }
"""


def test_a_router_is_found_and_two_subnets_on_one_link_are_not_taken_for_one():
    with Site(INVENTORY) as site:
        site.machines(*site.inventory["nodes"])
        before = [running(node) for node in site.nodes.values()]
        said = site.refusal(*site.deploy_words())
        for address in site["cp1"].addresses:
            assert f"a router lies between cp1 ({address}) and remote\n" in said
        assert "network.tunnel: vxlan" in said and "Evaluating" not in said

        site.inventory["network"]["tunnel"] = "vxlan"
        site.inventory["apiServer"] = {"vip": "192.0.2.10"}
        site.render()
        said = site.refusal(*site.deploy_words())
        assert "and remote, so they cannot share the VIP" in said and "pod network" not in said

        del site.inventory["apiServer"]
        site.render()
        site["beside"].succeed("ip route add 192.0.2.0/24 dev eth1")
        assert "beside has cp1 on its link, but cp1 reaches beside through" in site.refusal(
            *site.deploy_words()
        )
        site["beside"].succeed("ip route delete 192.0.2.0/24 dev eth1")

        lines = site.following(*site.deploy_words("--dry-run"))
        assert next(line for line in lines if "VXLAN" in line) == "VXLAN joins 3 links: cp1; remote; beside\n"
        lines.close()
        assert [running(node) for node in site.nodes.values()] == before


GUARDED = """
name: guarded-racks
network: { tunnel: vxlan, policy: true }
kubeProxy: { settings: { mode: iptables } }
charts: { shop: { path: shop } }
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
  remote: { address: 203.0.113.21 }
"""
CHART = {
    "shop/Chart.yaml": "{ apiVersion: v2, name: shop, version: 1.0.0 }",
    "shop/templates/service.yaml": json.dumps(balanced("shop", 8000), indent=1),
}


def test_policies_hold_through_the_tunnel_with_iptables_and_reset_removes_both():
    lab.require()
    programs.require("kube-router")
    with Site(GUARDED, CHART) as site:
        site.machines(*site.inventory["nodes"])
        said = site.deploy()
        assert "VXLAN joins 2 links: cp1; remote" in said
        assert "warning: nothing gives the Service shop an address" in said

        pods, working = workloads.web(site), WorkingCluster()
        assert pods[0].run("cat /sys/class/net/eth0/mtu") == "1450"
        eventually(
            lambda: working.test_pods_reach_each_other(pods) is None, "the policies to know the pods", 30
        )
        working.test_pods_reach_a_service_by_its_name_and_each_address(site, pods)
        working.test_every_node_port_leads_to_every_pod(site, pods)
        working.test_pods_reach_the_api_through_its_service(pods)
        working.test_control_planes_reach_an_aggregated_api_and_a_webhook(site)
        assert not any(connects(pod, "192.0.2.11", 2379) for pod in pods)
        deny_all(site)
        eventually(lambda: not connects(pods[0], pods[1].addresses[0], 8080), "the policy to hold", 30)

        traces = "ls /sys/class/net; /usr/sbin/iptables-save; /usr/sbin/ipset list -name"
        words = ("kubegen4", "KUBE-ROUTER", "KUBE-DST")
        site["remote"].wait_until_succeeds("/usr/sbin/ipset list -name | grep KUBE-DST")
        assert all(word in site["remote"].succeed(traces) for word in words)
        site.kubegen("reset", "--all", "--yes")
        assert not any(word in site["remote"].succeed(traces) for word in words)
