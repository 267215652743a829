"""What root on each kind of node can do, and what it cannot."""

import json
import shlex

import pytest

from tests.lab import workloads
from tests.lab.cluster import Cluster
from tests.lab.waiting import eventually
from tests.lab.working import dropped

pytestmark = pytest.mark.long

INVENTORY = """
name: threatened
network: { pods: 10.128.0.0/13 }
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
  vault: { address: 192.0.2.21, etcd: true, labels: { pool: vault } }
  w1: { address: 192.0.2.22, labels: { pool: web } }
"""
POLICY = "kubegen-node-limits"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(INVENTORY) as cluster:
        cluster.up().kubectl("create", "secret", "generic", "private", "--from-literal=word=only-for-pods")
        yield cluster


def as_w1(cluster, method, path, body=None, identity="kubelet-client"):
    """What the API answers to a key from the worker's disk. It changes nothing."""
    keys = f"{cluster['w1'].system.facts['keyDir']}/kube"
    login = f"--cacert {keys}/ca.pem --cert {keys}/{identity}.pem --key {keys}/{identity}-key.pem"
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    url = f"https://192.0.2.11:6443/api/v1/{path}" + "?dryRun=All" * bool(body)
    curl = f"/usr/bin/curl --silent {login} -X {method} -H Content-Type:{kind} --data-binary @- '{url}'"
    answer = json.loads(cluster["w1"].succeed(curl, stdin=json.dumps(body) if body else ""))
    return answer["message"] if answer["kind"] == "Status" else "allowed"


def patched(cluster, patch, node="w1"):
    """Tries it both ways, since a Node's status carries its labels and annotations too."""
    ways = ["/status"] + [""] * ("status" not in patch)
    return [as_w1(cluster, "PATCH", f"nodes/{node}{way}", patch) for way in ways]


def address(text, kind="InternalIP"):
    return {"status": {"addresses": [{"type": kind, "address": text}]}}


def labels(given):
    return {"metadata": {"labels": given}}


@pytest.mark.threat("root on a worker")
@pytest.mark.parametrize(
    "patch",
    [
        address("192.0.2.21"),
        address("192.0.2.11", "ExternalIP"),
        address("::ffff:192.0.2.21"),
        address("vault", "Hostname"),
        labels({"pool": "vault"}),
        labels({"pool": None}),
        labels({"kubernetes.io/hostname": "vault"}),
        {"metadata": {"annotations": {"kubegen.io/given": '{"taints": ["held:NoSchedule"]}'}}},
        {"metadata": {"annotations": {"alpha.kubernetes.io/provided-node-ip": "192.0.2.21"}}},
    ],
    ids=json.dumps,
)
def test_a_worker_cannot_claim_what_is_anothers_nor_instruct_the_agent(cluster, patch):
    assert [
        answer for answer in patched(cluster, patch) if f"{POLICY}' denied request: A node" not in answer
    ] == []


@pytest.mark.parametrize(
    "patch", [address("192.0.2.99"), labels({"pool": "web", "own": "yes"})], ids=json.dumps
)
def test_it_can_still_say_what_harms_no_other(cluster, patch):
    assert set(patched(cluster, patch)) == {"allowed"}


@pytest.mark.threat("root on a worker")
def test_a_worker_that_registers_anew_cannot_bring_anothers_range_or_pool(cluster):
    def registered(**fields):
        node = {"apiVersion": "v1", "kind": "Node"} | fields
        node["metadata"] = {"name": "w1"} | node.get("metadata", {})
        return as_w1(cluster, "POST", "nodes", node)

    assert "already exists" in registered(**labels({"pool": "web"})), "admission comes before the store"
    assert POLICY in registered(spec={"podCIDRs": cluster["vault"].system.facts["podRanges"]})
    assert POLICY in registered(**labels({"pool": "vault"}))
    assert POLICY in registered(**address("192.0.2.21"))


@pytest.mark.threat("root on a worker")
def test_a_worker_reads_pods_but_no_foreign_secret_and_reaches_neither_etcd_nor_other_nodes(cluster):
    assert as_w1(cluster, "GET", "pods", identity="network-policy") == "allowed"
    assert "forbidden" in as_w1(cluster, "GET", "namespaces/default/secrets/private")
    assert all("forbidden" in each for each in patched(cluster, labels({"a": "b"}), "vault"))
    dropped(cluster["w1"].network, "192.0.2.11", 2379)
    cluster["w1"].fail(f"test -e {cluster['w1'].system.facts['keyDir']}/etcd")


@pytest.mark.threat("root on a control plane")
def test_a_control_plane_can_do_anything_but_has_no_key_to_sign_with(cluster):
    plane = cluster["cp1"]
    assert plane.succeed("kubegen-kubectl auth can-i '*' '*' --all-namespaces").strip() == "yes"
    keys = list((cluster.folder / "data").glob("kubegen/*/authority/*ca-key.pem"))
    assert len(keys) == 3
    for key in keys:
        plane.fail(f"grep -RqF {shlex.quote(key.read_text().splitlines()[2])} /var/lib/kubegen /run/kubegen*")


@pytest.mark.threat("root on an etcd member, even one that is a worker")
def test_a_member_can_write_any_object(cluster):
    item = workloads.manifest("v1", "ConfigMap", "planted")
    item["metadata"]["namespace"] = "default"
    cluster["vault"].succeed(
        "kubegen-etcd ctl put /registry/configmaps/default/planted", stdin=json.dumps(item)
    )
    eventually(lambda: cluster.get("configmap/planted"), "the object", 30)


@pytest.mark.threat("an etcd snapshot")
def test_a_snapshot_shows_everything_but_secrets(cluster):
    cluster.kubectl("create", "configmap", "open", "--from-literal=word=for-all-to-read")
    cluster["cp1"].succeed("kubegen-snapshot print >/var/tmp/taken")
    content = cluster["cp1"].path("/var/tmp/taken").read_bytes()
    assert b"for-all-to-read" in content and b"/registry/secrets/default/private" in content
    assert b"only-for-pods" not in content


def test_the_limits_hold_among_a_thousand_nodes(cluster):
    """The API server bounds the length of an expression and the cost of running it."""
    for n in range(997):
        row = {"address": f"10.9.{n // 250}.{n % 250 + 1}", "labels": {"pool": "many", "rack": f"r{n}"}}
        cluster.inventory["nodes"][f"not-yet-installed-{n}"] = row
    (cluster.flake / "cluster.yaml").write_text(json.dumps(cluster.inventory))
    cluster.kubegen("render")
    cluster["cp1"].switch(cluster.evaluate(["cp1"])["cp1"])
    eventually(lambda: POLICY in patched(cluster, address("10.9.3.247"))[0], "the larger table", 90)
    assert POLICY in patched(cluster, labels({"rack": "r996"}))[0]
    assert set(patched(cluster, address("192.0.2.99"))) == {"allowed"}
