from dataclasses import replace

import pytest

from kubegen.operation import access, preflight
from kubegen.operation.kubectl import NodeObject
from kubegen.operation.probe import Machine

from .world import KEY, LOGIN, World

OTHER_KEY = KEY.replace("First", "Other")


def said(problems):
    return "\n".join(problem.message for problem in problems)


@pytest.mark.parametrize(
    ("running", "deployed", "reason"),
    [
        ({"cp1": "1.34", "cp2": "1.34", "cp3": "1.34", "w01": "1.32"}, "cp1", ""),
        ({"cp2": "1.34", "w01": "1.34"}, "cp2 w01", ""),
        ({"cp3": "1.33"}, "cp1", "cp3 runs Kubernetes 1.33: 1.35 would skip"),
        ({"cp1": "1.36"}, "cp1", "cannot go back"),
        ({"cp3": "1.34"}, "w01", "newer than the API server on cp3"),
        ({"cp1": "1.34", "w01": "1.31"}, "cp1", "w01 is 1.31, too old"),
    ],
)
def test_version_skew(site, running, deployed, reason):
    world = World(site)
    for name, version in running.items():
        world.runs(name, version)
    previews = {name: world.facts(name) for name in deployed.split()}
    found = said(preflight.skew(world.operation, previews, world.objects))
    assert reason in found if reason else not found


def test_a_node_that_was_not_looked_at_is_judged_by_its_node_object(site):
    world = World(site)
    del world.machines["w01"]
    world.objects["w01"] = NodeObject(ready=True, version="v1.31.4+k3s1")
    assert "too old" in said(preflight.skew(world.operation, {"cp1": world.facts("cp1")}, world.objects))


@pytest.mark.parametrize("version", ["3.4.9", "3.7.0"])
def test_etcd_neither_skips_a_version_nor_goes_back(site, version):
    world = World(site)
    world.change("cp2", etcd=replace(world.machines["cp2"].etcd, version=version))
    assert "cp2 runs etcd" in said(preflight.skew(world.operation, {"cp1": world.facts("cp1")}, {}))


def test_a_machine_is_ours_when_it_is_blank_or_is_this_node(site):
    world = World(site)
    own, blank = world.machines["w01"], Machine(world.cluster.node("w01"))
    foreign = {"kubernetes-ca": world.keyring.authority.cas["etcd-ca"].pem}
    for machine, reason in (
        (own, ""),
        (blank, ""),
        (replace(own, cas={}, traces=("/var/lib/kubelet",)), ""),
        (replace(own, cas=foreign), "another CA"),
        (replace(blank, traces=("/etc/kubernetes/kubelet.conf",)), "it has /etc/kubernetes/kubelet.conf"),
        (replace(own, facts=world.facts("cp1")), "is the node cp1"),
    ):
        found = said(preflight.ownership(world.operation, machine))
        assert reason in found if reason else not found


def test_a_node_with_another_share_of_the_pod_range_is_refused(site):
    world = World(site)
    found = NodeObject(ready=True, version="v1.35.0", pod_ranges=("10.9.9.0/24",))
    assert "10.9.9.0/24" in said(preflight.same_ranges(world.operation, world.machines["w01"], found))


def test_a_host_must_take_its_role_and_have_hardware(site):
    world = World(site)
    node, preview = world.cluster.node("w01"), world.preview("w01")
    assert not said(preflight.deployable(world.operation, node, preview))
    assert "does not take the role" in said(
        preflight.deployable(world.operation, node, replace(preview, facts={}))
    )
    assert "placeholder" in said(
        preflight.deployable(world.operation, node, replace(preview, placeholder=True))
    )


@pytest.mark.parametrize(
    ("now", "then", "reason"),
    [
        ({}, {"keys": f"{OTHER_KEY}\n{KEY} with a comment"}, None),
        ({"home_keys": OTHER_KEY}, {"keys": ""}, None),
        ({"declared_keys": ""}, {"keys": ""}, None),
        ({}, {"sshd": False}, "no sshd"),
        ({}, {"ports": [2222]}, "no longer listens on port 22"),
        ({}, {"permitted": False}, "admin may not log in"),
        ({}, {"sudo": False}, "no sudo"),
        ({}, {"keys": f"{OTHER_KEY}\n# {KEY}"}, "none of the keys"),
        ({"home_keys": OTHER_KEY}, {"keys": "", "home": False}, "none of the keys"),
    ],
)
def test_a_system_that_would_end_ssh_access(site, now, then, reason):
    world = World(site, top="defaults: {ssh: {user: admin}}")
    machine = replace(world.machines["w01"], **now)
    problem = access.lockout(world.operation.host(machine.node), machine, replace(LOGIN, **then))
    assert reason in problem.message if reason else problem is None


def test_data_from_before_a_restore_are_noticed_whether_or_not_their_etcd_answers(site):
    world = World(site)

    def objection():
        return said(preflight.same_etcd(world.operation, world.machines["cp3"]))

    old = replace(world.machines["cp3"].etcd, cluster_id="c0")
    world.down("cp3")
    assert not objection(), "it is only down"
    world.voters.remove("cp3")
    assert "from before a restore" in objection()
    world.change("cp3", etcd=old)
    assert "from before a restore" in objection()
    world.change("cp3", etcd=None, has_data=False)
    assert not objection(), "it is ready to join"
