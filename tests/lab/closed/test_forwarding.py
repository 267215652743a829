"""A default cluster and its neighbours, with both firewalls and both families."""

import pytest

from tests.lab import programs, workloads
from tests.lab.applications.services import connects, deny_all
from tests.lab.cluster import Cluster
from tests.lab.network import OUTSIDE, host_port, ip
from tests.lab.waiting import eventually
from tests.lab.working import TellsTheClientItsAddress, dropped, fetch, routed_through
from tests.toolbox import program

pytestmark = pytest.mark.long

INVENTORY = """
name: closed
network: { pods: [10.244.0.0/16, "fd00:10:244::/56"] }
nodes:
  cp1: { role: control-plane, address: [192.0.2.11, "2001:db8::11"] }
  w1: { address: [192.0.2.21, "2001:db8::21"], modules: [nftables.nix] }
"""
FILTERING = """{
  networking.nftables.enable = true;
  networking.firewall.filterForward = true;
  networking.firewall.extraForwardRules = ''iifname { "docker0", "eth2", "br0" } accept'';
}"""
NODES = ("cp1", "w1")


@pytest.fixture(scope="module")
def cluster():
    with Cluster(INVENTORY, {"nftables.nix": FILTERING}) as cluster:
        yield cluster.up()


@pytest.fixture
def pods(cluster):
    return {pod.node.name: pod for pod in workloads.web(cluster)}


def answers(cluster, pod):
    """Whether the neighbour gets an answer from the pod, from a ClusterIP and from DNS, in each family."""
    service = workloads.manifest("v1", "Service", f"only-{pod.node.name}")
    service["spec"] = {"ipFamilyPolicy": "RequireDualStack", "ports": [{"port": 8080}]}
    service["spec"]["selector"] = {"node": pod.node.name}
    cluster.kubectl("label", "--overwrite", f"pod/{pod.name}", f"node={pod.node.name}")
    cluster.apply(service)
    addresses = [*pod.addresses, *cluster.get(f"service/only-{pod.node.name}")["spec"]["clusterIPs"]]
    eventually(lambda: all(connects(pod, address, 8080) for address in addresses), "the Service", 30)
    asks = [("wget", "-qO-", f"http://{host_port(address, 8080)}/") for address in addresses]
    asks.append(("nslookup", "-type=a", "kubernetes.default.svc.cluster.local", "10.96.0.10"))
    with routed_through(cluster, pod.node):
        return {
            not cluster.run("timeout", "2", program("busybox"), *ask, check=False).returncode for ask in asks
        }


@pytest.mark.threat("access to the network")
def test_a_neighbour_reaches_pods_services_and_dns_only_from_the_ranges_that_are_named(cluster, pods):
    for ranges, reached in (
        (["192.0.2.128/25", "2001:db8::/64"], True),
        (["192.0.2.0/25"], False),
        ([], False),
    ):
        cluster.inventory["network"]["reachableFrom"] = ranges
        cluster.switch(*cluster.nodes.values())
        assert [answers(cluster, pod) for pod in pods.values()] == [{reached}] * 2


def test_a_deny_all_policy_denies(cluster, pods):
    programs.require("kube-router")

    def reached():
        return {connects(pods[a], to, 8080) for a, b in (NODES, NODES[::-1]) for to in pods[b].addresses}

    assert reached() == {True}
    deny_all(cluster)
    try:
        eventually(lambda: reached() == {False}, "the policy to hold", 60)
    finally:
        cluster.kubectl("delete", "networkpolicies", "--all")
    eventually(lambda: reached() == {True}, "the policy to go", 60)


@pytest.mark.parametrize("name", NODES)
def test_node_ports_and_host_ports_stay_open_whichever_address_the_node_prefers(cluster, pods, name):
    node = cluster[name]
    spec = workloads.pod_spec(
        "exec httpd -f -p 8080 -h /etc", ports=[{"containerPort": 8080, "hostPort": 8099}]
    )
    spec["containers"][0]["command"][-1] = (
        "mkdir /www; echo hosted >/www/index.html; exec httpd -f -p 8080 -h /www"
    )
    cluster.apply(workloads.manifest("v1", "Pod", f"hosted-{name}", spec=spec | {"nodeName": name}))
    workloads.ready_pods(cluster, f"hosted-{name}", 1)
    # For a pod's address, the kernel prefers a source in fd00::/8, as one from a home router's SLAAC is.
    node.succeed(f"ip address add fd00:10::{NODES.index(name) + 1}/64 dev eth1 nodad")
    try:
        for address in node.addresses:
            assert (
                eventually(lambda a=address: fetch(cluster.outside, a, 8099), "the host port", 30) == "hosted"
            )
            assert {fetch(cluster.outside, address, workloads.NODE_PORT) for _ in range(40)} == set(NODES)
    finally:
        node.succeed(f"ip address delete fd00:10::{NODES.index(name) + 1}/64 dev eth1")


def attach(node, guest, link, number, gateway=True):
    """Gives the node a machine behind one of its bridges, with the addresses that end in `number`."""
    node.succeed(
        f"ip netns add {guest}",
        f"ip link add {guest} master {link} up type veth peer name eth0 netns {guest}",
        f"ip -n {guest} link set eth0 up",
        f"ip -n {guest} address add 172.17.0.{number}/24 dev eth0",
        f"ip -n {guest} address add fd17::{number}/64 dev eth0 nodad",
        *(f"ip -n {guest} route add default via {each}" for each in ("172.17.0.1", "fd17::1") if gateway),
    )


def reaches(node, guest, address, port):
    curl = f"/usr/bin/curl --silent --max-time 3 http://{host_port(address, port)}/"
    return node.execute(f"ip netns exec {guest} {curl}")[0] == 0


@pytest.fixture(params=NODES)
def node(cluster, request):
    node = cluster[request.param]
    routes = [
        f"{subnet} via {address}"
        for subnet, address in zip(("172.17.0.0/24", "fd17::/64"), node.addresses, strict=True)
    ]
    ip(cluster.namespace, *(f"route add {route}" for route in routes))
    yield node
    ip(cluster.namespace, *(f"route delete {route}" for route in routes))
    node.execute("systemctl stop guest")
    for name in ("first", "second", "docker0", "eth2", "br0"):
        node.execute(f"ip link delete {name} && ip netns delete {name}")


def serve(node, guest):
    node.succeed(
        f"systemd-run --unit=guest --collect ip netns exec {guest} /usr/bin/busybox httpd -f -p 8000"
    )


@pytest.mark.parametrize(("link", "routed"), [("docker0", True), ("eth2", False)])
def test_a_node_routes_for_its_own_guests_and_for_no_stranger(cluster, pods, node, link, routed):
    node.succeed(
        f"ip link add {link} up type bridge mcast_snooping 0",
        f"ip address add 172.17.0.1/24 dev {link}",
        f"ip address add fd17::1/64 dev {link} nodad",
    )
    attach(node, "first", link, 2)
    node.wait_until_succeeds("ip netns exec first /usr/bin/ping -c 1 -W 1 fd17::1", 20)
    with cluster.serve(TellsTheClientItsAddress) as port:
        assert {reaches(node, "first", address, port) for address in OUTSIDE.values()} == {routed}
    assert not any(reaches(node, "first", address, 8080) for address in pods[node.name].addresses)
    if not routed:
        serve(node, "first")
        for address in ("172.17.0.2", "fd17::2"):
            dropped(cluster.outside, address, 8000)


def test_guests_on_a_bridge_of_the_host_reach_each_other(node):
    node.succeed("ip link add br0 up type bridge mcast_snooping 0")
    node.succeed("ip address add 172.17.0.1/24 dev br0", "ip address add fd17::1/64 dev br0 nodad")
    attach(node, "first", "br0", 2, gateway=False)
    attach(node, "second", "br0", 3, gateway=False)
    serve(node, "second")
    for address in ("172.17.0.3", "fd17::3"):
        eventually(lambda a=address: reaches(node, "first", a, 8000), "the other guest", 15)
