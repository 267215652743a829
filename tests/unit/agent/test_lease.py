"""One control plane applies at a time, whatever their clocks say."""

import time

import pytest

from kubegen_node.agent.record import Lease, LeaseLost
from tests.unit.agent.cluster import DEFAULT, Cluster

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kubegen-apply"
RECORD = "/api/v1/namespaces/kube-system/configmaps/kubegen"


@pytest.fixture
def cluster():
    cluster = Cluster("cp1", "cp2")
    cluster.switch(cluster.state(1, "old"))
    return cluster


@pytest.fixture
def wait(monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)


def test_a_holder_that_lives_keeps_the_others_out_though_their_clocks_are_ahead(cluster, wait, monkeypatch):
    assert cluster.api.objects[LEASE]["spec"]["holderIdentity"] is None
    (slow := Lease(cluster.api, "slow")).acquire(None, None)
    monkeypatch.setattr(time, "time", lambda: 1e11)
    cluster.switch(cluster.state(2, "added"))
    for _ in range(4):
        wait(20)
        slow.renew()
        cluster.settle()
    assert cluster.names == ["old"]
    slow.release()
    cluster.settle()
    assert cluster.names == ["added"]


def test_a_holder_that_falls_silent_loses_it_after_half_a_minute(cluster, wait):
    (silent := Lease(cluster.api, "silent")).acquire(None, None)
    cluster.switch(cluster.state(2, "added"))
    for seconds, names in ((29, ["old"]), (2, ["added"])):
        wait(seconds)
        cluster.settle()
        assert cluster.names == names
    with pytest.raises(LeaseLost):
        silent.renew()


def test_an_older_agent_is_waited_for_while_it_writes_the_record(cluster, wait):
    for _ in range(3):
        wait(20)
        record = cluster.api.objects[RECORD]
        cluster.api.put(RECORD, record | {"data": record["data"] | {"holder": '"older"'}})
        cluster.settle()
        assert cluster.record["holder"] == "older"
    wait(31)
    cluster.settle()
    assert cluster.record["holder"] is None


def test_an_older_agent_sees_a_pass_in_the_record(cluster):
    during = []
    cluster.api.before["PATCH", f"{DEFAULT}/configmaps/added"] = lambda: during.append(cluster.record)
    cluster.switch(cluster.state(2, "added"), "cp2")
    assert [(record["holder"], record["until"] > time.time() + 300) for record in during] == [("cp2", True)]
