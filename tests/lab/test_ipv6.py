"""IPv6 only, on hosts that keep only what is persisted: an iptables firewall, and kube-proxy on nftables."""

import pytest

from . import workloads
from .cluster import Cluster, in_parallel
from .node import Node
from .waiting import eventually
from .working import WorkingCluster, containers

pytestmark = pytest.mark.long

INVENTORY = """
name: six
apiServer: { vip: "2001:db8:7::10" }
defaults: { persistence: /disk, keyDir: /.persist/keys }
nodes:
  cp1: { role: control-plane, address: "2001:db8:7::11" }
  cp2: { role: control-plane, address: "2001:db8:7::12" }
  cp3: { role: control-plane, address: "2001:db8:7::13" }
  w1: { address: "2001:db8:7::21" }
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(INVENTORY) as cluster:
        yield cluster.up()


class TestWorking(WorkingCluster):
    firewall = "firewall.service"
    proxy_mode = "nftables"


def test_a_power_cut_that_wipes_every_root_loses_nothing(cluster):
    def identities():
        items = cluster.get("nodes,daemonsets,services,secrets")["items"]
        return {item["metadata"]["uid"]: item.get("data") for item in items}, cluster.voters()

    workloads.web(cluster)
    cluster.kubectl("create", "secret", "generic", "kept", "--from-literal=word=kept")
    before = identities()
    nodes = cluster.nodes.values()
    for node in nodes:
        node.succeed("touch /etc/forgotten /var/lib/forgotten")
    in_parallel(Node.crash, nodes)
    in_parallel(Node.wipe, nodes)
    in_parallel(Node.start, nodes)
    cluster.wait_until_ready()

    assert identities() == before
    for node in nodes:
        node.fail("test -e /etc/forgotten", "test -e /var/lib/forgotten")
        assert node.failed_units() == []
        eventually(lambda n=node: containers(n), f"containers on {node.name}")
    for pod in workloads.web(cluster):
        assert eventually(lambda p=pod: p.fetch("web"), "the Service") in cluster.nodes


def test_a_volume_is_released_when_the_kubelets_folder_is_persisted(cluster):
    """The kubelet mounts a local block or file-system volume once for the node, as it does a CSI volume, and
    releases it only if nothing else seems to use it. A mount's echo under the persisted folder would."""
    node = cluster["w1"]
    node.succeed(
        "mountpoint /var/lib/kubelet", "mkdir -p /srv/volume", "mount -t tmpfs lab-volume /srv/volume"
    )
    claim = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    on_w1 = {"key": "kubernetes.io/hostname", "operator": "In", "values": ["w1"]}
    volume = claim | {
        "capacity": {"storage": "1Mi"},
        "local": {"path": "/srv/volume"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_w1]}]}},
    }
    pod = workloads.pod_spec("exec sleep inf", volumeMounts=[{"name": "data", "mountPath": "/data"}])
    pod["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    request = {"resources": {"requests": {"storage": "1Mi"}}}
    cluster.apply(workloads.manifest("v1", "PersistentVolume", "data", spec=volume))
    cluster.kubectl(
        "wait", "--for=jsonpath={.status.phase}=Available", "--timeout=90s", "persistentvolume/data"
    )
    cluster.apply(
        workloads.manifest("v1", "PersistentVolumeClaim", "data", spec=claim | request),
        workloads.manifest("v1", "Pod", "user", spec=pod),
    )

    def mounts():
        return node.succeed("findmnt --list --noheadings --output TARGET --source lab-volume").split()

    workloads.ready_pods(cluster, "user", 1)
    assert [path for path in mounts() if path.startswith("/var/lib/kubelet/")]
    assert not [path for path in mounts() if path.startswith("/disk/")]
    cluster.kubectl("delete", "pod/user")
    eventually(lambda: mounts() == ["/srv/volume"], "the volume's release", 60)
