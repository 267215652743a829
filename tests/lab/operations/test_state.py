"""The cluster follows the repository, and kubegen says so only when it does."""

import time

import pytest

from tests.lab.waiting import eventually

BEHIND = "--allow-behind"  # without git, nothing tells a revert from a stale copy


def configmap(name, **more):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, **more}


def seen(site):
    names = {item["metadata"]["name"] for item in site.get("configmaps")["items"]}
    taints = {taint["key"] for taint in site.get("node/w1")["spec"].get("taints", ())}
    return names & {"first", "second"}, taints & {"busy"}


@pytest.mark.long
def test_deleted_dns_is_reported_and_returns(site):
    planes = site.running("kube-apiserver")
    for node in planes:
        node.succeed("systemctl kill --signal=STOP kubegen-apply")
    try:
        site.kubectl("--namespace=kube-system", "delete", "deployment/coredns", "--cascade=foreground")
        assert "DNS at 10.96.0.10 does not answer" in site.refusal("status")
    finally:
        for node in planes:
            node.succeed("systemctl kill --signal=CONT kubegen-apply")
    start = time.monotonic()
    eventually(lambda: site.get("--namespace=kube-system", "deployment/coredns"), "CoreDNS to return", 60)
    print(f"back after {time.monotonic() - start:.0f} s")
    site.wait_until_ready()
    eventually(lambda: not any("DNS" in each for each in site.status()["attention"]), "DNS to answer", 60)


@pytest.mark.long
def test_a_change_is_reverted_and_made_again_by_deploy(site):
    lock, worker = site.home / "cluster.lock.json", site.inventory["nodes"]["w1"]
    before = lock.read_text()

    def revert():
        site.inventory.pop("manifests", None)
        worker.pop("taints", None)
        lock.write_text(before)

    try:
        site.inventory["manifests"] = {"mine": configmap("first")}
        worker["taints"] = {"busy": "very:PreferNoSchedule"}
        site.deploy("cp1", "cp2", "cp3")
        assert seen(site) == ({"first"}, {"busy"})

        revert()
        site.render()
        assert "since cp2, cp3 may run a newer one" in site.refusal(*site.deploy_words("cp1", BEHIND))
        assert "this checkout is behind the cluster" in site.refusal("status")
        assert seen(site) == ({"first"}, {"busy"})
        site.deploy("cp2", "cp3", BEHIND)
        assert seen(site) == (set(), set())

        site.inventory["manifests"] = {"mine": configmap("second"), "bad": configmap("typo", date={})}
        site.render()
        assert "cannot apply bad: ConfigMap typo" in site.refusal(*site.deploy_words("cp1"))
        assert seen(site) == ({"second"}, set())
    finally:
        revert()
        site.deploy(BEHIND)
    assert seen(site) == (set(), set())
    site.kubegen("status")
