"""What each release offered is still there, and still works."""

import json
import subprocess
import sys
from dataclasses import replace
from importlib import import_module

import pytest

from tests import surface
from tests.site import ROOT, described, example
from tests.unit.operate.fleet import Fleet, inventory

EACH_RELEASE = pytest.mark.parametrize(
    "released",
    [
        pytest.param(json.loads(file.read_text()), id=file.parent.name)
        for file in sorted(ROOT.glob("tests/fixtures/release-*/surface.json"))
    ],
)


def old(place):
    module, _, name = place.partition(":")
    return getattr(import_module(f"kubegen.{module}"), name)


@EACH_RELEASE
def test_no_command_flag_or_key_is_missing(released):
    assert set(released["commands"]) <= set(surface.commands())
    assert set(released["inventory"]) <= surface.inventory_keys()


def takes_the_same_calls(before, now):
    def names(words, required=False):
        return [word.rstrip("=") for word in words if word != "*" and not (required and word[-1] == "=")]

    def positional(words):
        return names(words[: [*words, "*"].index("*")])

    in_order = positional(now)[: len(positional(before))] == positional(before)
    none_lost = set(names(before)) <= set(names(now))
    return in_order and none_lost and set(names(now, True)) <= set(names(before, True))


@EACH_RELEASE
def test_no_python_name_is_missing_or_takes_other_parameters(released):
    for name, before in released["python"].items():
        now = surface.parameters(name)
        assert before is None or takes_the_same_calls(before.split(), now), (name, before, now)


def test_an_old_path_gives_the_very_class_and_a_wrong_one_fails_as_usual():
    import kubegen

    assert old("render.project:Project") is kubegen.Project
    assert old("render.job:Options") is kubegen.RenderOptions
    exec("from kubegen.operate.survey import *", names := {})
    assert names["look"] is names["probe"]
    with pytest.raises(ImportError):
        exec("from kubegen.files import nonsense")
    with pytest.raises(ModuleNotFoundError):
        import_module("kubegen.operate.nonsense")


def test_an_old_path_loads_nothing_until_a_name_is_asked_for():
    program = "import sys, kubegen.render.tofu.openstack, kubegen.operate.survey; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT).split()
    assert "kubegen.operate.survey" in loaded
    assert not {"pydantic", "kubegen.remote", "kubegen.providers", "kubegen._compat.adapters"} & set(loaded)


@pytest.mark.parametrize("k3s", [False, True])
def test_a_program_for_the_first_release_renders_and_reads_keys(site, k3s):
    site.write(example("k3s") if k3s else described())
    project = old("render.project:Project").open(site.folder, keys=site.home / "keys")
    result = old("render.job:render")(project, old("render.job:Options")(keys=True))
    assert project.inventory.spec.is_k3s is k3s
    assert [each.name for each in project.inventory.members] == [each.name for each in result.cluster.nodes]
    assert replace(project.inventory, members=()).nodes == ()
    with project.keyring() as keyring:
        assert {each.fault for each in keyring.survey()} == {None}
        authority = old("pki.authority:Authority")(keyring.store.authority_files(), k3s=k3s)
        assert authority.extended(project.inventory.spec.keys, keyring.now).k3s is k3s
        assert authority.fingerprints() == result.lock.fingerprints


def test_a_rollout_for_the_first_release_switches_in_its_own_way(site, monkeypatch):
    site.write(inventory(planes=1)).render()
    fleet, plan, switched = Fleet(site, monkeypatch), import_module("kubegen.operate.plan"), []
    keyring = old("operate.operation:keyring_of")(old("render.project:Project").open(site.folder))
    plane, worker = keyring.cluster.nodes
    with old("operate.operation:begin")(keyring, [plane, worker], print) as operation:
        machine = old("operate.survey:look")(operation.host(plane), patient=True)
        assert (machine.complaints(k3s=operation.k3s), machine.ailments) == ([], ())
        objects = operation.afresh().node_objects()
        step = plan.step(operation, worker, keyring.node_files(worker), None, objects)
        stages = plan.stages(operation, [replace(step, switch=True, drain=True)], plan.Options())
        rollout = old("operate.rollout:Rollout")(operation, stages, plan.Options(), objects)
        rollout.switch = lambda host, _show: switched.append(host.name)
        assert next(rollout.describe()).startswith(" 1. w1: drain, keep keys, switch")
        rollout.run()
    assert (fleet.events, switched) == (["cordon w1", "drain w1", "push w1", "uncordon w1"], ["w1"])
    assert (rollout.states, rollout.cordoned) == ({"w1": "switched, healthy"}, set())
