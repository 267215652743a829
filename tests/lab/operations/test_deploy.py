"""`kubegen deploy`, on three control planes and a worker."""

import json
import re
import subprocess

import pytest

from tests.lab.cluster import conditions
from tests.lab.site import CONFIGURATION, LONGEST_PAUSE, logins, running, services, starts, table

PLANES = ("cp1", "cp2", "cp3")


def generations(site):
    return {name: node.succeed("cat /boot/system") for name, node in site.nodes.items() if node.running}


def test_a_new_cluster_comes_up_from_one_call(first_deploy):
    site, output, writer = first_deploy
    assert table(output) == dict.fromkeys((*PLANES, "w1"), "switched, healthy")
    assert set(site.voters()) == set(PLANES)
    assert [conditions(item)["Ready"] for item in site.get("nodes")["items"]] == ["True"] * 4
    assert not writer.lost()
    assert writer.longest_pause() <= LONGEST_PAUSE


def test_status_finds_nothing_amiss_and_equal_data(site):
    assert "Nothing needs attention" in site.kubegen("status").stdout
    members = {row["node"]: row["etcd"] for row in site.status()["nodes"] if row["etcd"]}
    assert {name: int(member["id"], 16) for name, member in members.items()} == site.voters()
    assert sorted(member["role"] for member in members.values()) == ["follower", "follower", "leader"]
    assert len({member["hash"] for member in members.values()} - {None}) == 1


@pytest.mark.long
def test_a_rolling_change_restarts_one_member_at_a_time(site):
    site.inventory["etcd"]["extraArgs"] = {"snapshot-count": 20000}
    site.inventory["apiServer"] = {"extraArgs": {"event-ttl": "2h"}}
    site.render()
    before = generations(site)
    plan = site.kubegen(*site.deploy_words("--dry-run", "cp2")).stdout
    assert "1. cp2: keep keys, switch" in plan
    assert generations(site) == before

    with site.undisturbed():
        output = site.deploy()
    assert "drain" not in output
    for name in PLANES:
        assert re.search(rf"{name}: restarting the following units: .*\betcd.service", output)
        site[name].succeed("grep -qa event-ttl=2h /proc/$(systemctl show -P MainPID kube-apiserver)/cmdline")


def test_with_nothing_to_change_nothing_restarts_and_each_node_gets_one_connection(site):
    site.deploy()
    before = {name: (services(node), logins(node)) for name, node in site.nodes.items()}
    assert set(table(site.deploy()).values()) == {"unchanged"}
    after = {name: (services(node), logins(node) - 1) for name, node in site.nodes.items()}
    assert after == before


def test_a_machine_that_has_drifted_is_repaired_without_an_evaluation(site):
    site.deploy()
    worker, system = site["w1"], running(site["w1"])
    key = f"{worker.system.facts['keyDir']}/kube/kube-proxy.pem"
    other = f"cp -a {system} /run/by-hand && ln -sfn /run/by-hand /run/current-system"
    worker.succeed(f"rm {key}", other)
    said = site.deploy()
    assert "Evaluating" not in said
    assert table(said) == dict.fromkeys(PLANES, "unchanged") | {"w1": "switched, healthy"}
    assert running(worker) == system
    worker.succeed(f"test -s {key}", "rm -r /run/by-hand")


def test_with_a_member_unreachable_nothing_is_touched_and_the_quorum_is_kept(site):
    before = {name: starts(site[name], "etcd") for name in PLANES}
    site.inventory["etcd"]["extraArgs"] = site.inventory["etcd"].get("extraArgs", {}) | {"max-wals": 6}
    site.render()
    site["cp3"].succeed("systemctl stop sshd")
    try:
        output = site.refusal(*site.deploy_words())
        assert "cannot reach cp3" in output and "--except cp3" in output
        assert "which the quorum needs" in site.refusal(*site.deploy_words("cp1"))
        assert "cp3: cannot reach cp3" in site.refusal("status")
    finally:
        site["cp3"].succeed("systemctl start sshd")
        del site.inventory["etcd"]["extraArgs"]["max-wals"]
        site.render()
    assert {name: starts(site[name], "etcd") for name in PLANES} == before


def test_another_cluster_with_the_same_inventory_is_kept_off_these_machines(site, tmp_path):
    (tmp_path / "cluster.yaml").write_text((site.home / "cluster.yaml").read_text())
    other = {"cwd": tmp_path, "env": site.environment | {"XDG_DATA_HOME": str(site.folder / "other")}}
    site.kubegen("render", **other)
    assert "still the placeholder" in site.refusal(*site.deploy_words(), **other)
    for file in tmp_path.glob("hosts/*/configuration.nix"):
        file.write_text(CONFIGURATION)
    for words in (site.deploy_words("w1"), ["keys", "push", "w1"]):
        assert "w1 belongs to another cluster" in site.refusal(*words, **other)


def test_other_ranges_and_stale_output_are_refused(site):
    lock = (site.home / "cluster.lock.json").read_text()
    site.inventory["network"] = {"services": "10.200.0.0/16"}
    try:
        (site.home / "cluster.yaml").write_text(
            json.dumps(site.inventory | {"network": {}, "scheduler": {"extraArgs": {"v": 2}}})
        )
        assert "is not up to date" in site.refusal(*site.deploy_words())
        keys = site.folder / "rekeyed"
        subprocess.run(["cp", "-a", next((site.folder / "data/kubegen").iterdir()), keys], check=True)
        site.render("--fresh", "--keys", keys)
        assert "runs with the service ranges" in site.refusal(*site.deploy_words("--keys", keys))
    finally:
        del site.inventory["network"]
        (site.home / "cluster.lock.json").write_text(lock)
        site.render()


@pytest.mark.parametrize("unit", ["kubegen-expiry", "kubegen-snapshot"])
def test_the_hosts_own_timers_are_set(site, unit):
    assert site["cp1"].unit_property(f"{unit}.timer", "NextElapseUSecRealtime")
