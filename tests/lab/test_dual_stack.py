"""Both families, IPv6 first, with etcd on its own host: an nftables firewall, and kube-proxy on iptables."""

import pytest

from .cluster import Cluster
from .working import NFTABLES, WorkingCluster, second_address

pytestmark = pytest.mark.long

INVENTORY = """
name: dual
network:
  pods: ["fd00:10:244::/56", 10.244.0.0/16]
  services: ["fd00:10:96::/112", 10.96.0.0/16]
  domain: dual.internal
kubeProxy: { settings: { mode: iptables } }
defaults: { modules: [nftables.nix] }
nodes:
  etcd1: { role: etcd, address: [192.0.2.5, "2001:db8::5"] }
  cp1: { role: control-plane, etcd: false, address: [192.0.2.11, "2001:db8::11"] }
  w1: { address: [192.0.2.21, "2001:db8::21"] }
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(INVENTORY, NFTABLES) as cluster:
        yield cluster.up(late=["etcd1"])


class TestWorking(WorkingCluster):
    firewall = "nftables.service"
    proxy_mode = "iptables"


def test_a_control_plane_whose_kernel_prefers_another_address_is_still_let_in(cluster):
    node = cluster["cp1"]
    with second_address(node, "2001:db8::abcd/64"):
        node.succeed("systemctl restart kube-apiserver")
        cluster.wait_until_ready()
