"""Three control planes behind a VIP and two workers, with nftables for both the firewall and kube-proxy."""

import contextlib

import pytest

from .cluster import Cluster
from .members import DATA, MEMORY_OF_MEMBERSHIP, bootstraps_nothing, cluster_id, without
from .waiting import eventually
from .working import NFTABLES, WorkingCluster, dropped, second_address
from .writer import Writer

VIP = "192.0.2.10"
INVENTORY = f"""
name: ha
apiServer: {{ vip: {VIP} }}
defaults: {{ modules: [nftables.nix] }}
nodes:
  cp1: {{ role: control-plane, address: 192.0.2.11 }}
  cp2: {{ role: control-plane, address: 192.0.2.12 }}
  cp3: {{ role: control-plane, address: 192.0.2.13 }}
  w1: {{ address: 192.0.2.21 }}
  w2: {{ address: 192.0.2.22 }}
"""
KEYS = "/var/lib/kubegen/keys"
CURL = "curl --silent --show-error --http1.1 --max-time 20"  # etcd's peer port does not speak HTTP/2


@pytest.fixture(scope="module")
def cluster():
    with Cluster(INVENTORY, NFTABLES) as cluster:
        yield cluster.up(late=["cp1", "w2"])


class TestWorking(WorkingCluster):
    firewall = "nftables.service"
    proxy_mode = "nftables"


def keys(stem):
    return f"--cacert {KEYS}/kube/ca.pem --cert {KEYS}/kube/{stem}.pem --key {KEYS}/kube/{stem}-key.pem"


def status(node, arguments):
    return int(node.succeed(f"{CURL} --output /dev/null --write-out '%{{http_code}}' {arguments}"))


def test_etcd_refuses_every_key_of_a_worker(cluster):
    """From a control plane, so that it is not the firewall that refuses."""
    member, worker = cluster["cp1"], cluster["w1"]
    member.copy_from_host(worker.path(KEYS), "/tmp/worker")
    stems = [
        key.removesuffix("-key.pem") for key in member.succeed("find /tmp/worker -name '*-key.pem'").split()
    ]
    assert stems

    def ask(stem, port):
        identity = f"--cacert {KEYS}/etcd/ca.pem --cert {stem}.pem --key {stem}-key.pem"
        return f"{CURL} --fail {identity} https://192.0.2.12:{port}/version 2>&1"

    for port in (2379, 2380):
        assert "etcdserver" in member.succeed(ask(f"{KEYS}/etcd/peer", port))
        for stem in stems:
            member.fail(ask(stem, port))


@pytest.mark.parametrize("port", [2379, 2380])
def test_a_worker_cannot_reach_etcd(cluster, port):
    dropped(cluster["w1"].network, "192.0.2.11", port)


def test_the_kubelet_refuses_anonymous_requests(cluster):
    url = "https://192.0.2.21:10250/pods"
    assert status(cluster["cp1"], f"--cacert {KEYS}/kube/ca.pem {url}") == 401
    assert status(cluster["cp1"], f"{keys('apiserver-kubelet-client')} {url}") == 200


def test_a_kubelet_may_edit_its_own_node_and_no_other(cluster):
    def label(name, key):
        patch = f"""--request PATCH --data '{{"metadata": {{"labels": {{"{key}": "yes"}}}}}}'"""
        url = f"https://{VIP}:6443/api/v1/nodes/{name}"
        header = "--header Content-Type:application/merge-patch+json"
        return status(cluster["w1"], f"{keys('kubelet-client')} {patch} {header} {url}")

    assert label("w1", "edited") == 200
    assert label("w2", "edited") == 403
    assert label("w1", "node-role.kubernetes.io/control-plane") == 403


def test_a_member_whose_kernel_prefers_another_address_is_still_let_in(cluster):
    node = cluster["cp2"]
    with second_address(node, "192.0.2.112/24"):
        peer = f"--cacert {KEYS}/etcd/ca.pem --cert {KEYS}/etcd/peer.pem --key {KEYS}/etcd/peer-key.pem"
        for port in (2379, 2380):
            assert status(node, f"{peer} https://192.0.2.11:{port}/version") == 200
        assert status(node, f"{keys('apiserver-kubelet-client')} https://192.0.2.21:10250/pods") == 200


def vip_holders(cluster):
    running = (node for node in cluster.running("kube-apiserver") if node.running)
    return [node for node in running if node.succeed(f"ip address show to {VIP}")]


def test_writes_go_on_and_none_is_lost_whichever_control_plane_dies(cluster):
    spared = cluster.running("kube-apiserver")
    holders_killed = 0
    with contextlib.ExitStack() as stack:
        writers = [
            stack.enter_context(Writer(cluster, node)) for node in (None, cluster["w1"], cluster["w2"])
        ]
        while spared:
            [holder] = eventually(lambda: vip_holders(cluster), "the VIP to have a holder")
            victim = holder if holder in spared else spared[0]
            spared.remove(victim)
            holders_killed += victim is holder
            for writer in writers:
                writer.wait_for_writes()
            victim.crash()
            for writer in writers:
                writer.wait_for_writes(10, timeout=45)
            victim.start()
            victim.wait_until_succeeds("kubegen-kubectl get --request-timeout=5s --raw=/readyz")
    assert holders_killed
    cluster.wait_until_ready()
    assert [writer.lost() for writer in writers] == [set(), set(), set()]
    print("longest pauses, in seconds:", [round(writer.longest_pause(), 1) for writer in writers])


@pytest.mark.long
def test_a_reinstalled_member_rejoins(cluster):
    first, before, identity = cluster["cp1"], cluster.voters(), cluster_id(cluster["cp1"])
    first.crash()
    first.wipe()
    cluster.join(first)
    cluster.wait_until_ready()
    after = cluster.voters()
    assert {name for name in before if after[name] != before[name]} == {"cp1"}
    assert cluster_id(first) == identity


def test_two_wiped_members_of_three_found_nothing(cluster):
    first, second = cluster["cp1"], cluster["cp2"]
    with without(first, DATA, MEMORY_OF_MEMBERSHIP), without(second, DATA, MEMORY_OF_MEMBERSHIP):
        bootstraps_nothing(first, second)
        assert "cp3 already belongs to a cluster" in first.fail("kubegen-etcd bootstrap 2>&1")
    cluster.wait_until_ready()
