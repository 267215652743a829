"""No operation makes a second cluster, and none goes on where there are two."""

import io
import zipfile
from dataclasses import replace

import pytest

from kubegen.deploy.actions import PushKeys
from kubegen.errors import KubegenError, Problem
from kubegen.operation.kubectl import NodeObject
from kubegen.operation.probe import Member
from kubegen.operation.quorum import Quorum
from tests.site import described

from .world import World

K3S = "distribution: k3s"


def seeing(world, **lists):
    """Each of these nodes reaches a quorum of those members. "cp2'" is a later member of that node."""
    seen = dict(world.machines)
    for name, listed in lists.items():
        members = tuple(Member(word, word.rstrip("'"), (), False) for word in listed.split())
        seen[name] = replace(seen[name], members=members)
    return Quorum.among([machine for machine in seen.values() if machine.node.runs_etcd])


ALL = "cp1 cp2 cp3"


@pytest.mark.parametrize(
    ("lists", "split"),
    [
        ({"cp1": ALL, "cp2": ALL, "cp3": ALL}, ()),
        ({"cp1": "cp1 cp2", "cp2": f"{ALL}'"}, ()),  # cp3 has joined between the two answers
        ({"cp1": "cp1", "cp2": "cp2'", "cp3": "cp3'"}, (("cp1",), ("cp2",), ("cp3",))),
        # A founder that starts anew at its old address gets its old id.
        ({"cp1": "cp1", "cp2": ALL, "cp3": ALL}, (("cp2", "cp3"), ("cp1",))),
    ],
)
def test_members_that_do_not_list_each_other_are_separate_clusters(site, lists, split):
    quorum = seeing(World(site, top=K3S), **lists)
    assert quorum.split == split
    assert quorum.healthy == set(split[0] if split else lists)


def test_so_are_members_with_other_cluster_ids(site):
    world = World(site)
    world.change("cp1", etcd=replace(world.machines["cp1"].etcd, cluster_id="c2"))
    assert seeing(world, cp1=ALL, cp2=ALL, cp3=ALL).split == (("cp2", "cp3"), ("cp1",))


def held_back(stages):
    steps = (step for stage in stages for step in stage.steps)
    return [s.node.name for s in steps if any(isinstance(a, PushKeys) and a.join_only for a in s.actions)]


def test_keys_let_the_founder_start_only_where_all_are_seen_to_be_new(site):
    world = World(site, top=K3S)
    assert held_back(world.plan()) == []
    world.blank("cp1")
    assert held_back(world.plan(switch=False)) == ["cp1"]
    world.blank("cp2", "cp3")
    assert held_back(world.plan(switch=False)) == []
    assert held_back(world.plan(bootstrap=False)) == ["cp1"]
    for change, words in ({"was_member": True}, "has run before"), ({"error": Problem("no")}, "cp3 may have"):
        world.change("cp3", **change)
        assert held_back(world.plan("cp1", switch=False)) == ["cp1"]
        with pytest.raises(KubegenError, match=words):
            world.plan("cp1")


def test_a_cluster_starts_again_after_its_founder_has_left(site):
    world = World(site, top=K3S)
    world.keyring = replace(world.keyring, cluster=replace(world.cluster, founder="gone"))
    world.blank()
    assert world.plan()[0].bootstraps.name == "cp1"


@pytest.mark.parametrize(("top", "actions"), [("", []), (K3S, ["let it rejoin"])])
def test_a_node_that_is_silent_may_be_another_machine(site, top, actions):
    world = World(site, top=top, workers=2)
    world.objects["w01"] = NodeObject(ready=True, version="v1.35.1", boot_id="an earlier one")
    steps = {stage.steps[0].node.name: stage.steps[0] for stage in world.plan("w01", "w02")}
    assert [action.describe() for action in steps["w01"].actions[:-2]] == actions
    assert len(steps["w02"].actions) == 2


def test_a_damaged_archive_is_not_restored(site):
    site.write(described(K3S)).render()
    with zipfile.ZipFile(whole := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("snapshot", bytes(range(256)) * 99)
    for content in (whole.getvalue()[:-9], whole.getvalue()[:50] + bytes(20) + whole.getvalue()[70:]):
        (site / "cut.zip").write_bytes(content)
        assert "cut.zip is not a whole archive" in site.refuses("etcd", "restore", "cut.zip")
