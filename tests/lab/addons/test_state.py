"""Manifests and charts are applied, changed and removed."""

import json

import pytest
import yaml

from tests.lab.waiting import eventually

from .conftest import HOST_FILES, INVENTORY, put


def exists(cluster, *what):
    return bool(cluster.kubectl("get", "--ignore-not-found", "--output=name", *what))


def values(cluster, release):
    return json.loads(cluster.get("--namespace=charts", f"configmap/{release}")["data"]["values"])


def revisions(cluster, release):
    return cluster.get("--namespace=charts", "secrets", f"--selector=owner=helm,name={release}")["items"]


def settled(cluster, problems):
    """Waits until the lock's serial has been applied with just these problems, and returns them."""
    serial = json.loads((cluster.flake / "cluster.lock.json").read_text())["state"]["serial"]

    def reported():
        data = cluster.get("--namespace=kube-system", "configmap/kubegen")["data"]
        assert (int(data["finished"]), set(json.loads(data["problems"]))) == (serial, problems)
        return data

    return json.loads(eventually(reported, "the state to be applied", timeout=180, interval=1)["problems"])


@pytest.fixture
def problems(cluster):
    """The cluster as its inventory first had it, and what is reported then."""
    if cluster.inventory != yaml.safe_load(INVENTORY):
        cluster.inventory = yaml.safe_load(INVENTORY)
        put(cluster, "/root/values.yaml", HOST_FILES["/root/values.yaml"])
        cluster.switch(*cluster.nodes.values())
    return settled(cluster, {"a-bad-one", "chart broken", "chart blocked"})


def test_bad_ones_are_reported_and_hold_up_nothing_else(cluster, problems):
    assert "date" in problems["a-bad-one"]
    assert "not found" in problems["chart broken"]
    assert problems["chart blocked"] == "it needs broken"
    assert not exists(cluster, "configmap/blocked")

    assert cluster.get("--namespace=team", "configmap/settings")["data"] == {"a": "${b} %n"}
    assert exists(cluster, "widgets.lab.test/one")
    assert cluster.get("secret/given")["data"] == {"a": "Yg=="}
    assert cluster.get("service/kubernetes")["metadata"]["labels"]["touched"] == "yes"


@pytest.mark.usefixtures("problems")
def test_two_control_planes_install_each_chart_once_and_in_order(cluster):
    assert values(cluster, "first") == {"word": "one", "gone": "soon"}
    assert values(cluster, "second") == {"word": "from the host"}
    assert cluster.get("--namespace=charts", "configmap/remote")["data"]["version"] == "1.0.0"
    installed = {name: revisions(cluster, name) for name in ("first", "second", "seeded", "remote")}
    assert [len(each) for each in installed.values()] == [1, 1, 1, 1]
    version = {name: int(each[0]["metadata"]["resourceVersion"]) for name, each in installed.items()}
    assert version["second"] < version["first"]


@pytest.mark.usefixtures("problems")
def test_what_is_deleted_returns_within_a_minute(cluster):
    own = (
        ("--namespace=team", "configmap/settings"),
        ("secret/given",),
        ("--namespace=charts", "configmap/first"),
    )
    for what in (*own, ("--namespace=charts", "configmap/seeded")):
        cluster.kubectl("delete", *what)
    cluster.kubectl("delete", "--namespace=charts", "configmap/remote", "--wait=false")
    cluster.kubectl("delete", "--namespace=charts", "secrets", "--selector=owner=helm,name=remote")
    eventually(
        lambda: all(exists(cluster, *what) for what in own) and revisions(cluster, "remote"), "them", 60
    )
    assert len(revisions(cluster, "first")) == 1
    assert not exists(cluster, "--namespace=charts", "configmap/seeded"), "that one is Flux's, say"
    seeded = ("configmap", "seeded", '--from-literal=values={"word":"one"}')
    cluster.kubectl("create", "--namespace=charts", *seeded)


@pytest.mark.usefixtures("problems")
def test_manifests_and_charts_are_changed_and_then_removed(cluster):
    changes_arrive_but_leave_a_chart_installed_once_alone(cluster)
    removal_spares_namespaces_crds_volumes_and_what_others_made(cluster)


def changes_arrive_but_leave_a_chart_installed_once_alone(cluster):
    manifests, charts = cluster.inventory["manifests"], cluster.inventory["charts"]
    manifests["settings"][0]["data"] = {"c": "d"}
    del manifests["settings"][2], manifests["a-bad-one"], charts["broken"], charts["blocked"]
    charts["first"]["values"] = charts["seeded"]["values"] = {"word": "two"}
    charts["remote"]["version"] = "1.1.0"
    cluster.switch(cluster["cp1"])  # cp2 stays behind, and must undo nothing
    settled(cluster, set())

    assert cluster.get("--namespace=team", "configmap/settings")["data"] == {"c": "d"}
    assert not exists(cluster, "--namespace=team", "configmap/extra")
    assert (values(cluster, "first"), values(cluster, "seeded")) == ({"word": "two"}, {"word": "one"})
    assert cluster.get("--namespace=charts", "configmap/remote")["data"]["version"] == "1.1.0"
    assert len(revisions(cluster, "second")) == 1

    put(cluster, "/root/values.yaml", "word: changed")
    eventually(lambda: values(cluster, "second") == {"word": "changed"}, "the host's new values")


def removal_spares_namespaces_crds_volumes_and_what_others_made(cluster):
    cluster.kubectl("--namespace=team", "create", "configmap", "theirs")
    service = cluster.get("service/kubernetes")["metadata"]["uid"]
    del cluster.inventory["manifests"], cluster.inventory["charts"]
    cluster.switch(cluster["cp1"])
    settled(cluster, set())

    assert not exists(cluster, "widgets.lab.test/one", "secret/given")
    assert not exists(cluster, "--namespace=team", "configmap/settings")
    assert not exists(
        cluster, "--namespace=charts", "configmap/first", "configmap/second", "configmap/remote"
    )
    assert revisions(cluster, "first") == []
    for kept in ("crd/widgets.lab.test", "namespace/team", "pvc/data", "configmap/theirs"):
        assert "deletionTimestamp" not in cluster.get("--namespace=team", kept)["metadata"]
    assert cluster.get("service/kubernetes")["metadata"]["uid"] == service
    assert values(cluster, "seeded") == {"word": "one"}
    assert [node.failed_units() for node in cluster.nodes.values()] == [[], []]


@pytest.mark.long
def test_a_change_is_reverted_and_made_again_by_switches_alone(cluster):
    planes, lock = list(cluster.nodes.values()), cluster.flake / "cluster.lock.json"

    def listing(name):
        mine = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}
        cluster.inventory.setdefault("manifests", {})["mine"] = mine

    def there():
        return [name for name in ("added", "again") if exists(cluster, f"configmap/{name}")]

    cluster.switch(*planes)
    systems, before = {node: node.system for node in planes}, lock.read_text()
    listing("added")
    cluster.switch(*planes)
    eventually(lambda: there() == ["added"], "the object to be added", 60)

    lock.write_text(before)
    planes[0].switch(systems[planes[0]])
    eventually(lambda: "until cp2 run" in planes[0].journal("kubegen-apply", 5), "cp1 to stand back", 60)
    assert there() == ["added"]
    planes[1].switch(systems[planes[1]])
    eventually(lambda: there() == [], "the revert to take effect", 60)

    listing("again")
    cluster.switch(planes[1])
    eventually(lambda: there() == ["again"], "the next change", 60)
