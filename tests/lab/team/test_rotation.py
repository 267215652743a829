"""Encrypted keys and their rotation, on one cluster."""

import shutil

import pytest

from tests.lab.site import starts
from tests.lab.waiting import eventually
from tests.lab.workloads import manifest

from .team import HOST_KEY, Team, api_status

pytestmark = pytest.mark.long

NODES = """
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  cp2: {address: 10.0.0.12, role: control-plane}
  cp3: {address: 10.0.0.13, role: control-plane}
  w1: {address: 10.0.0.21}
"""
ROTATE = ("keys", "rotate", "--yes")


@pytest.fixture(scope="module")
def team():
    with Team(NODES) as team:
        team.inventory["keys"] = {"recipients": [team.identity_of("first"), team.identity_of("second")]}
        team.environment["KUBEGEN_IDENTITY"] = team.as_operator("first")["KUBEGEN_IDENTITY"]
        team.render()
        shutil.rmtree(team.folder / "data")  # the plain store that it began with
        team.switch_all()
        team["cp1"].succeed("kubegen-etcd bootstrap")
        team.wait_until_ready()
        yield team


def test_a_node_boots_from_its_ciphertext_on_a_wiped_root_and_cannot_read_anothers(team):
    node = team["w1"]
    node.succeed("rm -r /disk/keys; sync")
    node.crash()
    node.wipe()
    node.start()
    node.wait_until_succeeds("kubegen-health")
    assert node.failed_units() == []

    for name in ("w1", "cp1"):
        node.path(f"/root/{name}.age").write_bytes((team.flake / f"hosts/{name}/keys.age").read_bytes())
    node.succeed(f"/usr/bin/age -d -i {HOST_KEY} /root/w1.age > /dev/null")
    node.fail(f"/usr/bin/age -d -i {HOST_KEY} /root/cp1.age > /dev/null")


def test_a_second_operator_renders_and_deploys_from_a_fresh_clone(team):
    second = {"cwd": team.clone("clone"), "env": team.as_operator("second")}
    assert "no file changed" in team.kubegen("render", **second).stdout
    before = starts(team["w1"], "kubelet")
    inventory = second["cwd"] / "cluster.yaml"
    inventory.write_text(inventory.read_text().replace("10.0.0.21", "10.0.0.21\n    domain: example.org"))
    assert "it gains w1.example.org" in team.kubegen("render", **second).stdout
    team.kubegen(*team.deploy_words("w1"), **second)
    assert starts(team["w1"], "kubelet") != before
    assert "w1.example.org" in team["w1"].succeed(
        "/usr/bin/openssl x509 -text -in /disk/keys/kube/kubelet-server.pem"
    )
    shutil.copytree(second["cwd"], team.flake, dirs_exist_ok=True)  # as a pull would
    team.inventory["nodes"]["w1"]["domain"] = "example.org"


def test_a_rotation_that_is_killed_finishes_and_is_not_undone(team):
    stale = team.clone("stale")
    a_rotation_that_is_killed_at_each_step_finishes_and_disturbs_nobody(team)
    neither_a_stale_checkout_nor_a_rollback_brings_the_old_ca_back(team, stale)
    team.switch_all()
    team.wait_until_ready()


def a_rotation_that_is_killed_at_each_step_finishes_and_disturbs_nobody(team):
    team.kubectl("create", "secret", "generic", "old", "--from-literal=word=kept")
    account = {"name": "lasting", "annotations": {"kubernetes.io/service-account.name": "default"}}
    team.apply(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": account,
            "type": "kubernetes.io/service-account-token",
        }
    )
    pod = team.client()
    assert api_status(pod, "/token", "/ca.crt") == "200"
    old_kubeconfig = shutil.copy(team.kubeconfig, team.folder / "old.kubeconfig")
    team["cp1"].succeed("cp -rL /disk/keys/etcd /root/old-etcd")
    old_token = team.get("secret/lasting")["data"]["token"]

    assert "3. no node trusts the old keys" in team.kubegen("keys", "rotate", "--dry-run").stdout
    assert "not finished" not in team.kubegen("render", "--check").stderr
    with team.undisturbed() as writer:
        team.killed_at("Step trust", "pushing keys", "pushing keys", command=ROTATE)
        team.killed_at("Resuming", "Step use", "pushing keys", "waiting until", command=ROTATE)
        team.kubegen("kubeconfig", "--output", team.kubeconfig)
        writer.read_kubeconfig()
        team.killed_at("Resuming", "Step drop", command=ROTATE)
        team.kubegen(*ROTATE)
        team.kubegen("kubeconfig", "--output", team.kubeconfig)

    for address in ("10.0.0.11", "10.0.0.12", "10.0.0.13"):
        old = (f"--kubeconfig={old_kubeconfig}", f"--server=https://{address}:6443")
        assert "nodes" not in team.kubectl(*old, "get", "--raw=/api/v1", check=False)
        assert "nodes" in team.kubectl(old[1], "get", "--raw=/api/v1")
    health = "/usr/bin/curl -sf https://10.0.0.12:2379/health --cacert /disk/keys/etcd/ca.pem"
    health += " --cert {0}/healthcheck-client.pem --key {0}/healthcheck-client-key.pem"
    team["cp1"].succeed(health.format("/disk/keys/etcd"))
    team["cp1"].fail(health.format("/root/old-etcd"))

    assert team.get("secret/old")["data"] == {"word": "a2VwdA=="}
    assert team.get("secret/lasting")["data"]["token"] != old_token
    assert api_status(pod, token="/token") == "401"
    assert (api_status(pod), api_status(pod, ca="/ca.crt")) == ("200", "200")
    # CoreDNS has run all along, and must still hear of new Services.
    team.apply(manifest("v1", "Service", "new", spec={"clusterIP": "10.96.0.77", "ports": [{"port": 80}]}))
    eventually(lambda: "10.96.0.77" in pod.run("nslookup -type=a new.default.svc.cluster.local"), "DNS")
    team.kubegen("keys", "status")


def neither_a_stale_checkout_nor_a_rollback_brings_the_old_ca_back(team, checkout):
    node, stale = team["cp3"], {"cwd": checkout, "env": team.as_operator("second")}
    before = node.succeed("cat /disk/keys/kube/ca.pem"), starts(node, "etcd", "kube-apiserver")
    assert "epoch 4" in team.refusal("keys", "push", **stale)

    # Its system is still the one from before the rotation, with the old ciphertext.
    node.succeed("systemctl restart kubegen-keys-unseal")
    assert "Refusing keys of epoch 1" in node.journal("kubegen-keys-unseal")
    assert (node.succeed("cat /disk/keys/kube/ca.pem"), starts(node, "etcd", "kube-apiserver")) == before

    # Delivered by other means, they are neither loaded nor started with; the right ones fix that.
    worker = team["w1"]
    team.kubegen("keys", "export", "w1", "--to", team.folder / "old-keys", **stale)
    running = starts(worker, "kubelet")
    worker.succeed("rm -r /disk/keys")
    worker.copy_from_host(team.folder / "old-keys", "/disk/keys")
    worker.fail("kubegen-keys load")
    assert starts(worker, "kubelet") == running
    worker.succeed("systemctl restart kubelet")
    worker.fail("systemctl is-active kubelet")
    team.kubegen("render")
    worker.switch(team.systems("w1")["w1"])
    worker.wait_until_succeeds("kubegen-health")
