"""`remove` on stand-in machines."""

import pytest

from kubegen_node.keys.epoch import Epoch


def test_a_member_is_drained_before_it_leaves_and_keeps_only_an_empty_newer_set(site, fleet):
    before = Epoch.parse(fleet["cp3"].keys["epoch"])
    site.run("remove", "cp3", "--yes")
    assert fleet.events[:6] == ["cordon cp3", "drain cp3", "stop cp3", "leave cp3", "delete cp3", "push cp3"]
    assert fleet["cp3"].keys.keys() == {"epoch"}
    assert Epoch.parse(fleet["cp3"].keys["epoch"]).revision > before.revision
    assert list(site.lock["etcdMembers"]) == ["cp1", "cp2"]


def test_a_dead_node_is_removed_without_being_touched(site, fleet):
    fleet["cp3"].reachable = fleet["cp3"].etcd_up = False
    assert "Wipe it" in site.run("remove", "cp3", "--yes").output
    hung_up = [f"{name} hangs up on 192.0.2.3" for name in ("cp1", "cp2")]
    assert fleet.events == ["cordon cp3", "drain cp3", *hung_up, "leave cp3", "delete cp3"]


def test_the_quorum_is_asked_again_after_the_drain(site, fleet):
    fleet.on["drain cp3"] = lambda: setattr(fleet["cp2"], "etcd_up", False)
    assert "without cp3, etcd would have no quorum" in site.run("remove", "cp3", "--yes", status=1).output
    assert fleet.events == ["cordon cp3", "drain cp3"]


def test_a_live_machine_is_cleaned_after_it_has_left(site, fleet):
    site.run("remove", "w1", "--yes")
    assert fleet.events.index("delete w1") < fleet.events.index("clean w1")


def test_reset_asks_first(site, fleet):
    for words in (["w1"], ["--all"]):
        assert "Reset these machines?" in site.run("reset", *words, status=1).output
    for words in ([], ["w1", "--all"], ["w1", "--except=cp1"]):
        site.run("reset", *words, "--yes", status=2)
    assert fleet.events == []


def volume(claim, *hosts):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": hosts}]}
    spec = {"claimRef": {"namespace": "shop", "name": claim}, "capacity": {"storage": "1Gi"}}
    spec |= {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}} if hosts else {}
    return {"metadata": {"name": f"pvc-{claim}"}, "spec": spec}


@pytest.mark.parametrize("command", ["remove", "reset"])
def test_the_volumes_of_a_node_are_named_before_the_question(site, fleet, command):
    fleet.volumes = [volume("here", "w1"), volume("there", "cp1"), volume("both", "w1", "cp1"), volume("nfs")]
    said = site.run(command, "w1", status=1).output
    assert said.count("shop/") == 1 and said.index("shop/here (1Gi)") < said.index("[y/N]")
    assert fleet.events == []


def test_a_node_that_is_reset_leaves_the_cluster_first(site, fleet):
    site.run("reset", "cp3", "w1", "--yes")
    assert fleet.events.index("leave cp3") < fleet.events.index("clean cp3")
    assert list(fleet.nodes) == list(fleet.members) == ["cp1", "cp2"]


def test_the_last_control_plane_goes_only_with_all(site, fleet):
    assert "reset --all" in site.run("reset", "cp1", "cp2", "cp3", "--yes", status=1).output
    fleet["w1"].reachable = False
    assert "--except w1" in site.run("reset", "--all", "--yes", status=1).output
    assert fleet.events == []
    site.run("reset", "--all", "--except=w1", "--yes")
    assert [set(box.keys) == {"epoch"} for box in fleet.boxes.values()] == [True, True, True, False]
    assert not any(event.startswith("drain") for event in fleet.events)


def test_another_clusters_machine_is_not_reset(site, fleet):
    fleet["w1"].keys["kube/ca.pem"] = fleet["cp1"].keys["etcd/ca.pem"]
    assert "belongs to another cluster" in site.run("reset", "--all", "--yes", status=1).output
    assert fleet.events == []
