"""One node, with iptables for both the firewall and kube-proxy; its settings and its keys."""

import json
import socket
import ssl
from decimal import Decimal

import pytest

from tests.toolbox import go
from tests.toolbox.sources import RUNC_MINOR

from . import workloads
from .cluster import Cluster
from .waiting import eventually
from .working import WorkingCluster

INVENTORY = """
name: solo
kubeProxy: { settings: { mode: iptables } }
nodes:
  box:
    role: control-plane
    address: 192.0.2.11
    labels: { tier: gold, dropped: "yes", node-role.kubernetes.io/storage: "" }
    taints: { dedicated: "storage:PreferNoSchedule" }
    kubelet:
      systemReserved: { cpu: 100m, memory: 500Mi }
      kubeReserved: { cpu: 150m, memory: 100Mi }
      extraMounts:
        - { source: /srv/first, target: /var/lib/volumes, propagation: rshared }
        - { source: /srv/$a b, target: /mnt/é €𝄞 }
"""


@pytest.fixture(scope="module")
def cluster():
    with Cluster(INVENTORY) as cluster:
        yield cluster.up()


@pytest.fixture
def box(cluster):
    return cluster["box"]


class TestWorking(WorkingCluster):
    firewall = "firewall.service"
    proxy_mode = "iptables"


def test_the_programs_are_the_pinned_ones(cluster, box):
    node = cluster.get("node/box")["status"]["nodeInfo"]
    server = json.loads(cluster.kubectl("get", "--raw=/version"))
    assert node["kubeletVersion"] == server["gitVersion"] == f"v{go.KUBERNETES.version}"
    assert node["containerRuntimeVersion"] == f"containerd://{go.CONTAINERD.version}"
    [member] = json.loads(box.succeed("kubegen-etcd ctl endpoint status --write-out=json"))
    assert member["Status"]["version"] == go.ETCD.version
    path = box.unit_property("containerd", "Environment").partition(" PATH=")[2].split()[0]
    assert box.succeed(f"PATH={path} runc --version").startswith(f"runc version {RUNC_MINOR}.")


def amount(quantity):
    for suffix, factor in {"m": Decimal("0.001"), "Ki": 2**10, "Mi": 2**20, "": 1}.items():
        if quantity.endswith(suffix):
            return int(quantity.removesuffix(suffix)) * factor
    raise AssertionError(quantity)


def settings_of(cluster):
    """What the real Node shows of the inventory's settings."""
    node = cluster.get("node/box")
    capacity, allocatable = node["status"]["capacity"], node["status"]["allocatable"]
    return {
        "reserved": [amount(capacity[each]) - amount(allocatable[each]) for each in ("cpu", "memory")],
        "labels": {
            name: value
            for name, value in node["metadata"]["labels"].items()
            if "/" not in name or name.startswith("node-role.")
        },
        "taints": {
            f"{each['key']}={each.get('value')}:{each['effect']}" for each in node["spec"].get("taints", ())
        },
    }


def seen_by_a_new_pod(cluster, name, path):
    cluster.apply(workloads.manifest("v1", "Pod", name, spec=workloads.pod_spec("exec sleep inf")))
    [pod] = workloads.ready_pods(cluster, name, 1)
    try:
        return pod.run(f"cat /host{path}")
    finally:
        cluster.kubectl("delete", f"pod/{name}")


def test_node_settings_show_on_the_node_and_follow_an_edit(cluster, box):
    role = "node-role.kubernetes.io"
    # With the kubelet's own threshold of 100Mi, which the lab's thresholds for the disks must not turn off.
    assert settings_of(cluster) == {
        "reserved": [amount("250m"), amount("700Mi")],
        "labels": {"tier": "gold", "dropped": "yes", f"{role}/storage": "", f"{role}/control-plane": ""},
        "taints": {"dedicated=storage:PreferNoSchedule"},
    }
    box.succeed("echo first > /srv/first/which", "mkdir /srv/second", "echo second > /srv/second/which")
    assert seen_by_a_new_pod(cluster, "before", "/var/lib/volumes/which") == "first"

    cluster.kubectl("label", "node/box", "by-hand=kept")
    settings = cluster.inventory["nodes"]["box"]
    settings["labels"] = {"tier": "silver", f"{role}/edge": ""}
    settings["taints"] = {"busy": "very:PreferNoSchedule"}
    settings["kubelet"]["systemReserved"] = {"cpu": "200m", "memory": "1Gi"}
    settings["kubelet"]["extraMounts"][0]["source"] = "/srv/second"
    cluster.switch(box)

    def followed():
        assert settings_of(cluster) == {
            "reserved": [amount("350m"), amount("1224Mi")],
            "labels": {"tier": "silver", "by-hand": "kept", f"{role}/edge": "", f"{role}/control-plane": ""},
            "taints": {"busy=very:PreferNoSchedule"},
        }
        return True

    eventually(followed, "the Node to follow the edit", 60)
    assert seen_by_a_new_pod(cluster, "after", "/var/lib/volumes/which") == "second"


def test_a_mount_may_have_any_name(box):
    assert box.succeed("echo here > '/srv/$a b/file'; cat '/mnt/é €𝄞/file'") == "here\n"


@pytest.mark.long
def test_a_deleted_label_and_taint_return(cluster):
    before = settings_of(cluster)
    (taint,) = before["taints"]
    cluster.kubectl("label", "node/box", "tier-")
    cluster.kubectl("taint", "node", "box", f"{taint}-")
    eventually(lambda: settings_of(cluster) == before, "them to return", 60)


def test_a_new_coredns_restarts_its_pods_and_frees_the_old_image(cluster, box):
    def image():
        (pod,) = cluster.get("--namespace=kube-system", "pods", "--selector=k8s-app=kube-dns")["items"]
        (status,) = pod["status"]["containerStatuses"]
        return status["ready"] and status["imageID"]

    def pinned():
        return box.succeed(
            """ctr -n k8s.io images list -q 'labels."io.cri-containerd.pinned"==pinned'"""
        ).split()

    old = eventually(image, "CoreDNS to be ready")
    # containerd copies the pin to the image's id only if it is there in time, as at a second load.
    box.succeed(f"ctr -n k8s.io images label {old} io.cri-containerd.pinned=pinned")
    before = pinned()
    newer = '{ pkgs, ... }: { kubegen.coredns.package = pkgs.coredns.overrideAttrs { NEWER = "yes"; }; }'
    cluster.add_module(box, "newer.nix", newer)
    cluster.switch(box)
    new = eventually(lambda: image() != old and image(), "CoreDNS to run from the new image", 90)
    assert set(before) - {old} <= set(pinned()) - {new}
    assert old not in pinned()


def test_the_key_watcher_does_not_restart_a_unit_that_has_begun_to_start(cluster, box):
    """It sees the kubelet skipped or queued, and acts only once that is in its ExecStartPre."""
    key, folder = (
        f"{box.system.facts['keyDir']}/kube/kubelet-client.pem",
        "/run/systemd/system/kubelet.service.d",
    )
    slow = "[Service]\nExecStartPre=/bin/sh -c 'echo >> /run/starts; exec sleep 3'"
    late = """#!/bin/sh
      /usr/bin/systemctl "$@" || exit
      if [ "$1 $3" = "show kubelet" ]; then
        /usr/bin/systemctl start --no-block kubelet
        until [ -e /run/starts ]; do /usr/bin/sleep 0.1; done
      fi"""
    box.succeed("mkdir -p /var/late; cat >/var/late/systemctl; chmod +x /var/late/systemctl", stdin=late)
    settings = box.succeed("grep -o '/nix/store/[^ ]*-settings.json' $(command -v kubegen-keys)").strip()
    box.succeed(f"mkdir -p {folder}; cat > {folder}/slow.conf; systemctl daemon-reload", stdin=slow)
    try:
        box.succeed("systemctl stop kubegen-keys kubelet", f"mv {key} /root/; systemctl start kubelet")
        box.succeed(
            f"mv /root/kubelet-client.pem {key}", f"PATH=/var/late:$PATH kubegen-node keys {settings} load"
        )
        box.wait_for_unit("kubelet")
        assert box.succeed("cat /run/starts") == "\n"
    finally:
        box.succeed(f"rm -r {folder}; systemctl daemon-reload; systemctl start kubegen-keys kubelet")
    cluster.wait_until_ready()


def test_a_secret_is_ciphertext_in_etcd(cluster, box):
    for kind in ("secret generic", "configmap"):
        cluster.kubectl("create", *kind.split(), "word", "--from-literal=word=swordfish")
    assert "swordfish" in box.succeed("kubegen-etcd ctl get /registry/configmaps/default/word")
    stored = box.succeed("kubegen-etcd ctl get /registry/secrets/default/word")
    assert "k8s:enc:" in stored
    assert "swordfish" not in stored


def test_the_api_server_refuses_a_kubelet_whose_certificate_is_not_its_own(cluster, box):
    [pod] = workloads.web(cluster)
    stem = f"{box.system.facts['keyDir']}/kube/kubelet-server"
    box.succeed(
        "/usr/bin/openssl req -x509 -newkey ed25519 -nodes -subj /CN=box -addext subjectAltName=IP:192.0.2.11"
        f" -out {stem}.pem -keyout {stem}-key.pem"
    )
    logs = f"kubegen-kubectl logs {pod.name} 2>&1"
    eventually(lambda: "unknown authority" in box.fail(logs), "the API server to refuse", 60)
    cluster.deliver_keys(box)
    box.wait_until_succeeds(logs, 60)


def test_a_missing_key_is_named_and_its_arrival_is_enough(cluster, box):
    key = f"{box.system.facts['keyDir']}/kube/apiserver-key.pem"
    box.succeed(f"rm {key}")
    box.crash()
    box.start()
    eventually(lambda: f"Missing key file: {key}" in box.journal("kubegen-keys"), "the file's name", 60)
    assert box.unit_property("kube-apiserver", "ActiveState") == "inactive"
    assert box.failed_units() == []
    cluster.deliver_keys(box)
    cluster.wait_until_ready()


def test_reissued_certificates_are_served_once_delivered(cluster, box):
    def served(port):
        # etcd wants a client certificate only after it has shown its own, as TLS 1.3 has it.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        with box.network(), tls.wrap_socket(socket.create_connection(("192.0.2.11", port), 5)) as connection:
            return connection.getpeercert(binary_form=True)

    stems = {6443: "kube/apiserver", 10250: "kube/kubelet-server", 2379: "etcd/server", 2380: "etcd/peer"}
    old = {port: served(port) for port in stems}
    cluster.kubegen("keys", "renew")
    cluster.deliver_keys(box)
    for port, stem in stems.items():
        new = ssl.PEM_cert_to_DER_cert(box.path(f"{box.system.facts['keyDir']}/{stem}.pem").read_text())
        assert new != old[port]
        eventually(lambda p=port, n=new: served(p) == n, f"{stem} to be served", 90)
    cluster.wait_until_ready()
