"""The cluster's lock, held by its real script on stand-in machines."""

import pytest

from kubegen.operation import locking
from kubegen.project import Project
from kubegen.ssh.host import Host

CHANGES = pytest.mark.parametrize(
    "command",
    ["deploy", "keys push w1", "remove w1 --yes", "keys rotate secrets --yes", "bootstrap"],
)


@CHANGES
def test_another_operator_keeps_every_change_out(site, fleet, command):
    cluster = Project.open(site.folder).cluster()
    with locking.on([Host.for_node(cluster, cluster.node("cp2"))]):
        assert "is operating on cp2" in site.run(*command.split(), status=1).output
    assert fleet.events == []
    site.run("keys", "push")


@CHANGES
def test_a_lock_that_cannot_be_taken_stops_it(site, fleet, command):
    fleet["cp2"].can_lock = False
    assert (
        "cannot take the cluster's lock on cp2: Connection reset"
        in site.run(*command.split(), status=1).output
    )
    assert fleet.events == []


def test_a_worker_is_not_changed_while_nobody_can_hold_the_lock(site, fleet):
    for name in ("cp1", "cp2", "cp3"):
        fleet[name].reachable = False
    assert "lock cannot be taken" in site.run("keys", "push", "w1", status=1).output
    fleet["w1"].facts = {}
    site.run("keys", "push", "w1")


@pytest.mark.parametrize(
    ("command", "event"),
    [
        ("deploy", "push cp2"),
        ("deploy", "switch cp2"),
        ("deploy", "switch w1"),
        ("remove cp3 --yes", "drain cp3"),
    ],
)
def test_nothing_more_is_changed_once_the_lock_is_lost(site, fleet, command, event):
    fleet.on[event] = fleet["cp1"].drop_connections
    assert "lost the cluster's lock on cp1" in site.run(*command.split(), status=1).output
    undone = [event.replace("switch", "undo")] if "switch" in event else []
    assert fleet.events[fleet.events.index(event) + 1 :] == undone
    assert fleet.now < 30
