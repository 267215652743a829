"""What a machine's boot loader, /boot, D-Bus, cgroups and NixOS version mean for a deployment."""

import json
from dataclasses import replace

import pytest

from kubegen.deploy import fitness
from kubegen.operation.probe import Machine
from kubegen.support.waiting import wait

MIB = 2**20


def get_new_kernel(box, loader="grub", **says):
    box.says = {"next-parts": "kernel new\ninitrd same", "booted-parts": "kernel old\ninitrd same"} | says
    box.reports, box.changes = {"boot_loader": loader}, {"boot_loader": loader, "unloaded": ["kernel"]}


def planned(site, *words):
    (node,) = json.loads(site.run(*words, "w1", "--dry-run", "--json").stdout)["nodes"]
    return node


@pytest.mark.parametrize("words", [("deploy", "--reboot"), ("reboot",)])
def test_a_new_kernel_is_booted_once(site, fleet, words):
    get_new_kernel(fleet["w1"])
    assert "need the console" not in site.run(*words, "w1").output
    assert (fleet["w1"].trial["loader"], fleet["w1"].trial["on_failure"]) == ("grub", "undo")
    assert not planned(site, *words, "--no-rollback")["boots_once"]


@pytest.mark.parametrize("says", [{"loader": ""}, {"booted-facts": "KUBERNETES=1.35 KUBELET=1.35"}])
def test_the_plan_says_where_a_kernel_has_no_way_back(site, fleet, says):
    get_new_kernel(fleet["w1"], **says)
    assert "you need the console" in site.run("reboot", "w1", "--dry-run").output


def test_a_full_boot_partition_is_refused_unless_the_installer_makes_room(site, fleet):
    fleet["w1"].changes = {"boot_lacks": 40 * MIB, "boot_frees": 10 * MIB}
    output = site.run("deploy", "--dry-run", status=1).output
    assert "/boot on w1 needs 30 MiB more" in output and "switch-to-configuration boot" in output
    get_new_kernel(fleet["w1"])
    fleet["w1"].changes |= {"boot_lacks": 40 * MIB, "boot_frees": 60 * MIB}
    site.run("deploy", "--dry-run")
    assert "needs 40 MiB" in site.run("deploy", "--reboot", status=1).output, "a trial frees nothing"
    assert fleet.events == []


def test_a_machine_without_the_memory_cgroup_needs_the_parameter_and_a_reboot(site, fleet):
    fleet["w1"].says = {"controllers": "cpuset cpu io pids"}
    assert "cgroup_enable=memory" in site.run("deploy", "--reboot", status=1).output
    usual = fleet._preview

    def with_parameter(name):
        found = usual(name)
        return replace(found, system=replace(found.system, kernel_params=["cgroup_enable=memory"]))

    fleet._preview = with_parameter
    assert "kubegen deploy --reboot" in site.run("deploy", status=1).output
    site.run("deploy", "--reboot", "--dry-run")


@pytest.mark.parametrize(
    ("runs", "gets", "is_refused"),
    [
        ("26.11.20261220.abcdef0", "26.11.20260718.61b7c44", True),
        ("26.11.1234.abcdef012345", "26.11.20260718.61b7c44", True),
        ("26.11.20260901.abcdef0", "26.11.20260718.61b7c44", True),
        ("26.11.20260601.abcdef0", "26.11.20260718.61b7c44", False),
        ("26.11.20261220.abcdef0", "26.11.20261201.61b7c44", False),
        ("26.11.20261220.abcdef0", "26.11.19700101.dirty", False),
        ("26.11pre912345.abcdef012345", "26.11.20260718.61b7c44", False),
    ],
)
def test_an_earlier_snapshot_of_one_release_is_a_downgrade(runs, gets, is_refused):
    machine = Machine(type("Node", (), {"name": "w1"}), release="26.11", build_id=runs)
    assert bool(list(fitness.release(machine, "26.11", gets))) == is_refused


@pytest.mark.parametrize(("seconds", "questions"), [(0, range(95, 105)), (4, range(5, 9))])
def test_a_machine_that_answers_slowly_is_asked_less_often(fleet, seconds, questions):
    asked = []

    def problems():
        fleet.now += seconds
        asked.append(fleet.now)
        return ["starting"]

    wait(problems, 100)
    assert len(asked) in questions
