"""The plan names each change, says which of them fail, and makes none."""

import copy

import pytest

from kubegen_node.agent import differences
from tests.unit.agent.cluster import Cluster, item


@pytest.fixture
def cluster():
    cluster = Cluster("cp1")
    cluster.switch(cluster.state(1, "same", "edited", "old"))
    return cluster


def plan(cluster, *items, **more):
    entries = differences.plan(cluster.api, cluster.state(2, *items, **more))
    return {entry["name"]: entry["change"] for entry in entries}


def test_only_what_cannot_be_applied_fails(cluster):
    before = copy.deepcopy(cluster.api.objects)
    assert plan(cluster, "same", item("edited", data={"a": "b"}), "new", item("wrong", date=1)) == {
        "edited": "change",
        "new": "create",
        "wrong": "cannot apply",
        "old": "delete",
    }
    assert cluster.api.objects == before


def test_a_missing_file_fails_unless_the_new_system_may_bring_it(cluster, tmp_path, monkeypatch):
    monkeypatch.delenv("SYSTEM_IS_ACTIVE", raising=False)
    files = {"lost": str(tmp_path / "lost"), "later": "/run/kubegen-test/later"}
    assert plan(cluster, "same", "edited", "old", hostFiles=files) == {
        "lost": "cannot apply",
        "later": "cannot check",
    }


def test_an_unknown_kind_fails_unless_something_new_may_define_it(cluster):
    custom = item("custom", "Database", apiVersion="example.org/v1")
    assert plan(cluster, custom)["custom"] == "cannot apply"
    assert plan(cluster, custom, item("installer", "Job"))["custom"] == "create"
