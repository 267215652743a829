"""The real MetalLB takes over from the nodes' addresses. It comes from a private registry."""

import json
import time

import pytest

from tests.lab import lab, workloads
from tests.lab.addons import servers
from tests.lab.cluster import Cluster
from tests.lab.registry import chart_files, image_files, serving
from tests.lab.waiting import eventually
from tests.lab.working import fetch
from tests.toolbox import go

from . import mirror
from .services import balanced, published

pytestmark = pytest.mark.long

REGISTRY = f"{servers.HOST}:{servers.REGISTRY_PORT}"
INVENTORY = f"""
name: pool
addons: {{ loadBalancer: true }}
registries:
  "*": {{ mirrors: "https://{REGISTRY}" }}
  "{REGISTRY}": {{ ca: outside.pem, credentialsFile: /root/pull }}
nodes:
  cp1:
    role: control-plane
    address: 192.0.2.11
    labels: {{ node.kubernetes.io/exclude-from-external-load-balancers: "" }}
  w1: {{ address: 192.0.2.21 }}
  w2: {{ address: 192.0.2.22 }}
"""
ADDRESS = "192.0.2.200"
LONGEST_OUTAGE = 10


@pytest.fixture
def cluster():
    lab.require()
    go.METALLB.source.require()
    with Cluster(INVENTORY, {"outside.pem": servers.CA.pem.decode()}) as cluster:
        cluster.up()
        for node in cluster.nodes.values():
            node.succeed("cat > /root/pull", stdin=servers.CREDENTIALS)
        yield cluster


def announcer(cluster):
    """The node whose card the outside has learnt for the address."""
    [entry] = json.loads(cluster.run("ip", "-json", "neighbour", "show", ADDRESS).stdout)
    cards = {node.succeed("cat /sys/class/net/eth1/address").strip(): node for node in cluster.nodes.values()}
    return cards[entry["lladdr"]]


def test_a_client_outside_reaches_it_again_soon_after_the_announcing_node_is_lost(cluster):
    [stable] = [pod for pod in workloads.web(cluster) if pod.node.name == "cp1"]
    cluster.kubectl("label", f"pod/{stable.name}", "stable=yes")
    service = balanced("shop", 80)
    service["spec"]["selector"] = {"stable": "yes"}
    cluster.apply(service)
    eventually(lambda: published(cluster, "shop") == {"192.0.2.21", "192.0.2.22"}, "the nodes' addresses", 60)

    preset = {"addresses": [f"{ADDRESS}-192.0.2.220"], "repository": f"oci://{REGISTRY}/charts"}
    cluster.inventory["addons"] = {"metallb": preset}
    cluster.switch(*cluster.nodes.values())
    eventually(lambda: not published(cluster, "shop"), "the nodes' addresses to be taken back", 60)

    files = image_files(mirror.images(cluster.kubegen("show", "--images").stdout.split()))
    files |= chart_files("charts/metallb", *mirror.packed("metallb", go.METALLB.version, cluster.folder))
    handler = serving(files, servers.CREDENTIALS)
    with cluster.serve(handler, servers.tls(cluster.folder), servers.REGISTRY_PORT):
        eventually(lambda: published(cluster, "shop") == {ADDRESS}, "an address from the pool", 400)
        cluster.kubectl("rollout", "status", "-n", "metallb-system", "daemonset/metallb-speaker")
    assert eventually(lambda: fetch(cluster.outside, ADDRESS, 80), "an answer", 90) == "cp1"
    eventually(
        lambda: "Applied serial" in cluster["cp1"].journal("kubegen-apply", 1), "the pool to be applied"
    )

    def members():
        log = cluster.kubectl(
            "logs", "-n", "metallb-system", "-lapp.kubernetes.io/component=speaker", "--tail=-1"
        )
        return log.count('"node event":"NodeJoin"') >= len(cluster.nodes) ** 2

    eventually(members, "the speakers to know each other", 120)
    fetch(cluster.outside, ADDRESS, 80)
    lost, since = announcer(cluster), time.monotonic()
    lost.block()
    with pytest.raises(OSError, match="timed out"):
        fetch(cluster.outside, ADDRESS, 80, timeout=0.5)
    eventually(lambda: fetch(cluster.outside, ADDRESS, 80, timeout=0.5), "another node to answer", 60, 0.05)
    print(f"No answer for {(outage := time.monotonic() - since):.1f} s")
    assert outage <= LONGEST_OUTAGE
    assert announcer(cluster) is not lost

    lost.unblock()
    metadata = {"name": "own", "namespace": "metallb-system"}
    own = {"apiVersion": "metallb.io/v1beta1", "kind": "IPAddressPool", "metadata": metadata}
    own["spec"] = {"addresses": ["192.0.2.230/32"]}
    eventually(lambda: cluster.apply(own) or True, "the webhook to answer")
    del cluster.inventory["addons"]
    cluster.switch(cluster["cp1"])
    eventually(
        lambda: not cluster.get("-n", "metallb-system", "secrets", "-lowner=helm")["items"], "MetalLB to go"
    )
    pools = cluster.get("-n", "metallb-system", "ipaddresspools")["items"]
    assert [pool["metadata"]["name"] for pool in pools] == ["own"], "the user's pool outlives the add-on"
