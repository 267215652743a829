"""A command loads the inventory once, and derives the cluster once."""

from unittest.mock import Mock

import pytest

from kubegen import loading, project
from kubegen.project import job
from kubegen.snapshots.contents import Snapshot


@pytest.mark.parametrize(
    "command",
    [
        "deploy",
        "rollback",
        "reboot",
        "keys push",
        "status",
        "remove w1 --yes",
        "prune --yes",
        "support --output ..",
        "etcd snapshot",
    ],
)
def test_once_each(site, make_fleet, monkeypatch, command):
    fleet = make_fleet(planes=1)
    # The fleet loads the inventory for itself, which must not count.
    facts = {name: fleet.next_facts(name) for name in fleet.boxes}
    monkeypatch.setattr(fleet, "next_facts", facts.get)
    # Its snapshot is a stand-in, which holds no objects.
    monkeypatch.setattr("kubegen.etcd.snapshot.examine", lambda file, _: Snapshot(file, 1, 1, 0))
    monkeypatch.setattr(loading, "load", load := Mock(wraps=loading.load))
    derive = Mock(wraps=project.derive)
    for module in (project, job):
        monkeypatch.setattr(module, "derive", derive)

    site.run(*command.split())

    assert (load.call_count, derive.call_count) == (1, 1)
