"""New initrds and kernels' parameters, through real boot loaders: systemd-boot on cp1 and GRUB on w1."""

import pytest

from tests.nixos.site import SECONDS

WENT_BACK = "went back to its previous system, healthy"
PROFILE = "/nix/var/nix/profiles/system"
HANGING = """boot.initrd.systemd.services.hang = {
  requiredBy = [ "initrd.target" ]; before = [ "initrd.target" ];
  serviceConfig.Type = "oneshot"; script = "sleep inf";
};"""
# Each with its node, and what the console shows.
FAULTS = {
    "initrd-fails": ("cp1", 'fileSystems."/".fsType = lib.mkForce "ext2";', "Kernel panic"),
    "initrd-hangs": ("w1", HANGING, "Forcibly rebooting"),
    "mount-fails": ("w1", 'fileSystems."/data" = { device = "none"; fsType = "nonsense"; };', "Emergency"),
}


def marked(word):
    return f'boot.initrd.systemd.contents."/etc/{word}".text = "";'


def booted_parts(guest):
    return guest.succeed(f"readlink -e /run/booted-system {PROFILE} /run/booted-system/initrd").split()


@pytest.fixture
def site(request):
    node = request.getfixturevalue("node")
    return request.getfixturevalue("booted" if node == "cp1" else "with_worker")


@pytest.mark.parametrize("node", ["cp1", "w1"])
def test_another_initrd_is_booted_once_and_then_is_the_default(site, node):
    """w1 also claims another version, and so must take the default before its kubelet starts."""
    guest = site[node]
    *_, initrd = booted_parts(guest)
    upgrade = 'kubegen.operations.facts.KUBERNETES = lib.mkForce "1.99";' if node == "w1" else ""
    site.change(node, marked("second") + upgrade)
    report = site.roll("deploy", node, "--reboot")
    assert (report["state"], report["reboot_needed_for"]) == ("rebooted, healthy", ["initrd"])
    system, default, new_initrd = booted_parts(guest)
    assert system == default == report["system"]["to"] and new_initrd != initrd
    assert "boot.panic_on_fail" in guest.succeed("cat /proc/cmdline"), "it came up on trial"
    assert bool(report["no_way_back"]) == bool(upgrade)
    if upgrade:
        times = guest.succeed(f"stat --format=%Y {PROFILE} /run/credentials/kubelet.service").split()
        assert times == sorted(times)
    assert "kubegen_" not in guest.systems()
    assert guest.execute("grep -rsl 'kubegen.trial' /boot/loader/entries /boot/grub/grub{.cfg,env}")[1] == ""
    chosen = (
        "grep -m 1 init= /boot/grub/grub.cfg" if node == "w1" else "bootctl | sed -n '/^Default Boot/,$p'"
    )
    assert f"init={system}/init" in guest.succeed(chosen)
    assert guest.failed_units() == []


@pytest.mark.parametrize(("node", "fault"), [(node, fault) for fault, (node, *_) in FAULTS.items()])
def test_a_system_that_cannot_boot_is_followed_by_the_old_one(site, node, fault):
    guest, (_, module, shown) = site[node], FAULTS[fault]
    before, seen = guest.systems(), len(guest.screen())
    with site.breaking(node, module + marked("broken")):
        report = site.roll(
            "deploy", node, "--reboot", fails=True, seconds=SECONDS if shown == "Kernel panic" else 150
        )
    assert shown in guest.screen()[seen:]
    assert report["state"] == WENT_BACK
    assert guest.systems() == before
    assert guest.failed_units() == []


@pytest.mark.parametrize("node", ["w1"])
def test_a_later_reboot_also_tries_the_kernel_once(site, node):
    """A plain `deploy` cannot know that it will not boot. The node returns on the last system that did."""
    guest = site[node]
    last, *_ = booted_parts(guest)
    with site.breaking(node, 'boot.kernelParams = [ "rdinit=/nothing" ];'):
        assert site.roll("deploy", node)["state"] == "switched, healthy"
        report = site.roll("reboot", node, fails=True)
    assert report["state"] == WENT_BACK and "it did not boot" in report["said"]
    assert booted_parts(guest)[:2] == [last, last]
