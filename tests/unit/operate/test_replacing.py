"""`install --replace` on stand-in machines."""

import pytest

from kubegen.nodes.install import anywhere, layout, probe
from kubegen.nodes.install.probe import Disk, Hardware, Link
from kubegen.operation import locking
from kubegen.project import Project
from kubegen.ssh.host import Host
from tests.unit.machines.bench import LAYOUT
from tests.unit.machines.inventories import KEY

MACHINES = f"defaults: {{ machine: {{}}, gateway: 192.0.2.254, ssh: {{ authorizedKeys: {KEY} }} }}"


@pytest.fixture
def machines(make_fleet, monkeypatch):
    def make(planes):
        fleet = make_fleet(planes, top=MACHINES)
        disk, link = (
            Disk(("/dev/sda",), 10**11, "", "", ()),
            Link("eth0", "52:54:00:12:34:56", 1500, (), True),
        )
        found = Hardware("x86_64", (disk,), (link,), (fleet.site.lock["etcdMembers"]["cp1"],), KEY, {})
        monkeypatch.setattr(probe, "read_hardware", lambda _: found)
        monkeypatch.setattr(layout, "evaluate", lambda *_, **__: layout.Layout.model_validate(LAYOUT))
        monkeypatch.setattr(anywhere, "run", lambda _, __, host, *___: fleet.events.append(host.name))
        return fleet

    return make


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
def test_no_member_that_etcd_needs_is_erased(site, machines, planes, down, words):
    fleet = machines(planes)
    for name in down:
        fleet[name].etcd_up = False
    if words:
        assert words in site.refuses("install", "cp1", "--replace", "--yes")
    site.run("install", "cp1", "--replace", "--yes", *(["--force"] if words else []))
    assert fleet.events == ["cp1"]
    assert fleet.snapshots == ([] if words else [[]])


def test_the_machine_that_answers_is_judged_and_not_the_node_that_it_will_be(site, machines):
    machines(2)
    assert "erase cp2, which the quorum" in site.refuses(
        "install", "w1", "--host=192.0.2.2", "--replace", "--yes"
    )


def test_another_operator_keeps_it_out(site, machines):
    fleet, cluster = machines(3), Project.open(site.folder).cluster()
    with locking.on([Host.for_node(cluster, cluster.node("cp2"))]):
        assert "is operating on cp2" in site.run("install", "w1", "--replace", "--yes", status=1).output
    assert fleet.events == []
