"""What is refused before a node is touched, when a node goes back, and `rollback` and `reboot`."""

import json
import time
from dataclasses import replace

import pytest

from kubegen.deploy import outline
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.steps import Planner
from kubegen.deploy.trial import Trial
from kubegen.errors import KubegenError
from kubegen_node.changes import Change

from .world import World

INHIBITED = {"inhibitors": ["dbus: a → b"]}


def fall_ill(fleet, name, event="switch"):
    fleet.on[f"{event} {name}"] = lambda: setattr(fleet[name], "says", {"problems": "kubelet has failed"})


def only(fleet, *verbs):
    return [event for event in fleet.events if event.split()[0] in verbs]


def test_a_second_deployment_builds_and_changes_nothing(site, fleet):
    site.run("deploy")
    fleet.events.clear()
    assert site.run("deploy").output.count("unchanged") == 8, "in the plan and in the table"
    assert (fleet.events, fleet.built) == ([], [])


def test_a_node_that_runs_its_system_but_does_not_work_is_activated_again(site, fleet):
    site.run("deploy")
    fleet.events.clear()
    fleet["w1"].says = {"problems": "kubelet is not running"}
    fleet.on["switch w1"] = fleet["w1"].says.clear
    site.run("deploy")
    assert only(fleet, "switch") == ["switch w1"]


@pytest.mark.parametrize(
    ("says", "told"),
    [
        ({"architecture": "aarch64"}, "w1 is aarch64, but its system is for x86_64-linux"),
        ({"clock": "1000000000"}, "behind this machine's"),
        ({"clock": str(time.time() + 86400)}, "ahead of this machine's"),
        ({"os-release": "VERSION_ID=27.05"}, "runs NixOS 27.05, and would go back to 26.11"),
        ({"trial": "active"}, "w1 is still testing a new system"),
    ],
    ids=["architecture", "slow", "fast", "release", "trial"],
)
def test_a_machine_that_does_not_suit_stops_the_run_before_the_build(site, fleet, says, told):
    fleet["w1"].says = says
    fleet.on["build"] = lambda: pytest.fail("it was built")
    assert told in site.run("deploy", status=1).output
    assert fleet.events == []


def test_going_back_to_an_earlier_release_takes_a_flag(site, fleet):
    fleet["w1"].says = {"os-release": "VERSION_ID=27.05"}
    site.run("deploy", "w1", "--allow-downgrade")
    assert fleet["w1"].system != "old"


def test_a_failed_build_drains_nothing(site, fleet):
    def fail():
        raise KubegenError("the build failed")

    fleet["w1"].changes, fleet.on["build"] = INHIBITED, fail
    site.run("deploy", status=1)
    assert fleet.events == []


def test_the_quorum_is_judged_after_the_build(site, fleet):
    fleet["cp1"].changes = {"restarts": ["etcd.service"]}
    fleet.on["build"] = lambda: setattr(fleet["cp3"], "etcd_up", False)
    assert "which the quorum needs" in site.run("deploy", "cp1", "--dry-run", status=1).output


def test_a_node_that_does_not_become_healthy_goes_back_and_is_uncordoned(site, make_fleet):
    fleet = make_fleet(workers=2)
    fleet["w1"].changes = INHIBITED
    fall_ill(fleet, "w1", "boot")
    output = site.run("deploy", "w1", "w2", status=1).output
    assert fleet.events == ["cordon w1", "drain w1", "push w1", "boot w1", "undo w1", "uncordon w1"]
    assert "went back to its previous system, healthy" in output and "not touched" in output


def test_a_silent_node_that_has_returned_is_not_said_to_be_away(site, fleet, monkeypatch):
    def returning(trial, turn_down=Trial.turn_down):
        fleet["w1"].reachable = True
        turn_down(trial)

    monkeypatch.setattr(Trial, "turn_down", returning)
    fleet["w1"].changes = INHIBITED
    fleet.on["boot w1"] = lambda: setattr(fleet["w1"], "reachable", False)
    error = site.run("deploy", "w1", "--timeout=1", status=1).stderr
    assert "it has since returned on its previous system" in error
    assert "kubegen ssh" not in error


def test_in_a_batch_only_the_node_that_fails_goes_back(site, make_fleet):
    fleet = make_fleet(workers=4)
    fall_ill(fleet, "w2")
    site.run("deploy", "w1", "w2", "w3", "w4", "--batch=2", status=1)
    assert [fleet[name].system == "old" for name in ("w1", "w2", "w3", "w4")] == [False, True, False, True]


def test_without_rollback_it_is_left(site, fleet):
    fall_ill(fleet, "w1")
    assert "kubegen rollback w1" in site.run("deploy", "w1", "--no-rollback", status=1).output
    assert (fleet["w1"].trial["on_failure"], only(fleet, "undo")) == ("stay", [])


def test_it_never_goes_back_across_a_minor_version(site, fleet):
    fleet["w1"].facts["KUBELET"] = "1.35"
    fall_ill(fleet, "w1")
    output = site.run("deploy", "w1", status=1).output
    assert "cannot go back by itself, since Kubernetes goes from 1.35 to 1.36" in output
    assert "w1 has not gone back" in output
    assert (fleet["w1"].trial["on_failure"], fleet.cordoned) == ("commit", {"w1"})


def test_other_things_that_leave_no_way_back(site):
    def reason(name):
        return world.plan(name)[0].steps[0].switching.no_way_back

    world = World(site, planes=2)
    world.change("w01", epoch=world.keyring.epoch("w01"))
    assert reason("w01") is None
    world.change("w01", epoch=world.keyring.epoch("w01")._replace(number=-1))
    assert reason("w01") == "it gets keys from a later step of a key rotation"
    world.blank("cp2")
    assert reason("cp2") == "etcd's quorum will depend on it once it has joined"
    world.change("cp1", etcd=replace(world.machines["cp1"].etcd, version="3.5.9"))
    facts = world.facts("cp1")
    world.facts = lambda _: facts | {"ETCD": "3.6"}
    assert reason("cp1") == "etcd goes from 3.5 to 3.6"


def test_a_failure_without_a_trial_shows_the_units_last_lines_too(site, fleet):
    site.run("keys", "renew")
    fall_ill(fleet, "w1", "push")
    assert "The last lines of w1's unit" in site.run("keys", "push", "w1", status=1).output


def test_the_plan_as_text_and_as_json(site, fleet):
    fleet["w1"].changes = {"restarts": ["kubelet.service"], "unloaded": ["kernel"]}
    files = "agent: ∅ → ε, +50.2 KiB\nunit-old.service: ε → ∅"
    fleet["w1"].changes["packages"] = [*files.splitlines(), "runc: 1.3 → 1.4, +9.0 KiB"]
    lines = site.run("deploy", "w1", "--dry-run").stdout.partition("Plan:\n")[2].splitlines()
    assert [line.strip() for line in lines] == [
        "1. w1: keep keys, switch",
        "restarts kubelet.service",
        "package runc: 1.3 → 1.4, +9.0 KiB",
        "reboot needed for kernel: add --reboot",
        "wait for w1",
    ]
    (node,) = json.loads(site.run("deploy", "w1", "--dry-run", "--json", "--reboot").stdout)["nodes"]
    assert (node["drained"], node["rebooted"], node["reboot_needed_for"]) == (True, True, ["kernel"])
    assert node["packages"][:2] == files.splitlines()
    assert fleet.events == []
    assert json.loads(site.run("deploy", "w1", "--json").stdout)["nodes"][0]["state"] == "switched, healthy"


def test_a_plan_names_a_change_of_release(site):
    world = World(site)
    world.change("w01", release="26.05")
    (stage,) = world.plan("w01")
    stage = replace(stage, steps=[replace(stage.steps[0], change=Change("next", release="26.11"))])
    nodes = {"w01": outline.plan_node(stage.steps[0], world.machines["w01"], 1, "")}
    assert "  NixOS 26.05 → 26.11" in outline.stage_lines(stage, nodes)


def test_clones_are_named(site, fleet):
    fleet["w1"].says = {"identity": "cp1\nanother boot"}
    assert "cp1 and w1 have one /etc/machine-id" in site.run("deploy", "--dry-run").output


def test_a_rollback_goes_in_the_order_of_a_deployment_and_leaves_the_keys(site, fleet):
    site.run("rollback")
    assert only(fleet, "switch", "push") == ["switch cp1", "switch cp2", "switch cp3", "switch w1"]
    assert {box.system for box in fleet.boxes.values()} == {"older"}
    assert "has no earlier generation" in site.run("rollback", "w1", status=1).output


@pytest.mark.parametrize(
    ("facts", "told"),
    [
        (None, "from before it joined the cluster"),
        ({"KUBERNETES": "1.35", "KUBELET": "1.35"}, "cannot go back to 1.35"),
        ({"MEMBERS": "cp1,cp2"}, "would block the etcd member cp3"),
        ({"CLUSTER": "former"}, "has CLUSTER former"),
    ],
)
def test_a_rollback_has_the_gates_of_a_deployment(site, fleet, facts, told):
    fleet.systems["older"] = fleet["cp1"].facts | facts if facts else {}
    assert told in site.run("rollback", "cp1", status=1).output
    assert fleet.events == []


def test_a_rollback_that_stops_names_the_nodes_that_are_left(site, fleet):
    fall_ill(fleet, "cp2")
    assert "the remaining nodes: cp2 cp3 w1" in site.run("rollback", status=1).output


def test_each_node_is_drained_rebooted_and_uncordoned_before_the_next(site, fleet):
    site.run("reboot")
    steps = ("cordon", "drain", "reboot", "uncordon")
    assert only(fleet, *steps) == [f"{verb} {name}" for name in fleet.boxes for verb in steps]


def test_a_machine_that_does_not_come_back_stops_the_reboots(site, fleet):
    fleet.on["reboot cp1"] = lambda: setattr(fleet["cp1"], "reachable", False)
    assert "cp1 is not back 300 s after" in site.run("reboot", status=1).output
    assert (only(fleet, "reboot"), fleet.cordoned) == (["reboot cp1"], {"cp1"})


def test_no_reboot_without_a_drain_unless_it_is_allowed(site, fleet):
    fleet["cp2"].etcd_up = fleet["cp3"].etcd_up = False
    assert "no node can be drained" in site.run("reboot", "w1", status=1).output
    site.run("reboot", "w1", "--allow-downtime")
    assert fleet.events == ["reboot w1"]


def test_this_machine_is_not_rebooted(site):
    world = World(site, top="defaults: {ssh: {local: true}}", planes=1, workers=0)
    with pytest.raises(KubegenError, match="cp1 is the machine that runs kubegen"):
        Planner(world.operation, world.objects, DeployOptions()).rebooting(world.cluster.node("cp1"))


def test_a_failed_switch_ends_with_its_cause_and_no_ssh_options(site, fleet):
    fall_ill(fleet, "w1")
    error = site.run("deploy", "w1", status=1).stderr
    assert "kubelet has failed\n    See `kubegen logs w1`." in error
    assert "NIX_SSHOPTS" not in error and "-oBatchMode" not in error


def test_a_node_that_goes_silent_is_not_asked_for_its_journal(site, fleet):
    site.run("keys", "renew")
    fleet.on["push w1"] = lambda: setattr(fleet["w1"], "reachable", False)
    error = site.run("keys", "push", "w1", status=1).stderr
    assert "Try `kubegen ssh w1`" in error
    assert "journal" not in error and "logs" not in error
