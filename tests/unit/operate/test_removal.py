"""`remove`, and `install --replace`, on stand-in machines."""

import pytest

from kubegen.errors import KubegenError
from kubegen.operate import install_guard
from kubegen.operate.operation import keyring_of
from kubegen.operate.ssh import Host
from kubegen.pki.epochs import Epoch
from kubegen.render.project import Project


def test_a_member_is_drained_before_it_leaves_and_keeps_only_an_empty_newer_set(site, fleet):
    before = Epoch.parse(fleet["cp3"].keys["epoch"])
    site.run("remove", "cp3", "--yes")
    assert fleet.events[:5] == ["drain cp3", "stop cp3", "leave cp3", "delete cp3", "push cp3"]
    assert fleet["cp3"].keys.keys() == {"epoch"}
    assert Epoch.parse(fleet["cp3"].keys["epoch"]).revision > before.revision
    assert list(site.lock["etcdMembers"]) == ["cp1", "cp2"]


def test_a_dead_node_is_removed_without_being_touched(site, fleet):
    fleet["cp3"].reachable = fleet["cp3"].etcd_up = False
    assert "Wipe it" in site.run("remove", "cp3", "--yes").output
    assert fleet.events == ["drain cp3", "leave cp3", "delete cp3"]


def test_the_quorum_is_asked_again_after_the_drain(site, fleet):
    fleet.on["drain cp3"] = lambda: setattr(fleet["cp2"], "etcd_up", False)
    assert "without cp3, etcd would have no quorum" in site.run("remove", "cp3", "--yes", status=1).output
    assert fleet.events == ["drain cp3"]


def erase(site, name, *, at=None, force=False):
    keyring = keyring_of(Project.open(site.folder))
    host = Host.of(keyring.cluster, keyring.cluster.node(name))
    if at:
        host = Host(host.node, host.user, at, host.settings)
    install_guard.check(keyring, host, force=force)
    with install_guard.held(keyring, host, is_member=True, force=force) as locks:
        locks.require()


@pytest.mark.parametrize(
    ("planes", "down", "words"),
    [
        (1, [], None),
        (2, [], "which the quorum needs"),
        (3, [], None),
        (3, ["cp1"], None),
        (3, ["cp3"], "which the quorum needs"),
        (3, ["cp2", "cp3"], "may be the last"),
    ],
)
def test_no_member_that_etcd_needs_is_erased(site, make_fleet, planes, down, words):
    fleet = make_fleet(planes)
    for name in down:
        fleet[name].etcd_up = False
    if words:
        with pytest.raises(KubegenError, match=words):
            erase(site, "cp1")
    erase(site, "cp1", force=bool(words))
    assert [name for name, box in fleet.boxes.items() if box.sessions] == ["cp2", "cp3"][: planes - 1]


def test_the_machine_that_answers_is_judged_and_not_the_node_that_it_will_be(site, make_fleet):
    make_fleet(planes=2)
    with pytest.raises(KubegenError, match="erase cp2, which the quorum needs"):
        erase(site, "w1", at="192.0.2.2")
