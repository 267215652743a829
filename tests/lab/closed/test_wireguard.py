"""WireGuard between two links, in both families and with both firewalls.

The nodes share this machine's kernel, which may have no WireGuard. So wireguard-go stands in for it here, and
tests/nixos has the kernel's.
"""

import pytest

from tests.lab import lab, workloads
from tests.lab.applications.services import connects
from tests.lab.network import host_port
from tests.lab.site import Site, table
from tests.lab.waiting import eventually
from tests.lab.working import NFTABLES, WorkingCluster, containers, dropped, fetch

from . import wire

pytestmark = pytest.mark.long

INVENTORY = """
name: sites
network: { tunnel: wireguard, pods: [10.244.0.0/16, "fd00:10:244::/56"] }
defaults: { modules: [in-user-space.nix] }
nodes:
  cp1: { role: control-plane, address: [192.0.2.11, "2001:db8::11"] }
  near: { address: [192.0.2.21, "2001:db8::21"], modules: [in-user-space.nix, nftables.nix] }
  remote: { address: [203.0.113.21, "2001:db8:2::21"] }
"""
IN_USER_SPACE = """{ config, lib, pkgs, ... }: {
  systemd.services.kubegen-wireguard = lib.mkIf config.kubegen.wireguard.enable {
    # The unit's `ip` starts wireguard-go in place of the kernel's.
    serviceConfig.BindPaths = "/usr/bin/ip:/run/real/ip ${pkgs.writeShellScript "ip" ''
      [[ $* == "link add "*" type wireguard" ]] || exec /run/real/ip "$@"
      [[ -e /dev/net/tun ]] || { mkdir -p /dev/net && mknod /dev/net/tun c 10 200; }
      /usr/bin/systemd-run --collect /usr/bin/wireguard-go --foreground "$3"
      until [[ -S /run/wireguard/$3.sock ]]; do sleep 0.1; done
    ''}:/usr/bin/ip";
  };
}"""


@pytest.fixture(scope="module")
def cluster():
    lab.require()
    with Site(INVENTORY, NFTABLES | {"in-user-space.nix": IN_USER_SPACE}) as site:
        site.machines(*site.inventory["nodes"])
        site.deploy()
        site.wait_until_ready()
        yield site


@pytest.fixture
def pods(cluster):
    return workloads.web(cluster)


class TestWorking:
    test_pods_reach_each_other = WorkingCluster.test_pods_reach_each_other
    test_services = WorkingCluster.test_pods_reach_a_service_by_its_name_and_each_address
    test_node_ports = WorkingCluster.test_every_node_port_leads_to_every_pod
    test_from_inside = WorkingCluster.test_nodes_and_pods_reach_another_nodes_node_port
    test_the_api = WorkingCluster.test_pods_reach_the_api_through_its_service
    test_the_outside = WorkingCluster.test_pods_reach_the_outside_under_their_nodes_address
    test_webhooks = WorkingCluster.test_control_planes_reach_an_aggregated_api_and_a_webhook
    test_neighbours = WorkingCluster.test_a_neighbour_with_a_route_reaches_no_pod_or_service


def test_no_link_shows_what_pods_say(cluster, pods):
    with wire.captured(cluster) as frames:
        wire.talk(pods)
    assert wire.wireguard_packets(frames, 51820) and not wire.is_plain(frames)
    with wire.captured(cluster) as frames:  # the capture does see a payload that leaves the cluster
        eventually(lambda: fetch(cluster.outside, "192.0.2.21", workloads.NODE_PORT), "the NodePort", 30)
        cluster["remote"].succeed(f"curl --silent http://192.0.2.21:{workloads.NODE_PORT}/payload")
    assert wire.is_plain(frames)


def test_full_size_packets_arrive_whole_and_pods_do_not_reach_etcd(pods):
    source, target = pods[0], pods[-1]
    assert source.run("cat /sys/class/net/eth0/mtu") == "1420"
    for address, headers in zip(target.addresses, (28, 48), strict=True):
        source.run(f"chroot /host /usr/bin/ping -c 2 -i 0.2 -W 3 -M do -s {1420 - headers} {address}")
    for pod in pods:
        assert connects(pod, "192.0.2.11", 10250) and not connects(pod, "192.0.2.11", 2379)


def test_a_nodes_address_opens_no_pod_outside_the_tunnel(cluster, pods):
    pod = next(pod for pod in pods if pod.node.name == "near")
    cluster["cp1"].succeed(
        f"ip route add {pod.addresses[0]} via 192.0.2.21", "systemctl stop kubegen-masquerade"
    )
    try:
        dropped(cluster["cp1"].network, pod.addresses[0], 8080)
    finally:
        cluster["cp1"].succeed(f"ip route delete {pod.addresses[0]}", "systemctl start kubegen-masquerade")


def test_nothing_goes_in_the_clear_while_the_interface_is_gone_and_it_returns(cluster, pods):
    source, target = pods[0], pods[-1]
    source.node.succeed("systemctl stop kubegen-wireguard", "ip link delete kubegen-wg0")
    with wire.captured(cluster) as frames:
        for address in (target.addresses[0], target.node.addresses[0]):
            source.run(f"echo {wire.PAYLOAD} | chroot /host /usr/bin/socat -u - udp:{address}:9 || true")
    assert not wire.is_plain(frames)
    source.node.succeed("systemctl start kubegen-wireguard")
    for address in target.addresses:
        assert (
            eventually(lambda a=address: source.fetch(host_port(a, 8080)), "the tunnel", 60)
            == target.node.name
        )


def test_a_rotation_replaces_every_key_and_loses_next_to_no_packet(cluster, pods):
    def keys():
        return {
            line.split()[1]
            for n in cluster.nodes.values()
            for line in n.succeed("wg show all public-key").splitlines()
        }

    eventually(lambda: wire.talk(pods) or True, "the pods to talk", 60)
    before, source = keys(), next(pod for pod in pods if pod.node.name == "near")
    targets = [address for pod in pods if pod is not source for address in pod.addresses]
    for number, address in enumerate(targets):
        source.run(f"chroot /host /usr/bin/ping -q -i 0.2 {address} >/ping{number} 2>&1 &")
    cluster.kubegen("keys", "rotate", "wireguard", "--yes")
    counts = [
        line.split()
        for line in source.run("killall -INT ping; sleep 1; grep -h received /ping?").splitlines()
    ]
    print(counts)
    assert len(counts) == len(targets) and all(
        int(words[0]) - int(words[3]) <= 2 < int(words[0]) for words in counts
    )
    assert len(keys()) == len(before) == 3 and keys().isdisjoint(before)
    with wire.captured(cluster) as frames:
        wire.talk(pods)
    assert wire.wireguard_packets(frames, 51821) and not wire.is_plain(frames)


def test_it_goes_and_comes_under_running_pods(cluster, pods):
    running = [containers(node) for node in cluster.nodes.values()]
    for tunnel in ("vxlan", "wireguard"):
        cluster.inventory["network"]["tunnel"] = tunnel
        said = cluster.deploy()
        assert set(table(said).values()) == {"switched, healthy"}
        assert ("now encrypts pod traffic" in said) == (tunnel == "wireguard")
        with wire.captured(cluster) as frames:
            eventually(lambda: wire.talk(pods) or True, "the pods to talk", 60)
        assert wire.is_plain(frames) == (tunnel == "vxlan")
        for node in cluster.nodes.values():
            assert (
                ("kubegen-wg" in node.succeed("ls /sys/class/net"))
                == ("107:" in node.succeed("ip rule"))
                == (tunnel == "wireguard")
            )
    assert [containers(node) for node in cluster.nodes.values()] == running
