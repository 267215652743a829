"""When a node keeps a new system, and when it goes back."""

import pytest

from kubegen_node import files, nixos
from kubegen_node.process import Refusal
from kubegen_node.trial import commands, rules, state
from kubegen_node.trial.rules import Cause

from .machine import Machine

REJECT = {"trying": ("decide", "undo"), "listening": ("reached",)}
ONCE = {"by_reboot": True, "loader": "grub"}


@pytest.fixture
def machine(tmp_path, programs, monkeypatch):
    return Machine(tmp_path, programs, monkeypatch)


def test_a_system_becomes_the_default_only_once_it_is_confirmed(machine):
    def confirm():
        assert (machine.running, machine.default, machine.generations) == ("new", "old", ["old*"])
        commands.main("decide", "keep")

    machine.operator["trying"] = confirm
    assert machine.trial().outcome == ("kept", "new", "new")
    assert machine.generations == ["old", "new*"]
    assert not (state.has("old") or state.has("new")), "or they would stay in the store for good"


def test_a_rejected_system_leaves_no_trace(machine):
    machine.operator = REJECT
    assert machine.trial().outcome == ("undone", "old", "old")
    assert (machine.generations, state.failure().cause) == (["old*"], Cause.REJECTED)


def test_silence_is_no_confirmation_and_a_late_one_does_not_count(machine):
    machine.operator = {"listening": ("reached",)}
    assert machine.trial(timeout=20).outcome == ("undone", "old", "old")
    assert (machine.waited["trying"], state.failure().cause) == (20, Cause.UNCONFIRMED)
    assert not state.decide("keep")


def test_the_node_waits_for_as_long_as_the_operator_polls(machine):
    def poll():
        commands.main(*(("poll", "0") if machine.waited["trying"] < 100 else ("decide", "keep")))

    machine.operator["trying"] = poll
    assert machine.trial(timeout=20).outcome == ("kept", "new", "new")


@pytest.mark.parametrize("has_sshd", [True, False])
def test_a_node_that_stays_out_of_reach_reboots_into_its_old_system(machine, has_sshd):
    machine.operator, machine.has_hung_up = {}, not has_sshd
    machine.set_reachable(has_sshd)
    assert machine.trial().outcome == ("returning", "old", "old") and machine.rebooting
    assert machine.boot().outcome == ("undone", "old", "old")


def test_a_node_does_not_reboot_for_an_operator_who_has_gone(machine):
    machine.operator = {"trying": lambda: machine.waited["trying"] < 5 and commands.main("poll", "0")}
    assert machine.trial().outcome == ("undone", "old", "old")
    assert "listening" not in machine.waited and not machine.rebooting


def test_a_closed_connection_shows_that_the_network_works(machine):
    machine.operator, machine.has_hung_up = {}, True
    assert machine.trial().outcome == ("undone", "old", "old")


def test_a_failed_activation_is_undone_without_a_verdict(machine):
    machine.broken["new test"] = 2
    assert machine.trial().outcome == ("undone", "old", "old")
    assert str(state.failure()) == "switch-to-configuration ended with status 2"


def test_a_fault_in_the_trial_itself_takes_the_node_back(machine):
    machine.broken["new test"] = lambda: 1 / 0
    assert machine.trial().outcome == ("undone", "old", "old")
    assert state.failure().cause == Cause.CRASH


def test_a_full_disk_does_not_keep_the_node_from_going_back(machine, monkeypatch):
    def fill():
        monkeypatch.setattr(files, "replace", lambda *_: open("/dev/full", "wb", 0).write(b"x"))  # noqa: PTH123, SIM115
        return 1

    machine.broken["new test"], machine.operator["activating"] = fill, ("reached",)
    assert machine.trial().running == "old"


def test_a_system_that_cannot_be_the_default_is_undone_and_its_generation_deleted(machine):
    machine.broken["new boot"] = 1
    assert machine.trial().outcome == ("undone", "old", "old")
    assert (machine.generations, state.failure().cause) == (["old*"], Cause.BOOT_DEFAULT)


def test_a_failed_rollback_deletes_no_generation(machine):
    for system in ("new", "old"):
        machine.programs.capture("nix-env", "--profile", nixos.PROFILE, "--set", machine.root / system)
    machine.broken["new boot"] = 1
    assert machine.trial(generation=2).generations == ["old", "new", "old*"]
    del machine.broken["new boot"]
    assert machine.trial(generation=2).generations == ["old", "new*", "old"]


def test_without_a_way_back_the_default_changes_first_and_stays(machine):
    machine.operator = REJECT
    assert machine.trial(on_failure="commit").outcome == ("left", "new", "new")
    assert machine.switches == ["new check", "new boot", "new test"]


def test_a_system_that_is_left_for_a_look_is_not_the_default(machine):
    machine.operator = REJECT
    assert machine.trial(on_failure="stay").outcome == ("left", "new", "old")


def test_somebody_elses_switch_is_not_undone(machine):
    machine.operator = {"trying": lambda: files.link(nixos.CURRENT, machine.root / "other")}
    assert machine.trial().outcome == ("left", "other", "old")


def test_a_power_cut_in_a_live_trial_ends_it_on_the_old_system(machine):
    machine.operator["trying"] = lambda: pytest.fail("the power is cut")
    with pytest.raises(pytest.fail.Exception):
        machine.trial()
    machine._unit = None
    assert machine.boot().outcome == ("undone", "old", "old")


def test_a_new_kernel_is_booted_once_and_then_becomes_the_default(machine):
    assert machine.trial(**ONCE).outcome == ("booting", "old", "old")
    assert (machine.once, machine.generations) == ("new", ["old*"])
    assert machine.boot().outcome == ("kept", "new", "new")
    assert not list(nixos.PROFILE.parent.glob("system-profiles/*"))


def test_a_kernel_that_panics_is_followed_by_the_old_system(machine):
    assert machine.trial(**ONCE).boot(panics=True).outcome == ("undone", "old", "old")
    assert state.failure().cause == Cause.NO_BOOT


def test_the_fallback_is_a_system_whose_kernel_has_booted(machine):
    machine.programs.capture("nix-env", "--profile", nixos.PROFILE, "--set", machine.root / "other")
    machine.default = "other"
    assert machine.trial(**ONCE).boot(panics=True).outcome == ("undone", "old", "old")
    assert machine.generations[-1] == "old*"


def test_a_booted_system_that_is_rejected_reboots_back(machine):
    machine.operator = REJECT
    assert machine.trial(**ONCE).boot().outcome == ("returning", "new", "old")
    assert machine.boot().outcome == ("undone", "old", "old")


def test_a_booted_system_without_a_way_back_commits_before_its_services_start(machine):
    machine.operator = REJECT
    assert machine.trial(on_failure="commit", **ONCE).default == "old"
    assert machine.boot().outcome == ("left", "new", "new")


def test_going_back_returns_only_the_key_files_that_the_new_set_lacks(machine):
    def install(name, contents):
        for path, text in contents.items():
            files.replace(machine.keys / name / path, text)
        files.replace(machine.keys / name / ".sums", "".join(f"0  {path}\n" for path in contents))
        files.link(machine.keys / ".current", name)

    install("first", {"kube/ca.pem": "old", "proxy/client.pem": "old"})
    machine.before_begin, machine.operator = lambda: install("second", {"kube/ca.pem": "new"}), REJECT
    machine.trial()
    assert files.read(machine.keys / "proxy/client.pem") == "old"
    assert files.read(machine.keys / ".current/kube/ca.pem") == "new"
    assert not (machine.keys / ".before").exists()


def test_a_second_trial_is_refused_while_one_runs(machine):
    def intrude():
        with pytest.raises(Refusal, match="still testing"):
            machine.trial()
        commands.main("decide", "keep")

    machine.operator["trying"] = intrude
    assert machine.trial().outcome == ("kept", "new", "new")


def test_a_poll_gives_each_whole_line_of_the_log_once(machine):
    machine.trial()
    (state.FOLDER / "log").write_text("one\ntwo\nthr")
    assert (commands.main("poll", "1").log, commands.main("poll", "2").log) == (("two",), ())


@pytest.mark.parametrize(
    ("status", "log", "failing", "cause"),
    [
        (0, "", [], None),
        (4, "", ["older.service"], None),
        (4, "", ["systemd-networkd-wait-online@eth2.service"], None),
        (4, "warning: user activation for alice failed", [], None),
        (4, "", ["older.service", "kubelet.service"], Cause.UNITS),
        (4, "", [], Cause.STATUS),
        (4, "Failed to run activate script", ["older.service"], Cause.ACTIVATION),
        (4, "Failed to reload firewall.service", ["older.service"], Cause.RELOAD),
        (124, "", ["older.service"], Cause.STATUS),
    ],
)
def test_an_activation_is_blamed_only_for_its_own_failures(status, log, failing, cause):
    failure = rules.judge_activation(status, log, failing, ["older.service"])
    assert (failure and failure.cause) == cause
