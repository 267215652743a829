"""`reset` and `remove` leave a machine as it was before, on a cluster of their own."""

import pytest

from tests.lab import workloads
from tests.lab.site import Site, table
from tests.lab.writer import Writer

pytestmark = pytest.mark.long

INVENTORY = """
name: first
apiServer: {vip: 10.0.0.10}
kubeProxy: {settings: {mode: %s}}
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  w1: {address: 10.0.0.21}
  w2: {address: 10.0.0.22, ssh: {user: admin}}
"""
# All but the system's own firewall, which stays with the system.
TRACES = r"""
export PATH=/usr/sbin:/usr/bin
ip -brief link | cut -d ' ' -f 1; ip -brief -4 address | tr -s ' '; ip route; ip netns
nft list tables | grep -Ev 'ip6? (filter|nat|mangle|raw)$' || true
{ iptables-save; ip6tables-save; } | grep -E 'KUBE|CNI' || true
findmnt --raw --noheadings --output TARGET | grep -E 'kubelet|containerd|netns/' || true
ps -eo comm | grep -E 'kube|etcd|containerd|pause|coredns|haproxy|keepalived|httpd' || true
cd /var/lib
find kubelet kubegen cni containerd etcd/member ! -type d ! -name epoch ! -name '.*' 2>/dev/null || true
"""


@pytest.mark.parametrize("mode", ["nftables", "iptables"])
def test_machines_that_were_reset_take_a_new_cluster(mode):
    with Site(INVENTORY % mode) as site:
        site.machines(*site.inventory["nodes"])
        clean = {name: node.succeed(TRACES) for name, node in site.nodes.items()}
        site.deploy()
        # Each pod has its node's root mounted. A mounted volume must be let go of, and never emptied.
        workloads.web(site)
        for node in site.nodes.values():
            node.succeed("mkdir /var/precious '/var/lib/kubelet/a volume'; echo data >/var/precious/file")
            node.succeed("mount --bind /var/precious '/var/lib/kubelet/a volume'")
        assert all(node.succeed(TRACES) != clean[name] for name, node in site.nodes.items())

        assert "Aborted" in site.refusal("reset", "w2", input="n\n")
        with site.undisturbed():
            site.kubegen(*(("reset", "w2") if mode == "nftables" else ("remove", "w2")), "--yes", "--force")
        assert site["w2"].succeed(TRACES) == clean["w2"]
        assert len(site.get("nodes")["items"]) == 2

        assert (
            "its etcd data are in /var/lib/etcd/member.reset-"
            in site.kubegen("reset", "--all", input="y\n").stdout
        )
        site.kubegen("reset", "--all", "--yes")
        for name, node in site.nodes.items():
            assert node.succeed(TRACES) == clean[name]
            assert node.succeed("cat /var/precious/file") == "data\n"
        site["cp1"].succeed("test -d /var/lib/etcd/member.reset-*/wal")

        # Once another cluster altogether, and once the same keys and systems.
        if mode == "nftables":
            site.inventory |= {"name": "second", "network": {"pods": "10.99.0.0/16"}}
            site.render("--new-cluster")
            site.kubeconfig.unlink()
            site.kubegen("kubeconfig", "--output", site.kubeconfig)
        with Writer(site) as writer:
            assert set(table(site.deploy()).values()) == {"switched, healthy"}
            writer.wait_for_writes()
        assert not writer.lost()
        assert not site.get("daemonsets,deployments")["items"]
        workloads.web(site)
        site.settle()
