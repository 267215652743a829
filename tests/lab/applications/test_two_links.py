"""Both families across a router with a strict reverse-path check; and the nodes' addresses for Services."""

import socket

import pytest

from tests.lab import workloads
from tests.lab.cluster import Cluster
from tests.lab.network import host_port
from tests.lab.waiting import eventually
from tests.lab.working import NFTABLES, WorkingCluster, dropped, fetch
from tests.toolbox import program

from .services import balanced, connects, published, refusal

pytestmark = pytest.mark.long

INVENTORY = """
name: racks
network: { tunnel: vxlan, pods: [10.244.0.0/16, "fd00:10:244::/56"] }
addons: { loadBalancer: true }
defaults: { modules: [nftables.nix] }
nodes:
  cp1: { role: control-plane, address: [192.0.2.11, "2001:db8::11"] }
  near: { address: [192.0.2.21, "2001:db8::21"], firewall: { allow: [{ port: 8081 }] } }
  remote: { address: [203.0.113.21, "2001:db8:2::21"] }
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(INVENTORY, NFTABLES) as cluster:
        yield cluster.up()


@pytest.fixture
def pods(cluster):
    return {pod.node.name: pod for pod in workloads.web(cluster)}


class TestWorking(WorkingCluster):
    firewall = "nftables.service"
    proxy_mode = "nftables"


def test_only_nodes_on_two_links_use_the_tunnel(pods):
    def devices(source, target):
        routes = (pods[source].node.succeed(f"ip route get {each}") for each in pods[target].addresses)
        return [route.partition(" dev ")[2].split()[0] for route in routes]

    assert devices("cp1", "near") == devices("near", "cp1") == ["eth1", "eth1"]
    assert devices("cp1", "remote") == devices("remote", "near") == ["kubegen4", "kubegen6"]


def test_the_router_drops_what_comes_from_a_pods_address(cluster):
    def count():
        return int(cluster.run(program("nft"), "list", "ruleset").stdout.partition("packets ")[2].split()[0])

    before, node = count(), cluster["remote"]
    source = node.system.facts["podRanges"][0].partition("/")[0]
    node.fail(f"/usr/bin/curl --silent --max-time 1 --interface {source} telnet://192.0.2.11:2379")
    assert count() > before


def test_full_size_packets_cross_the_router_whole(pods):
    near, remote = pods["near"], pods["remote"]
    assert near.run("cat /sys/class/net/eth0/mtu") == remote.run("cat /sys/class/net/eth0/mtu") == "1430"
    digest = near.run("head -c 3000000 /dev/urandom | tee /www/large | md5sum")
    for address, headers in zip(near.addresses, (28, 48), strict=True):
        remote.run(f"chroot /host /usr/bin/ping -c 2 -i 0.2 -W 3 -M do -s {1430 - headers} {address}")
        download = f"wget -q -T 10 -O - http://{host_port(address, 8080)}/large | md5sum"
        assert remote.run(download) == digest
        assert remote.node.succeed(f"/usr/bin/busybox {download}").strip() == digest


def test_pods_reach_every_kubelet_but_not_etcd(cluster, pods):
    for pod in pods.values():
        assert all(connects(pod, address, 10250) for each in pods.values() for address in each.node.addresses)
        assert not any(connects(pod, "192.0.2.11", port) for port in (2379, 2380))


def test_a_members_pod_cannot_borrow_its_address_for_etcd_on_another_link(pods):
    """The other way round, since only cp1's address would be let in."""
    pod, target = pods["cp1"], pods["remote"].node
    listen = "systemd-run --unit=listener-{0} /usr/bin/socat tcp-listen:{0},fork,reuseaddr /dev/null"
    rule = "/usr/sbin/nft add rule inet nixos-fw input-allow ip saddr 192.0.2.11 tcp dport 2378-2379 accept"
    target.succeed(listen.format(2378), listen.format(2379), rule)
    try:
        assert eventually(lambda: connects(pod, "203.0.113.21", 2378), "the other port", 20)
        assert not connects(pod, "203.0.113.21", 2379)
    finally:
        target.succeed("systemctl stop 'listener-*'", "systemctl reload nftables")


def test_a_deleted_tunnel_returns(pods):
    pods["remote"].node.succeed("ip link delete kubegen4", "ip link delete kubegen6")
    for address in pods["near"].addresses:
        assert (
            eventually(lambda a=address: pods["remote"].fetch(host_port(a, 8080)), "the tunnel", 30) == "near"
        )


class TestLoadBalancer:
    @pytest.fixture(autouse=True)
    def tidy(self, cluster, pods):
        yield
        cluster.kubectl("delete", "services", "--field-selector=spec.type=LoadBalancer")

    def test_a_client_outside_reaches_it_at_every_nodes_address(self, cluster):
        cluster.apply(balanced("shop", 8000), balanced("classy", 8001, loadBalancerClass="example.org/other"))
        every = {address for node in cluster.nodes.values() for address in node.addresses}
        eventually(lambda: published(cluster, "shop") == every, "the addresses", 60)
        for address in every:
            assert eventually(lambda a=address: fetch(cluster.outside, a, 8000), address, 30) in cluster.nodes
        assert published(cluster, "classy") == set()
        settled = cluster.get("service/shop")

        cluster.apply(balanced("private", 8004, loadBalancerSourceRanges=["203.0.113.0/24"]))
        eventually(lambda: fetch(cluster["remote"].network, "192.0.2.21", 8004), "an answer", 60)
        eventually(lambda: fetch(cluster.outside, "203.0.113.21", 8004), "an answer", 30)
        dropped(cluster.outside, "192.0.2.21", 8004)
        assert cluster.get("service/shop") == settled

    def test_a_local_one_has_only_the_nodes_with_its_pods(self, cluster, pods):
        cluster.kubectl("label", "--overwrite", f"pod/{pods['remote'].name}", "chosen=yes")
        service = balanced("local", 8002, externalTrafficPolicy="Local")
        service["spec"]["selector"] = {"chosen": "yes"}
        cluster.apply(service)
        eventually(
            lambda: published(cluster, "local") == set(cluster["remote"].addresses), "the addresses", 60
        )
        assert eventually(lambda: fetch(cluster.outside, "203.0.113.21", 8002), "an answer", 30) == "remote"

    def test_a_port_that_is_in_use_is_refused_with_an_event(self, cluster):
        cluster.apply(balanced("first", 8003))
        eventually(lambda: published(cluster, "first"), "the addresses", 60)
        with cluster["near"].network(), socket.create_server(("", 8081)):
            cluster.apply(balanced("api", 6443), balanced("second", 8003), balanced("hosts", 8081))
            assert refusal(cluster, "api") == "Port 6443/TCP is refused: the nodes use it for api."
            assert refusal(cluster, "second") == "Port 8003/TCP is refused: the Service default/first has it."
            assert (
                refusal(cluster, "hosts")
                == "Port 8081/TCP is refused: something answers there on 192.0.2.21."
            )
            assert not any(published(cluster, name) for name in ("api", "second", "hosts"))
        cluster.kubectl("delete", "service/first")
        eventually(lambda: published(cluster, "second") and published(cluster, "hosts"), "the free ports", 60)

        cluster.kubectl(
            "patch", "service/hosts", "--type=json", "-p=[{op: replace, path: /spec/ports/0/port, value: 22}]"
        )
        eventually(lambda: not published(cluster, "hosts"), "the addresses to be taken back", 30)
