"""A deployment that would undo newer work, or leave a node cut off, is refused."""

import json
import shutil

import pytest

from tests.lab.agent.harness import item
from tests.lab.site import Site
from tests.lab.waiting import eventually

pytestmark = pytest.mark.long

INVENTORY = """
name: pair
defaults:
  ssh: { connectionTimeout: 3s, retryTimeout: 4s }
nodes:
  cp1: { role: control-plane, address: 10.0.0.11 }
  w1: { address: 10.0.0.21 }
"""


@pytest.fixture(scope="module")
def site():
    with Site(INVENTORY) as site:
        site.machines("cp1", "w1")
        site.deploy()
        yield site


def names(site, kind):
    return {found["metadata"]["name"] for found in site.get(kind)["items"]}


def test_the_clone_that_is_behind_is_refused_and_a_revert_goes_through(site):
    first, second = site.flake, site.folder / "second"

    def git(folder, *words):
        site.run("git", "-C", folder, "-c", "user.name=lab", "-c", "user.email=lab@example.org", *words)

    def commit():
        git(first, "add", "--all")
        git(first, "commit", "--message=change")

    git(first, "init")
    try:
        commit()
        git(site.folder, "clone", first, second)
        site.inventory["manifests"] = {"newer": item("ConfigMap", "newer")}
        site.render()
        commit()
        site.deploy()

        for words in (site.deploy_words(), site.deploy_words("--dry-run"), ["status"], ["prune", "--yes"]):
            said = site.refusal(*words, cwd=second)
            assert "this checkout is behind the cluster" in said and "Run `git pull`" in said
            assert "Run `kubegen deploy`" not in said
        assert "newer" in names(site, "configmaps")

        git(second, "pull")
        site.kubegen("status", cwd=second)
        git(second, "revert", "--no-edit", "HEAD")
        site.kubegen(*site.deploy_words(), cwd=second)
        assert "newer" not in names(site, "configmaps")
        assert "Run `git pull`" in site.refusal(*site.deploy_words())
        site.kubegen(*site.deploy_words("--allow-behind"))
        assert "newer" in names(site, "configmaps")
    finally:
        shutil.rmtree(first / ".git")


def test_no_node_is_left_without_routes_and_a_removed_one_stays_out(site):
    nodes = site.inventory["nodes"]
    nodes["w1"]["labels"] = {"tier": "gold"}
    assert "the labels and taints of w1 stay as they are" in site.deploy("w1")

    nodes["w2"] = {"address": "10.0.0.22", "ssh": {"user": "admin"}}
    site.render()
    site.machines("w2")
    assert "since cp1, w1 would not know it" in site.refusal(*site.deploy_words("w2"))
    site.deploy("--except=w2")
    assert "labels" not in site.deploy("w2")
    assert "would not reach the pods on w2" in site.refusal("rollback", "--except=w2")

    entry = nodes.pop("w2")
    site.render()
    assert "the Node w2 is not in the inventory" in site.refusal(*site.deploy_words())
    nodes["w2"] = entry
    site.render()

    site["w2"].crash()
    site.kubegen("remove", "w2", "--yes", "--timeout=30")
    del nodes["w2"]
    site.render()
    site["w2"].start()
    eventually(lambda: "w2 was removed" in site["w2"].journal("kubelet", 400), "the kubelet to be refused")
    assert names(site, "nodes") == {"cp1", "w1"}
    assert site.kubegen("ssh", "w2", "whoami").stdout == "admin\n"
    site.kubegen("reset", "w2", "--yes")
    assert site["w2"].succeed("find /var/lib/kubegen/keys -name '*.pem'") == ""
    assert json.loads((site.home / "cluster.lock.json").read_text())["removed"] == {}
    assert not names(site, "validatingadmissionpolicies")
    site.deploy()


def test_a_sole_member_on_a_new_disk_waits_to_be_restored(site):
    site.kubectl("create", "configmap", "earlier")
    file = site.kubegen("etcd", "snapshot").stdout.partition(":")[0]
    site.machines("cp1")
    assert "this cluster has run before" in site.refusal(*site.deploy_words())

    # There is no API to ask, but a dry run still renders the charts.
    (site.flake / "app/templates").mkdir(parents=True)
    (site.flake / "app/Chart.yaml").write_text("{ apiVersion: v2, name: app, version: 1.0.0 }")
    (site.flake / "app/templates/a.yaml").write_text("# {{ .Values.a.b }}")
    site.inventory["charts"] = {
        "sound": {"path": "app", "values": {"a": {"b": 1}}},
        "broken": {"path": "app"},
    }
    site.render()
    said = site.refusal(*site.deploy_words("--no-bootstrap", "--dry-run"))
    assert "install chart default/sound" in said and "error: cannot apply chart default/broken" in said
    del site.inventory["charts"]

    site.deploy("--no-bootstrap", "cp1")
    eventually(lambda: "Waiting for a quorum" in site["cp1"].journal("etcd", 5), "etcd to wait")
    site["cp1"].fail("test -e /var/lib/etcd/member")
    assert "has lost its data" in site.refusal("bootstrap")
    site.kubegen("etcd", "restore", file, "--yes")
    assert "earlier" in names(site, "configmaps")
