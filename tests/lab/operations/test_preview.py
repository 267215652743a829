"""What `--dry-run` says is what then happens."""

import json
import os
import pty
import re
import sys
from collections import Counter

import pytest

from tests.lab.site import logins, services

pytestmark = pytest.mark.long


def unit(name):
    return f'systemd.services.{name} = {{ wantedBy = [ "multi-user.target" ]; script = "exec sleep inf"; }};'


def planned(site):
    before = {name: services(node) for name, node in site.nodes.items()}
    plan = json.loads(site.kubegen(*site.deploy_words("--dry-run", "--json")).stdout)
    assert {name: services(node) for name, node in site.nodes.items()} == before
    return {each["node"]: each for each in plan["nodes"]}, plan["in_cluster"]


def lost_leases(node):
    """A leader ends by itself once its API server has been away for ten seconds, which no plan can know."""
    units = ("kube-controller-manager.service", "kube-scheduler.service")
    return Counter({unit: node.journal(unit, 10**6).lower().count("leaderelection lost") for unit in units})


def deploy_as_planned(site):
    plan, _ = planned(site)
    before = {name: services(node) for name, node in site.nodes.items()}
    lost = {name: lost_leases(node) for name, node in site.nodes.items()}
    with site.undisturbed():
        site.deploy()
    for name, old in before.items():
        new = services(site[name])
        unforeseen = (lost_leases(site[name]) - lost[name]).keys() - plan[name]["units"]["restarts"]
        happened = {
            "restarts": {each for each in old.keys() & new.keys() if old[each] != new[each]} - unforeseen,
            "starts": new.keys() - old.keys(),
            "stops": old.keys() - new.keys(),
        }
        assert happened == {verb: set(plan[name]["units"][verb]) for verb in happened}, name
    return plan


def test_the_units_that_it_names_are_those_that_restart(site, change):
    change(unit("first") + "kubegen.etcd.extraArgs.max-snapshots = 8;", "cp1", "cp2", "cp3")
    plan = deploy_as_planned(site)
    assert {"etcd.service", "kube-apiserver.service"} <= set(plan["cp1"]["units"]["restarts"])
    assert plan["cp1"]["units"]["starts"] == ["first.service"]
    assert plan["w1"]["unchanged"]

    change(
        unit("second") + "kubegen.kubelet.settings.maxPods = 80; environment.systemPackages = [ pkgs.socat ];"
    )
    plan = deploy_as_planned(site)
    assert plan["cp1"]["units"]["stops"] == ["first.service"]
    assert plan["w1"]["units"]["restarts"] == ["kubelet.service"]
    assert any(line.startswith("socat: ∅ → ") for line in plan["w1"]["packages"])

    site.inventory["apiServer"] = site.inventory.get("apiServer", {}) | {"extraSANs": ["api.example.org"]}
    site.render()
    plan = deploy_as_planned(site)
    assert "kube/apiserver.pem" in plan["cp1"]["keys"]
    assert plan["cp1"]["units"]["restarts"] == ["kube-apiserver.service"]


def test_the_objects_and_charts_that_it_names_are_those_that_change(site, change):
    def state(chart_values, **values):
        site.inventory["manifests"] = {
            name: {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": value}}
            for name, value in values.items()
        }
        site.inventory["charts"] = {"tiny": {"path": "tiny", "values": chart_values}} if chart_values else {}
        site.render()
        found = {(each["change"], each["name"]) for each in planned(site)[1]}
        site.deploy()
        assert planned(site)[1] == []
        return found

    (site.flake / "tiny").mkdir(exist_ok=True)
    (site.flake / "tiny/Chart.yaml").write_text("{apiVersion: v2, name: tiny, version: 1.0.0}")
    created = {("create", name) for name in ("same", "other", "gone")}
    assert state({"a": 1}, same="1", other="1", gone="1") == {*created, ("install", "tiny")}
    assert state({"a": 2}, same="1", other="2") == {
        ("change", "other"),
        ("delete", "gone"),
        ("upgrade", "tiny"),
    }
    assert state(None, same="1", other="2") == {("uninstall", "tiny")}


def test_a_terminal_shows_each_node_live_and_a_switch_takes_three_connections(site, change):
    """One does the work, one shows that the operator is still there, and one confirms."""
    change("kubegen.kubelet.settings.maxPods = 81;", "cp1", "w1")
    before = {name: logins(node) for name, node in site.nodes.items()}
    screen, terminal = pty.openpty()
    options = {
        "cwd": site.home,
        "env": site.environment | {"TERM": "xterm", "COLUMNS": "120"},
        "stdout": terminal,
    }
    with site.spawn(sys.executable, "-m", "kubegen", *site.deploy_words(), **options) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as output, pytest.raises(OSError, match="Input/output"):  # noqa: PTH123
            while True:
                shown += output.read(4096)
    assert process.returncode == 0
    text = re.sub(r"\x1b\[[0-9;?]*\w", "", shown.decode())
    assert re.search(r"cp1 +switched.* waiting until it is healthy.*\n(.*\n)*?w1 +not touched", text)
    assert "w1: confirming over a new connection" in text
    opened = {name: logins(node) - before[name] for name, node in site.nodes.items()}
    assert opened == {"cp1": 3, "cp2": 1, "cp3": 1, "w1": 3}
