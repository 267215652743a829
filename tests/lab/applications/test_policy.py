"""NetworkPolicy by the real kube-router, on both firewalls, turned on and off by `deploy`."""

import pytest

from tests.lab import lab, programs, workloads
from tests.lab.network import host_port
from tests.lab.site import Site, table
from tests.lab.waiting import eventually
from tests.lab.working import NFTABLES, containers

from .services import connects, deny_all

pytestmark = pytest.mark.long

INVENTORY = """
name: guarded
network: { pods: [10.244.0.0/16, "fd00:10:244::/56"] }
nodes:
  cp1: { role: control-plane, address: [192.0.2.11, "2001:db8::11"] }
  w1: { address: [192.0.2.21, "2001:db8::21"], etcd: true, modules: [nftables.nix] }
"""
TRACES = "/usr/sbin/iptables-save; /usr/sbin/ip6tables-save; /usr/sbin/ipset list -name"


@pytest.fixture(scope="module")
def site():
    lab.require()
    programs.require("kube-router")
    with Site(INVENTORY, NFTABLES) as site:
        site.machines(*site.inventory["nodes"])
        site.deploy()
        yield site


def turn(site, on):
    site.inventory["network"]["policy"] = on
    return set(table(site.deploy("--allow-downtime")).values())


def reachable(pods):
    """For each way between two pods, and each family."""
    pairs = [(pod, other) for pod in pods for other in pods if other is not pod]
    return {connects(pod, address, 8080) for pod, other in pairs for address in other.addresses}


@pytest.fixture
def pods(site):
    yield workloads.web(site)
    site.kubectl("delete", "networkpolicies", "--all")


def test_it_is_turned_on_and_off_under_running_pods(site, pods):
    turn(site, False)
    running = [containers(node) for node in site.nodes.values()]
    deny_all(site)
    assert reachable(pods) == {True}

    assert turn(site, True) == {"switched, healthy"}
    eventually(lambda: reachable(pods) == {False}, "the policy to hold", 60)
    for node in site.nodes.values():
        node.succeed("systemctl stop kube-router")
    assert reachable(pods) == {False}
    assert "kube-router is not running" in site.refusal("status")
    for node in site.nodes.values():
        node.succeed("systemctl start kube-router")
    site.settle()

    assert turn(site, False) == {"switched, healthy"}
    assert reachable(pods) == {True}
    for node in site.nodes.values():
        assert not any(
            word in node.succeed(TRACES) for word in ("KUBE-ROUTER", "NWPLCY", "POD-FW", "KUBE-DST")
        )
        node.fail(f"test -e {node.system.facts['keyDir']}/kube/network-policy.pem")
    assert "kubegen:network-policy" not in site.kubectl("get", "clusterroles")
    assert [containers(node) for node in site.nodes.values()] == running


def test_no_port_of_a_node_opens_to_pods_with_either_firewall(site, pods):
    turn(site, True)
    for pod, firewall in zip(
        sorted(pods, key=lambda pod: pod.node.name), ("firewall", "nftables"), strict=True
    ):
        pod.node.wait_until_succeeds(f"/usr/sbin/iptables-save | grep 'KUBE-ROUTER-INPUT.*{pod.name}'")
        for _ in range(2):
            assert connects(pod, pod.node.addresses[0], 10250)
            for address in (address for node in site.nodes.values() for address in node.addresses):
                assert not any(connects(pod, address, port) for port in (2379, 2380, 20244)), address
            pod.node.succeed(f"systemctl reload {firewall}")


def test_a_policy_also_holds_towards_the_pods_own_node(site, pods):
    turn(site, True)
    spec = {"podSelector": {}, "policyTypes": ["Egress"]}
    site.apply(workloads.manifest("networking.k8s.io/v1", "NetworkPolicy", "stay-in", spec=spec))
    for pod in pods:
        eventually(lambda p=pod: not connects(p, p.node.addresses[0], 10250), "the policy to hold", 60)
        url = f"http://{host_port(pod.addresses[0], 8080)}/"
        assert pod.node.succeed(f"/usr/bin/curl --silent --max-time 3 {url}").strip() == pod.node.name


def test_the_tunnel_comes_and_goes_under_running_pods_too(site, pods):
    for tunnel, found in (("vxlan", True), (None, False)):
        site.inventory["network"]["tunnel"] = tunnel
        site.deploy("--allow-downtime")
        assert reachable(pods) == {True}
        for node in site.nodes.values():
            assert ("kubegen6" in node.succeed("ls /sys/class/net")) is found


def test_its_identity_can_read_and_no_more(site):
    turn(site, True)

    def may(*what):
        return site.kubectl("auth", "can-i", "--as=kubegen:network-policy", "-A", *what, check=False).split()[
            0
        ]

    assert [may("list", "pods"), may("list", "secrets"), may("patch", "nodes")] == ["yes", "no", "no"]
