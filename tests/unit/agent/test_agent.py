"""The right control plane's state is applied, and what is deleted is repaired."""

import pytest

from tests.unit.agent.cluster import DEFAULT, Cluster, item

BUSY = {"labels": {"tier": "gold"}, "taints": [{"key": "busy", "effect": "NoSchedule"}]}


@pytest.fixture
def cluster():
    cluster = Cluster("cp1", "cp2", "cp3")
    cluster.switch(cluster.state(1, "old"))
    return cluster


def marks(cluster):
    taints = [taint["key"] for taint in cluster.node["spec"]["taints"]]
    return cluster.node["metadata"]["labels"].get("tier"), taints


def test_a_newer_state_is_applied_at_once_and_a_revert_once_all_run_it(cluster):
    cluster.switch(cluster.state(2, "added", row=BUSY), "cp2")
    assert (cluster.names, marks(cluster)) == (["added"], ("gold", ["busy"]))
    cluster.switch(cluster.state(2, "added", row=BUSY))

    cluster.switch(cluster.state(1, "old"), "cp1", "cp2")
    assert (cluster.names, marks(cluster)) == (["added"], ("gold", ["busy"]))
    cluster.switch(cluster.state(1, "old"), "cp3")
    assert (cluster.names, marks(cluster)) == (["old"], (None, []))

    cluster.switch(cluster.state(2, "again"), "cp3")
    assert cluster.names == ["again"]


def test_of_two_states_with_one_serial_the_later_stays_when_the_other_restarts(cluster):
    cluster.switch(cluster.state(1, "other", row=BUSY), "cp2")
    cluster.switch(cluster.state(1, "old"), "cp1")
    assert (cluster.names, marks(cluster)) == (["other"], ("gold", ["busy"]))


def test_a_control_plane_that_is_down_holds_a_revert_back_until_it_is_removed(cluster):
    cluster.switch(cluster.state(2, "added"))
    del cluster.agents["cp3"]
    cluster.switch(cluster.state(1, "old"), "cp1", "cp2")
    assert cluster.names == ["added"]
    assert "until cp3 run the same" in cluster.agents["cp1"][0].reconcile()
    del cluster.api.objects["/api/v1/nodes/cp3"]
    del cluster.api.objects["/api/v1/namespaces/kube-system/configmaps/kubegen-node-cp3"]
    cluster.settle()
    assert cluster.names == ["old"]


def test_a_control_plane_that_the_older_state_does_not_list_still_counts(cluster):
    cluster.switch(cluster.state(2, "added"))
    cluster.switch(cluster.state(1, "old", planes=["cp1"]), "cp1")
    assert cluster.names == ["added"]


def test_one_that_says_nothing_may_run_a_newer_state():
    cluster = Cluster("cp1", "cp2")
    cluster.switch(cluster.state(2, "added"), "cp1")
    cluster.switch(cluster.state(1, "old"), "cp1")
    assert cluster.names == ["added"]


def test_a_deleted_record_does_not_let_the_older_state_win(cluster):
    cluster.switch(cluster.state(2, "added"), "cp3")
    del cluster.api.objects["/api/v1/namespaces/kube-system/configmaps/kubegen"]
    cluster.settle()
    assert (cluster.names, cluster.record["serial"]) == (["added"], 2)


def test_what_is_deleted_returns_even_while_another_holds_the_lease(cluster):
    cluster.switch(cluster.state(2, "kept", row=BUSY))
    record = cluster.api.objects["/api/v1/namespaces/kube-system/configmaps/kubegen"]["data"]
    record |= {"holder": '"slow"', "until": "99999999999"}
    del cluster.api.objects[f"{DEFAULT}/configmaps/kept"], cluster.node["metadata"]["labels"]["tier"]
    cluster.node["spec"]["taints"] = []
    cluster.settle()
    assert (cluster.names, marks(cluster)) == (["kept"], ("gold", ["busy"]))


def test_what_a_newer_state_deletes_meanwhile_is_not_brought_back(cluster):
    _, _, repair = cluster.agents.pop("cp1")
    newer = cluster.state(2, "added")
    cluster.api.before["GET", f"{DEFAULT}/configmaps/old"] = lambda: cluster.switch(newer, "cp2")
    repair.reconcile()
    assert cluster.names == ["added"]


def test_what_is_meant_to_go_is_not_brought_back(cluster):
    job = item("job", "Job", spec={"ttlSecondsAfterFinished": 0})
    token = item("token", "Secret", type="bootstrap.kubernetes.io/token")
    token["stringData"] = {"expiration": "2020-01-01T00:00:00Z"}
    row = {"taints": [{"key": "node.cilium.io/agent-not-ready", "effect": "NoExecute"}]}
    cluster.switch(cluster.state(2, job, token, row=row))
    assert (cluster.names, marks(cluster)[1]) == (["job", "token"], ["node.cilium.io/agent-not-ready"])
    del cluster.api.objects[f"{DEFAULT}/jobs/job"], cluster.api.objects[f"{DEFAULT}/secrets/token"]
    cluster.node["spec"]["taints"] = []
    cluster.settle()
    assert (cluster.names, marks(cluster)[1]) == ([], [])


def test_each_object_that_is_rejected_is_named_and_holds_up_no_other(cluster):
    cluster.switch(state := cluster.state(2, item("a", date=1), "good", item("b", date=1)))
    assert cluster.names == ["good", "old"]
    assert cluster.record["problems"] == {
        "mine": "ConfigMap a: unknown field date; ConfigMap b: unknown field date"
    }
    assert (cluster.record["rejected"], cluster.record["done"]) == (["mine"], state["digest"])


def test_a_file_on_the_host_may_hold_a_typed_list(cluster, tmp_path):
    (tmp_path / "list").write_text("{apiVersion: v1, kind: SecretList, items: [{metadata: {name: one}}]}")
    cluster.switch(cluster.state(2, hostFiles={"file": str(tmp_path / "list")}))
    assert f"{DEFAULT}/secrets/one" in cluster.api.objects
