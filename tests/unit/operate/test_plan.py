from dataclasses import replace

import pytest

from kubegen.errors import KubegenError, Problem
from kubegen.operation.context import select
from kubegen.operation.kubectl import NodeObject
from kubegen.operation.probe import Machine

from .world import World, drained, gates, order

K3S = "distribution: k3s"


def test_members_go_one_at_a_time_the_leader_last_and_then_one_worker_before_the_batches(site):
    stages = World(site, workers=6).plan(batch=3)
    assert order(stages) == gates(stages) == ["cp2", "cp3", "cp1", "w01", "w02 w03 w04", "w05 w06"]
    assert not any(stage.bootstraps for stage in stages)


@pytest.mark.parametrize(("workers", "largest"), [(3, 1), (25, 3), (120, 10)])
def test_a_batch_is_a_tenth_of_the_workers_up_to_ten(site, workers, largest):
    assert max(len(stage.steps) for stage in World(site, 1, workers).plan()) == largest


@pytest.mark.parametrize("top", ["", K3S])
def test_what_is_broken_is_fixed_before_anything_that_works_is_touched(site, top):
    world = World(site, workers=3, top=top)
    world.down("cp3")
    world.change("w03", service_problems=("kubelet has failed",))
    assert [order(world.plan())[at] for at in (0, 3)] == ["cp3", "w03"]


@pytest.mark.parametrize("top", ["", K3S])
def test_a_member_that_the_quorum_needs_is_not_restarted(site, top):
    world = World(site, top=top)
    world.down("cp3")
    with pytest.raises(KubegenError, match=r"restart etcd on cp2.*2 of 3 members work \(not cp3\)"):
        world.plan("cp2")
    assert order(world.plan("cp2", allow_downtime=True)) == ["cp2"]
    assert order(world.plan("cp2", unit="old")) == ["cp2"], "its etcd would not restart"


def test_only_etcds_own_keys_count_as_its_restart(site):
    world = World(site)
    world.down("cp3")
    keys = world.machines["cp2"].keys
    world.change("cp2", keys=keys | {"etcd/apiserver-client.pem": "old", "kube/scheduler.pem": "old"})
    assert gates(world.plan("cp2", switch=False)) == ["cp2"]
    world.change("cp2", keys=keys | {"etcd/peer.pem": "old"})
    with pytest.raises(KubegenError, match="the quorum needs"):
        world.plan(switch=False)


def test_a_sole_member_may_restart(site):
    assert gates(World(site, planes=1).plan()) == ["cp1", "w01"]


def test_new_members_come_after_those_that_must_let_them_in(site):
    world = World(site, planes=5)
    world.blank("cp2", "cp3")
    assert order(world.plan())[:5] == ["cp4", "cp5", "cp1", "cp2", "cp3"]


def test_a_new_cluster_is_bootstrapped_once_when_all_its_members_are_switched(site):
    world = World(site)
    world.blank()
    stages = world.plan()
    assert [stage.bootstraps and stage.bootstraps.name for stage in stages] == [None, None, "cp1", None]
    assert gates(stages) == ["", "", "cp1 cp2 cp3", "w01"]
    for stages in (world.plan(bootstrap=False), world.plan(switch=False), world.plan("w01")):
        assert not any(stage.bootstraps or stage.gate for stage in stages)


def test_a_sole_member_is_told_to_start_unless_the_lock_says_that_it_has_before(site):
    world = World(site, planes=1)
    world.blank()
    assert world.plan()[0].bootstraps.name == "cp1"
    world.keyring = replace(world.keyring, cluster=replace(world.cluster, started=True))
    with pytest.raises(KubegenError, match="this cluster has run before"):
        world.plan()
    assert not any(stage.bootstraps for stage in world.plan(bootstrap=False))


@pytest.mark.parametrize(
    ("state", "reason"),
    [({"error": Problem("no route")}, "cp3 may have"), ({"was_member": True}, "run before")],
)
def test_nothing_is_bootstrapped_unless_every_member_is_seen_to_be_new(site, state, reason):
    world = World(site)
    world.blank()
    world.machines["cp3"] = Machine(world.cluster.node("cp3"), **state)
    with pytest.raises(KubegenError, match=reason):
        world.plan("cp1", "cp2")


def test_nothing_is_bootstrapped_beside_a_member_with_data_and_no_quorum(site):
    world = World(site)
    world.blank("cp1", "cp2")
    world.voters = ["cp1", "cp2", "cp3"]
    world.down("cp3")
    assert not any(stage.bootstraps for stage in world.plan())


def test_without_a_quorum_all_members_get_their_keys_before_any_is_waited_for(site):
    world = World(site)
    world.down("cp1", "cp2", "cp3")
    for name in world.machines:
        world.change(name, keys={})
    assert gates(world.plan(switch=False)) == ["", "", "cp1 cp2 cp3", "w01"]
    assert gates(world.plan("cp1", switch=False)) == [""]


def test_k3s_starts_with_its_founder_and_waits_for_each_server(site):
    world = World(site, top=K3S)
    world.blank()
    stages = world.plan()
    assert order(stages) == gates(stages) == ["cp1", "cp2", "cp3", "w01"]
    assert [stage.bootstraps and stage.bootstraps.name for stage in stages] == ["cp1", None, None, None]
    with pytest.raises(KubegenError, match="cp1 starts this cluster"):
        world.plan("cp2")


def test_a_node_is_drained_for_another_minor_version_or_an_unfinished_drain(site):
    world = World(site, workers=3)
    world.runs("w01", "1.34")
    world.objects["w02"] = NodeObject(ready=True, version="v1.35.0", cordoned=True, drained=True)
    world.objects["w03"] = NodeObject(ready=True, version="v1.35.0", cordoned=True)
    assert drained(world.plan()) == ["w01", "w02"]
    assert not drained(world.plan(switch=False))


def test_an_only_node_is_not_drained(site):
    world = World(site, planes=1, workers=0)
    world.runs("cp1", "1.34")
    assert not drained(world.plan())
    world.objects["cp1"] = NodeObject(ready=True, version="v1.34.0", cordoned=True, drained=True)
    assert [action.describe() for action in world.plan()[0].steps[0].actions] == [
        "uncordon",
        "keep keys",
        "switch",
    ]


def test_names_are_of_nodes_or_pools(site):
    cluster = World(site, top="pools: {gpu: {count: 2, firstAddress: 192.0.2.50}}").cluster
    assert [node.name for node in select(cluster, ["gpu", "cp2"], ["gpu-0"])] == ["cp2", "gpu-1"]
    with pytest.raises(KubegenError, match="Did you mean gpu"):
        select(cluster, ["gpus"])
    with pytest.raises(KubegenError, match="no node is left"):
        select(cluster, ["gpu"], ["gpu"])
