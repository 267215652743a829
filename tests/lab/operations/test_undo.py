"""A change that breaks a node undoes itself, and one that cannot be built touches none."""

import contextlib

import pytest

from tests.lab.node import PROFILE
from tests.lab.site import running, services, table
from tests.lab.waiting import eventually

long = pytest.mark.long

UNKNOWN_FLAG = 'kubegen.kubelet.extraArgs.no-such-flag = "1";'
# Each with what the operator is told.
FAULTS = {
    "ssh": ("services.openssh.openFirewall = false;", "accepts no new SSH connection"),
    "address": ("networking.interfaces.eth1.ipv4.addresses = [ ];", "has not answered for"),
    "crash": (f"{UNKNOWN_FLAG} kubegen.checks.enable = false;", "unknown flag: --no-such-flag"),
    "activation": ('system.activationScripts.broken = "false";', "its activation script failed"),
    "reload": ('networking.firewall.extraCommands = "false";', "failed to reload: firewall.service"),
    "hang": (
        'systemd.services.kubelet.serviceConfig.ExecStart = lib.mkForce "${pkgs.coreutils}/bin/sleep inf";',
        "The last lines of kubelet.service",
    ),
}
QUICKLY = "--timeout=20"


def systems(site):
    """What each node runs, would boot, and could roll back to."""
    listing = f"readlink /run/current-system; cat /boot/system; readlink {PROFILE}; ls {PROFILE}-*-link -d"
    return {name: node.succeed(listing) for name, node in site.nodes.items()}


def others(site, victim):
    return {name: services(node) for name, node in site.nodes.items() if name != victim}


@pytest.mark.parametrize(
    "fault", ["ssh", *(pytest.param(each, marks=long) for each in FAULTS if each != "ssh")]
)
def test_a_node_goes_back_and_the_run_stops_there(site, change, fault):
    module, told = FAULTS[fault]
    change(module)
    before, units = systems(site), others(site, None)
    with site.undisturbed():
        output = site.refusal(*site.deploy_words(QUICKLY))
    states = table(output)
    victim = next(iter(states))
    assert states.pop(victim) == "went back to its previous system, healthy"
    assert set(states.values()) == {"not touched"}
    assert told in output.partition("error:")[2]
    assert systems(site) == before
    assert others(site, victim).items() <= units.items()


@long
@pytest.mark.parametrize("fault", ["ssh", "address", "crash", "hang"])
def test_a_node_goes_back_when_the_operator_has_died(site, change, fault):
    change(FAULTS[fault][0])
    before, units = systems(site), others(site, None)
    with site.undisturbed():
        with contextlib.closing(site.following(*site.deploy_words(QUICKLY))) as lines:
            victim = next(line.partition(":")[0] for line in lines if line.endswith(": switching\n"))
            eventually(lambda: running(site[victim]) not in before[victim], "the new system", interval=0.1)
        site[victim].wait_until_succeeds("[[ $(systemctl is-active kubegen-trial) == inactive ]]")
    assert systems(site) == before
    assert others(site, victim).items() <= units.items()
    assert "The trial has ended: undone." in site[victim].journal("kubegen-trial", 20)
    site[victim].wait_until_succeeds("flock --nonblock /run/kubegen-operation.lock true")
    site.wait_until_ready()


@long
def test_a_node_goes_back_when_no_boot_loader_can_be_installed(site, change):
    change("kubegen.kubelet.settings.maxPods = 76;", "w1")
    before = systems(site)
    site["w1"].succeed("mount --bind -o ro /boot /boot")
    try:
        output = site.refusal(*site.deploy_words("w1"))
    finally:
        site["w1"].succeed("umount /boot")
    assert table(output) == {"w1": "went back to its previous system, healthy"}
    assert "could not be made the boot default" in output and "boot loader could not be set back" in output
    assert systems(site) == before


@long
def test_a_user_whom_nix_does_not_trust_is_refused_before_the_build(site, change):
    change("kubegen.kubelet.settings.maxPods = 75;", "w1")
    site["w1"].succeed("grep -v trusted-users /etc/nix/nix.conf >/run/nix.conf")
    site["w1"].succeed(
        "cd /etc/nix; mv nix.conf saved; ln -s /run/nix.conf; systemctl restart lab-nix-daemon"
    )
    try:
        output = site.refusal(*site.deploy_words("w1"))
    finally:
        site["w1"].succeed("mv /etc/nix/{saved,nix.conf}; systemctl restart lab-nix-daemon")
    assert "does not trust admin" in output and "Building" not in output


@long
def test_a_broken_system_can_be_left_for_a_look_and_then_rolled_back(site, change):
    change(FAULTS["crash"][0], "w1")
    before = systems(site)
    output = site.refusal(*site.deploy_words("w1", "--no-rollback", QUICKLY))
    assert table(output) == {"w1": "left on the new system, which does not work"}
    assert "kubegen rollback w1" in output
    assert running(site["w1"]) not in before["w1"]
    assert "w1: kubelet does not answer" in site.refusal("status")
    assert table(site.kubegen("rollback", "w1").stdout) == {"w1": "switched, healthy"}
    assert systems(site) == before


@long
def test_a_rollback_steps_back_in_order_and_lasts(site, change):
    before = {name: running(node) for name, node in site.nodes.items()}
    change("kubegen.etcd.extraArgs.max-snapshots = 7; kubegen.kubelet.settings.maxPods = 77;")
    with site.undisturbed():
        site.deploy()
        assert "restarts etcd.service" in site.kubegen("rollback", "--dry-run").stdout
        site.kubegen("rollback")
    assert {name: running(node) for name, node in site.nodes.items()} == before
    assert {name: node.succeed("cat /boot/system") for name, node in site.nodes.items()} == before


@long
def test_going_back_returns_the_key_files_that_only_the_old_system_needs(site, change):
    site.inventory["kubeProxy"] = {"enable": False}
    change(FAULTS["crash"][0], "w1")
    output = site.refusal(*site.deploy_words("w1", QUICKLY))
    assert table(output) == {"w1": "went back to its previous system, healthy"}
    assert "kube-proxy.service" in services(site["w1"])


@long
def test_a_unit_that_had_failed_before_is_no_reason_to_go_back(site, change):
    unit = 'systemd.services.old = { wantedBy = [ "multi-user.target" ]; script = "exit 1"; };'
    change(unit, "w1")
    site["w1"].receive(system := site.systems("w1")["w1"])
    site["w1"].fail(f"{system.path}/bin/switch-to-configuration test")
    change(unit + "kubegen.kubelet.settings.maxPods = 78;", "w1")
    assert table(site.deploy("w1")) == {"w1": "switched, healthy"}


@long
def test_a_systemd_that_replaces_itself_is_no_reason_to_go_back(site, change):
    """NixOS has it do so once, when its version changes. Here it goes on for many polls."""
    again = "while ((SECONDS < 8)); do /usr/bin/systemctl daemon-reexec || true; done"
    change(f'system.activationScripts.again = "{again}";', "w1")
    assert table(site.deploy("w1")) == {"w1": "switched, healthy"}


@pytest.mark.parametrize(
    ("module", "told"),
    [
        ('assertions = [{ assertion = false; message = "not on a Tuesday"; }];', "not on a Tuesday"),
        ('system.checks = [ (pkgs.runCommand "doomed" { } "echo no luck; exit 1") ];', "no luck"),
        (UNKNOWN_FLAG, "kubelet would not start with these flags"),
        ('system.preSwitchChecks.picky = "echo not here; exit 1";', "not here"),
    ],
    ids=["assertion", "build", "flag", "check"],
)
@long
def test_a_host_that_fails_before_its_turn_changes_and_drains_no_node(site, change, module, told):
    """The last node fails. All others have a change that would drain them."""
    last = f'lib.mkIf (config.kubegen.node.name == "w1") {{ {module} }}'
    change(f'imports = [ {{ lab.kernel = "next"; }} ({last}) ];')

    def nodes():
        return [item["spec"] for item in site.get("nodes")["items"]]

    before = systems(site), others(site, None), nodes()
    with site.undisturbed():
        output = site.refusal(*site.deploy_words("--reboot"))
    assert told in output and "draining" not in output
    assert (systems(site), others(site, None), nodes()) == before


@long
def test_a_full_disk_a_wrong_clock_and_another_architecture_are_refused_first(site, change):
    change("kubegen.kubelet.settings.maxPods = 79;")
    node, before = site["w1"], systems(site)
    node.succeed("mkdir /run/small; mount -t tmpfs -o size=8m tmpfs /run/small; mkdir /run/small/{a,b}")
    layers = "lowerdir=/nix/store,upperdir=/run/small/a,workdir=/run/small/b"
    node.succeed(f"mount -t overlay -o {layers} overlay /nix/store")
    try:
        assert "the Nix store on w1 has 8 MiB free" in site.refusal(*site.deploy_words())
    finally:
        node.succeed("umount --lazy /nix/store /run/small")

    # The clock and the processor are the machine's, which no lab may change. The programs that tell them lie.
    for program, answer, told in (
        ("date", "1000000000", "the clock on w1 is"),
        ("uname", "riscv64", "w1 is riscv64"),
    ):
        node.succeed(f"printf '#!/bin/sh\\necho {answer}\\n' >/var/liar; chmod +x /var/liar")
        node.succeed(f"mount --bind /var/liar /usr/bin/{program}")
        try:
            assert told in site.refusal(*site.deploy_words())
        finally:
            node.succeed(f"umount /usr/bin/{program}")
    assert systems(site) == before
