"""`reboot`, and deployments that need one."""

import contextlib
import threading

import pytest

from tests.lab import workloads
from tests.lab.node import PROFILE
from tests.lab.site import running, table
from tests.lab.waiting import eventually

pytestmark = pytest.mark.long

INHIBITOR = 'system.switch.inhibitors.dbus-implementation = lib.mkForce "another";'


def boots(site):
    return {name: node.succeed("cat /proc/sys/kernel/random/boot_id") for name, node in site.nodes.items()}


def cordoned(site):
    return [
        item["metadata"]["name"] for item in site.get("nodes")["items"] if item["spec"].get("unschedulable")
    ]


@contextlib.contextmanager
def counting_the_absent(site):
    """Yields a set that collects how many nodes were off at once."""
    counts, over = set(), threading.Event()

    def count():
        while not over.wait(0.02):
            counts.add(sum(not node.running for node in site.nodes.values()))

    threading.Thread(target=count, daemon=True).start()
    try:
        yield counts
    finally:
        over.set()


def test_all_nodes_reboot_one_after_the_other(site):
    """The writer's own node cannot reboot under it, so the writer moves once."""
    labels = {"app": "lodger"}
    template = {"metadata": {"labels": labels}, "spec": workloads.pod_spec("sleep 9999")}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    site.apply(workloads.manifest("apps/v1", "Deployment", "lodger", spec=spec))
    (pod,) = workloads.ready_pods(site, "lodger", 1)
    before = boots(site)
    with counting_the_absent(site) as absent:
        with site.undisturbed():
            assert set(table(site.kubegen("reboot", "planes").stdout).values()) == {"rebooted, healthy"}
        with site.undisturbed("cp1"):
            site.kubegen("reboot", "w1")
    assert max(absent) == 1
    assert not set(boots(site).items()) & set(before.items())
    assert not cordoned(site)
    assert workloads.ready_pods(site, "lodger", 1)[0].name != pod.name, "it was evicted"
    site.kubectl("delete", "deployment/lodger")
    site.settle()


def test_a_member_that_the_quorum_needs_is_not_rebooted(site):
    before = boots(site)
    site["cp3"].succeed("systemctl stop etcd")
    try:
        assert "which the quorum needs" in site.refusal("reboot", "cp1")
    finally:
        site["cp3"].succeed("systemctl start etcd kube-apiserver")
    assert boots(site) == before


def test_a_new_kernel_waits_for_a_reboot_and_status_says_so(site, change):
    change('lab.kernel = "next";', "w1")
    before = boots(site)
    assert "reboot needed for kernel" in site.deploy()
    assert "w1: reboot needed (new kernel)" in site.refusal("status")
    assert boots(site) == before
    states = table(site.kubegen("reboot", "--if-needed").stdout)
    assert (states.pop("w1"), set(states.values())) == ("rebooted, healthy", {"unchanged"})
    site.settle()


def test_an_inhibitor_leads_to_a_reboot_and_a_member_keeps_its_lock(site, change):
    change(INHIBITOR, "cp2")
    assert "only by a reboot (dbus-implementation" in site.refusal(*site.deploy_words("--no-reboot"))
    before = boots(site)
    with site.undisturbed():
        assert table(site.deploy())["cp2"] == "rebooted, healthy"
    assert [name for name, boot in boots(site).items() if boot != before[name]] == ["cp2"]
    assert site["cp2"].succeed(f"realpath /run/booted-system {PROFILE}").split() == [running(site["cp2"])] * 2
    assert set(table(site.deploy()).values()) == {"unchanged"}


@pytest.mark.parametrize("killed", [False, True])
def test_a_node_that_boots_without_its_address_boots_the_old_system_again(site, change, killed):
    change(INHIBITOR + "networking.interfaces.eth1.ipv4.addresses = [ ];", "w1")
    node, words = site["w1"], site.deploy_words("w1", "--timeout=45")
    listing = f"readlink /run/current-system {PROFILE}; cat /boot/system; ls -d {PROFILE}-*"
    before, reboots = node.succeed(listing), node.reboots
    with site.undisturbed("cp1"):
        if killed:
            with contextlib.closing(site.following(*words)) as lines:
                assert "w1: rebooting into the new system\n" in lines
                eventually(lambda: not node.running, "the reboot", interval=0.02)
            eventually(lambda: node.reboots == reboots + 2, "a reboot into the new system, and one out of it")
        else:
            assert table(site.refusal(*words)) == {"w1": "went back to its previous system, healthy"}
            assert not cordoned(site)
    assert node.succeed(listing) == before
