"""A sole server, with no command of kubegen's but those that make files."""

from tests.lab.cluster import Cluster

from .servers import STATE, has_data, keep, kept, one_cluster, said

INVENTORY = """
name: small
distribution: k3s
k3s: {settings: {embedded-registry: true}}
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
"""


def test_a_server_starts_a_cluster_only_when_it_is_told_to():
    with Cluster(INVENTORY) as cluster:
        cluster.join(node := cluster["cp1"])
        said(node, "Waiting for a server to join")
        assert not has_data(node)
        node.succeed("kubegen-etcd bootstrap")
        before = one_cluster(cluster, "cp1")
        # The operator's kubeconfig is older than the cluster, so k3s has taken our CAs.
        assert cluster.kubectl("get", "--raw=/readyz") == "ok"
        keep(node, "first")
        setting = node.succeed("cat /etc/rancher/k3s/config.yaml.d/*mirrors.yaml")
        assert node.succeed(f"cat {setting.removeprefix('private-registry: ')}") == '{"mirrors":{"*":{}}}'

        node.succeed("echo 'mirrors: {}' >/etc/rancher/k3s/registries.yaml; systemctl restart k3s")
        assert one_cluster(cluster, "cp1") == before and kept(node) == {"first"}
        node.fail("grep -r private-registry /etc/rancher/k3s/config.yaml.d")

        node.succeed(f"systemctl stop k3s; rm -r {STATE}/db /etc/rancher/node/password; systemctl start k3s")
        said(node, "Waiting for a server to join")
        assert not has_data(node)
        assert "was a member before" in node.fail("kubegen-etcd bootstrap 2>&1")
        node.succeed("kubegen-etcd bootstrap --force")
        one_cluster(cluster, "cp1")
        assert not kept(node)
