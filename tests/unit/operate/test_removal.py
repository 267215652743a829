"""`remove` on stand-in machines."""

from kubegen.pki.epochs import Epoch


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
