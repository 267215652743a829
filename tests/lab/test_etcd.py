"""A cluster that grows from one control plane to three by switches alone, and is then rolled back."""

from types import SimpleNamespace

import pytest

from .cluster import Cluster
from .members import DATA, MEMORY_OF_MEMBERSHIP, bootstraps_nothing, cluster_id, without
from .waiting import eventually
from .writer import Writer

pytestmark = pytest.mark.long

INVENTORY = """
name: growing
nodes:
  cp1: { role: control-plane, address: 192.0.2.11, labels: { generation: first } }
"""


@pytest.fixture(scope="module")
def growth():
    with Cluster(INVENTORY) as cluster:
        first = cluster.up()["cp1"]
        before = SimpleNamespace(system=first.system, voters=cluster.voters(), id=cluster_id(first))
        with Writer(cluster) as writer:
            writer.wait_for_writes()
            cluster.inventory["nodes"] |= {
                "cp1": cluster.inventory["nodes"]["cp1"] | {"labels": {"generation": "second"}},
                "cp2": {"role": "control-plane", "address": "192.0.2.12"},
                "cp3": {"role": "control-plane", "address": "192.0.2.13"},
            }
            cluster.switch(first)
            cluster.deliver_keys(first)
            cluster.join(cluster["cp2"], cluster["cp3"])
            cluster.wait_until_ready()
            writer.wait_for_writes()
        yield SimpleNamespace(cluster=cluster, before=before, voters=cluster.voters(), writer=writer)


@pytest.fixture
def cluster(growth):
    growth.cluster.wait_until_ready()
    return growth.cluster


def test_one_member_grows_to_three(growth, cluster):
    assert set(growth.voters) == {"cp1", "cp2", "cp3"}
    assert growth.before.voters.items() <= growth.voters.items()
    assert {cluster_id(node) for node in cluster.nodes.values()} == {growth.before.id}
    assert growth.writer.lost() == set()


def test_a_control_plane_on_an_older_generation_undoes_nothing(growth, cluster):
    def state():
        labels = cluster.get("node/cp1")["metadata"]["labels"]
        return labels["generation"], cluster.get("--namespace=kube-system", "deployment/coredns")["spec"][
            "replicas"
        ]

    eventually(lambda: state() == ("second", 2), "the second generation's state")
    first, others = cluster["cp1"], (cluster["cp2"], cluster["cp3"])
    current = first.system
    # Stopped, so that they cannot hide an undoing by doing it again.
    for node in others:
        node.succeed("systemctl stop kubegen-apply")
    try:
        # The old firewall knows no peers, and this member must go on seeing the cluster.
        first.succeed("iptables --insert INPUT --jump ACCEPT")
        first.switch(growth.before.system)
        eventually(lambda: "doing nothing" in first.journal("kubegen-apply"), "cp1 to stand back")
        cluster.wait_until_ready()
        assert state() == ("second", 2)
    finally:
        first.switch(current)
        first.succeed("iptables --delete INPUT --jump ACCEPT")
        for node in others:
            node.succeed("systemctl start kubegen-apply")


def test_a_wiped_first_member_that_is_cut_off_bootstraps_nothing(growth, cluster):
    first = cluster["cp1"]
    current = first.system
    first.block()
    with without(first, DATA, MEMORY_OF_MEMBERSHIP):
        bootstraps_nothing(first)
    # Not even on the generation in which it was the only member, and bootstrapped the cluster unasked.
    eventually(lambda: first.succeed(f"ls {MEMORY_OF_MEMBERSHIP}"), "the member to be itself again")
    with without(first, DATA):
        first.switch(growth.before.system)
        bootstraps_nothing(first)
        first.switch(current)
    first.unblock()
    assert set(eventually(cluster.voters, "a quorum")) == {"cp1", "cp2", "cp3"}
    assert cluster_id(first) == growth.before.id
