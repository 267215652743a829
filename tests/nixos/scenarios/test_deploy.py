"""`deploy` with NixOS' own switch-to-configuration."""

import pytest

from tests.lab.site import running, services

WENT_BACK = "went back to its previous system, healthy"
# Each with what the operator is told.
FAULTS = {
    "ssh": ("services.openssh.openFirewall = false;", "accepts no new SSH connection"),
    "activation": ('system.activationScripts.broken = "false";', "its activation script failed"),
    "firewall": ('networking.firewall.extraCommands = "false";', "failed to reload: firewall.service"),
    "boot-loader": ('boot.loader.systemd-boot.extraInstallCommands = "false";', "made the boot default"),
}


def test_it_restarts_exactly_what_its_plan_names(booted):
    guest = booted["cp1"]
    booted.change(
        "cp1",
        """kubegen.kube-scheduler.extraArgs.v = 1;
        kubegen.kubelet.settings.maxPods = 77;
        networking.firewall.allowedTCPPorts = [ 7777 ];
        systemd.services.newcomer = { wantedBy = [ "multi-user.target" ]; script = "sleep inf"; };""",
    )
    before = services(guest)
    report = booted.roll("deploy", "cp1")
    after = services(guest)
    planned = {
        verb: {unit for unit in units if unit.endswith(".service")} for verb, units in report["units"].items()
    }
    assert {unit for unit in before.keys() & after.keys() if before[unit] != after[unit]} == planned[
        "restarts"
    ]
    assert after.keys() - before.keys() == planned["starts"]
    assert planned["starts"] - {"systemd-tmpfiles-resetup.service"} == {"newcomer.service"}
    assert before.keys() - after.keys() == planned["stops"]
    assert {"kube-scheduler.service", "kubelet.service"} <= planned["restarts"]
    assert "etcd.service" not in planned["restarts"]
    assert "firewall.service" in planned["reloads"] and "7777" in guest.succeed("iptables-save")
    assert (
        running(guest)
        == report["system"]["to"]
        == guest.succeed("readlink -e /nix/var/nix/profiles/system").strip()
    )


def test_the_room_on_boot_is_measured(booted):
    """With an initrd of 300 MiB, which is more than the whole partition."""
    padding = 'pkgs.runCommand "padding" { } "head -c 300M /dev/zero >$out"'
    with booted.breaking("cp1", f'boot.initrd.prepend = [ "${{{padding}}}" ];'):
        booted.render()
        assert "/boot on cp1 needs" in booted.refusal("deploy", "cp1", "--dry-run")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_change_undoes_itself(booted, fault):
    """Another unit fails at every switch, so the status alone would excuse the activation and the reload."""
    guest, (module, told) = booted["cp1"], FAULTS[fault]
    before = (
        guest.systems(),
        guest.boot_id(),
        guest.succeed("iptables --list-rules nixos-fw; cat /boot/loader/loader.conf"),
    )
    unit = "[Service]\nType=oneshot\nExecStart=/bin/sh -c false"
    guest.succeed("cat >/run/systemd/system/old.service", stdin=unit)
    guest.fail("systemctl add-wants --runtime multi-user.target old.service; systemctl start old")
    try:
        with booted.breaking("cp1", module):
            report = booted.roll("deploy", "cp1", fails=True)
    finally:
        guest.succeed(
            "rm /run/systemd/system/{,*/}old.service; systemctl daemon-reload; systemctl reset-failed"
        )
    assert report["state"] == WENT_BACK and told in report["said"]
    assert (
        guest.systems(),
        guest.boot_id(),
        guest.succeed("iptables --list-rules nixos-fw; cat /boot/loader/loader.conf"),
    ) == before


def test_a_failed_user_unit_is_no_reason_to_go_back(booted):
    booted["cp1"].succeed("systemctl --user start mine")
    with booted.breaking("cp1", 'systemd.user.services.mine.preStart = "false";'):
        report = booted.roll("deploy", "cp1")
    assert "user units failed: mine.service" in report["said"]
    assert "warning: user activation for root failed" in report["said"]
    assert report["state"] == "switched, healthy" and running(booted["cp1"]) == report["system"]["to"]


def test_a_node_that_going_back_leaves_unreachable_reboots_into_its_old_system(booted):
    """No system's firewall knows of this rule, so only a reboot removes it."""
    guest = booted["cp1"]
    before, boot = guest.systems(), guest.boot_id()
    rule = "${pkgs.iptables}/bin/iptables -t raw -I PREROUTING -p tcp --dport 22 -j DROP"
    with booted.breaking("cp1", f'system.activationScripts.closing = "{rule}";'):
        report = booted.roll("deploy", "cp1", fails=True)
    assert report["state"] == WENT_BACK
    guest.wait_until_up(after=boot)
    assert guest.systems() == before
    booted.wait_until_serving(guest)
