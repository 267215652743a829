"""nixpkgs' own nixos-rebuild, on the lab's model of `switch-to-configuration`."""

import pytest

from tests.toolbox import nix

from .node import PROFILE
from .site import Site

pytestmark = pytest.mark.long

INVENTORY = """
name: rebuilt
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  etcd1: {address: 10.0.0.12, role: etcd, modules: [mine.nix]}
"""


def module(word, kernel="old"):
    return f"""{{ pkgs, ... }}: {{
      systemd.services.mine = {{
        wantedBy = [ "multi-user.target" ];
        stopIfChanged = false;
        script = "echo {word} > /run/word; exec sleep inf";
      }};
      system.preSwitchChecks.mine = ''test ! -e "/run/refuse-$2"'';
      system.switch.inhibitors.kernel = "{kernel}";
    }}"""


@pytest.fixture
def site():
    """A machine that runs its first generation. It has no keys, so none of the cluster's services runs."""
    with Site(INVENTORY, {"mine.nix": module("first")}) as site:
        site.machines("etcd1")
        site["etcd1"].switch()
        (site.flake / "mine.nix").write_text(module("second"))
        yield site


def rebuild(site, *words, user="root", status=0):
    target = ("--flake", ".#etcd1", "--target-host", f"{user}@10.0.0.12", "--no-reexec")
    command = ("nixos-rebuild", *words, *target, *nix.overrides("nixpkgs"))
    result = site.run(*command, cwd=site.flake, env=site.environment, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr


def running(site):
    return site["etcd1"].wait_until_succeeds("cat /run/word", 30).strip()


def after_a_reboot(site):
    site["etcd1"].crash()
    site["etcd1"].start()
    site["etcd1"].wait_until_succeeds("bash -c ': >/dev/tcp/10.0.0.12/22'")
    return running(site)


def test_dry_activate_changes_nothing_and_a_test_lasts_until_the_next_boot(site):
    assert "would restart the following units: mine.service\n" in rebuild(site, "dry-activate")
    assert running(site) == "first"
    assert "restarting the following units: mine.service\n" in rebuild(site, "test")
    assert running(site) == "second"
    assert after_a_reboot(site) == "first"


def test_a_switch_lasts_and_can_be_rolled_back(site):
    rebuild(site, "switch", "--sudo", user="admin")
    assert (running(site), after_a_reboot(site)) == ("second", "second")
    rebuild(site, "switch", "--rollback")
    assert running(site) == "first"
    assert site["etcd1"].succeed(f"realpath {PROFILE}").strip() == site["etcd1"].system.path


def test_pre_switch_checks_stop_a_switch_and_an_inhibitor_leaves_only_a_boot(site):
    (site.flake / "mine.nix").write_text(module("second", kernel="new"))
    assert "kernel : old -> new" in rebuild(site, "switch", status=1)
    site["etcd1"].succeed("touch /run/refuse-boot")
    assert "Pre-switch check 'mine' failed" in rebuild(site, "boot", status=1)
    assert after_a_reboot(site) == "first"
    rebuild(site, "boot")
    assert (running(site), after_a_reboot(site)) == ("first", "second")


def test_a_member_refuses_a_snapshot_schedule_that_its_systemd_cannot_read(site):
    (site.flake / "mine.nix").write_text('{ kubegen.etcd.snapshots.schedule = "0 3 * * *"; }')
    assert "Pre-switch check 'kubegen-snapshots' failed" in rebuild(site, "switch", status=1)
    assert running(site) == "first"
