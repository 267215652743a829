"""What the node says about itself, what a new system would change, and what a cleaning leaves."""

import json
import os
from pathlib import Path

import pytest

from kubegen_node import boot_loader, changes, check_versions, clean, files, health, https, nixos, vitals
from kubegen_node.containers import checkpoints
from kubegen_node.network import routes
from kubegen_node.process import Refusal


def test_nothing_is_deleted_while_a_volume_is_mounted(tmp_path, programs):
    (tmp_path / "pods").mkdir()
    mounts = [str(tmp_path), f"{tmp_path}/pods/a", f"{tmp_path}/pods/a/b", f"{tmp_path}-beside/c"]
    programs.on("findmnt", lambda *_: json.dumps({"filesystems": [{"target": mount} for mount in mounts]}))
    with pytest.raises(Refusal, match="cannot unmount"):
        clean.empty(tmp_path)
    assert ([call[-1] for call in programs.ran("umount")], programs.ran("rm")) == ([mounts[2], mounts[1]], [])
    programs.on("umount", lambda *words: mounts.remove(words[-1]))
    clean.empty(tmp_path)
    assert len(programs.ran("rm --one-file-system")) == 1


def test_the_hosts_own_firewall_rules_stay():
    own = ["*filter", ":nixos-fw - [0:0]", "-A INPUT -j nixos-fw", "COMMIT"]
    saved = "\n".join([*own[:2], ":KUBE-FORWARD - [0:0]", "-A FORWARD -j CNI-ADMIN", *own[2:]])
    assert clean.without_cluster_rules(saved).splitlines() == own
    assert clean.without_cluster_rules("\n".join(own)) is None


@pytest.mark.parametrize(
    ("wanted", "reason"),
    [("1.35", "cannot go back"), ("1.36", None), ("1.37", None), ("1.38", "skip"), ("2.0", "skip")],
)
def test_a_switch_neither_goes_back_nor_skips_a_version(wanted, reason):
    found = check_versions.objection("etcd", "etcdctl version: 1.36.4", wanted)
    assert reason in found if reason else found is None


def test_health_counts_states_and_silent_ports(tmp_path, programs, monkeypatch):
    monkeypatch.setattr(nixos, "CURRENT", tmp_path)
    monkeypatch.setattr(https, "get", lambda url: b"" if url == "up" else None)
    probes = [{"service": "a", "url": "up"}, {"service": "b", "url": "down"}]
    probes += [{"service": word, "url": "down", "permitted": [word]} for word in ("yes", "no")]
    checks = {"units": ["a.service"], "probes": probes, "learnt": [str(tmp_path)]}
    files.replace(tmp_path / "etc/kubegen/health.json", json.dumps(checks))
    states = [
        "a exec active running",
        "c exec activating auto-restart",
        "d exec inactive dead",
        "e oneshot inactive dead",
    ]
    shown = "Id={}.service\nType={}\nActiveState={}\nSubState={}\n"
    programs.on("show", 1)
    assert list(map(str, health.troubles())) == ["systemd does not answer"]
    programs.on("show kubernetes.target", "Wants=")
    programs.on("show a.service", "\n".join(shown.format(*state.split()) for state in states))
    for word in ("yes", "no"):
        programs.on(word, word)
    assert list(map(str, health.troubles())) == [
        "c has failed",
        "d is not running",
        "b does not answer",
        "yes does not answer",
    ]


def test_vitals_count_inodes_skip_future_files_and_name_a_failure_once(tmp_path, programs, monkeypatch):
    monkeypatch.setattr(vitals, "UPLOADS", tmp_path)
    monkeypatch.setattr(vitals.time, "time", lambda: 1000)
    for name, at in {"etcd-a.db": 100, "etcd-b.db": 400, "etcd-c.db": 5000, "failure": 0}.items():
        (tmp_path / name).write_text("403")
        os.utime(tmp_path / name, (at, at))
    programs.on("df", "Use% IUse% Avail Mounted on\n 90% - 5 /boot\n 20% 97% 7 /my disk")
    programs.on(
        "list-units",
        "\n".join(f"{unit} loaded failed" for unit in ("a.mount", "b.service", "kubegen-upload.service")),
    )
    facts = {"ETCD": "3.6", "ETCD_DIR": str(tmp_path), "SNAPSHOT_DIR": str(tmp_path), "UPLOAD_TO": "b:"}
    found = vitals.read(facts, [health.Trouble("b", health.Fault.FAILED)])
    assert (found.snapshot_age, found.upload_failure, found.failing) == (600, "403", ("a.mount",))
    assert found.disks == (vitals.Disk("/boot", 90, 5), vitals.Disk("/my disk", 97, 7))


def test_what_systemd_restarts_along_is_named_and_what_only_stops_is_not_a_restart():
    plan = "would stop the following units: a, b\nwould start the following units: a\nwould restart systemd"
    change = changes.unit_changes("next", plan, {"c"}, {"etcd"}, {"etcd": {"api", "b"}, "api": {"agent"}})
    assert change.restarts == ("a", "agent", "api", "etcd", "systemd")
    assert (change.starts, change.stops) == (("c",), ("b",))


@pytest.mark.parametrize(
    ("running", "present", "inhibitors"),
    [
        ("dbus.service", "new/switch-inhibitors", 1),
        ("dbus-broker.service", "new/switch-inhibitors", 0),
        ("", "old/switch-inhibitors", 1),
        ("dbus-broker.service", "new/etc/systemd/system/dbus-broker.service", 0),
    ],
)
def test_another_dbus_takes_a_reboot_even_if_a_system_does_not_record_its_own(
    tmp_path, running, present, inhibitors
):
    files.replace(tmp_path / present, '{"dbus-implementation": "broker"}')
    assert len(changes.inhibitors(tmp_path / "old", tmp_path / "new", running)) == inhibitors


@pytest.mark.parametrize(
    ("default", "running", "wanted"), [(5, "e", 2), (2, "b", 1), (1, "a", None), (5, "left", 5), (5, "b", 2)]
)
def test_a_rollback_steps_back_from_what_runs(default, running, wanted):
    systems = {1: Path("a"), 2: Path("b"), 5: Path("e")}
    assert changes.previous_generation(systems, default, Path(running)) == wanted


def test_grubs_entry_is_that_of_the_new_system_and_is_not_remembered():
    entry = 'menuentry "{0}" {{\nsavedefault\n  linux /kernel init=/{0}/init quiet\n  initrd /{0}\n}}\n'
    menu = entry.format("old") + 'submenu "all" {\n' + entry.format("new") + "}\n"
    assert boot_loader.grub_entry(menu, "/new", "panic=10").splitlines() == [
        *("set fallback=0", "menuentry kubegen-trial --unrestricted {"),
        *("  linux /kernel init=/new/init quiet panic=10", "  initrd /new", "}"),
    ]
    with pytest.raises(Refusal):
        boot_loader.grub_entry(menu, "/absent", "")
    chosen = boot_loader.grub_environment("# GRUB Environment Block\nsaved_entry=1\n####", "trial")
    assert (len(chosen), chosen.splitlines()[1:3]) == (1024, ["saved_entry=1", "next_entry=trial"])
    assert "next_entry" not in boot_loader.grub_environment(chosen, "")


def test_only_distant_peers_are_reached_through_the_tunnel_and_stale_routes_go():
    others = {f"10.0.{n}.0/24": f"192.0.2.{n}" for n in (1, 2)}
    settings = routes.Settings(4, "192.0.2.9", None, "10.96.0.0/16", {}, {"pods": "10.0.9.0/24"})
    lines = list(routes.commands(settings, "eth1", others, {"192.0.2.2"}, ["10.0.1.0/24", "10.0.3.0/24"]))
    assert [" ".join(line.split()[1:7]) for line in lines if " via " in line or "delete" in line] == [
        "replace 10.0.1.0/24 via 192.0.2.1 dev eth1",
        "replace 10.0.2.0/24 via 10.0.2.0 dev kubegen4",
        "delete 10.0.3.0/24 protocol 107",
    ]


@pytest.mark.parametrize(
    ("policy", "digest", "stays"), [("static", "a", True), ("static", "b", False), ("none", "a", False)]
)
def test_a_checkpoint_goes_only_with_the_settings_that_made_it(tmp_path, monkeypatch, policy, digest, stays):
    monkeypatch.setattr(checkpoints, "KUBELET", tmp_path)
    (checkpoint := tmp_path / "cpu_manager_state").write_text('{"policyName":"static"}')
    for settings in (("static", "a"), (policy, digest)):
        checkpoints.main(
            checkpoints.Settings(
                [dict(zip(("resource", "policy", "digest"), ("cpu", *settings), strict=True))]
            )
        )
    assert checkpoint.exists() == stays
