"""What keeps an operation from losing data, or from saying what is not so."""

import json

import pytest

from kubegen.operation.context import select
from kubegen.project import Project
from tests.site import described

DEPLOYMENT = {"name": "Deployment apps/shop", "problem": "0 of its 1 pods are ready: CrashLoopBackOff"}


def snapshots(site):
    return [file.name.split("-", 3)[3] for file in site.store.glob("snapshots/*")]


def test_an_upgrade_keeps_a_verified_snapshot_first(site, fleet):
    site.run("deploy")
    assert fleet.snapshots == []
    site.edit("name: demo\n", "name: demo\nkubernetesVersion: '1.37'\n").render()
    fleet.events.clear()
    assert "First, take a snapshot" in site.run("deploy", "--dry-run").output

    whole, fleet.snapshot = fleet.snapshot, fleet.snapshot[1:]
    assert "--no-snapshot goes on without one" in site.run("deploy", status=1).output
    assert (fleet.events, snapshots(site)) == ([], [])
    fleet.snapshot = whole
    site.run("deploy", "--except=w1")
    assert (fleet.snapshots[-1], snapshots(site)) == ([], ["before-deploying.db"])
    site.run("deploy", "--no-snapshot")
    assert len(fleet.snapshots) == 2


@pytest.mark.parametrize(
    ("command", "kept"),
    [("remove cp3", ["before-removing-cp3.db"]), ("remove w1", []), ("reset --all", ["before-reset.db"])],
)
def test_so_does_what_ends_a_member(site, fleet, command, kept):
    site.run(*command.split(), "--yes")
    assert (snapshots(site), any(fleet.snapshots)) == (kept, False)


def test_status_says_when_no_copy_is_off_the_cluster(site, fleet):
    assert "no copy of etcd's data off the cluster" in site.run("status").output
    (site.store / "snapshots").mkdir()
    (site.store / "snapshots/demo.db").touch()
    assert "copy" not in site.run("status").output


def test_the_lock_remembers_that_etcd_has_run_until_the_cluster_is_reset(site, fleet):
    site.run("deploy", "--dry-run")
    assert not site.lock["started"]
    site.run("deploy")
    site.render("--check")
    assert site.lock["started"]
    site.run("reset", "--all", "--yes")
    assert not site.lock["started"]


def test_a_lock_of_format_1_cannot_tell_so_only_bootstrap_starts_its_members_empty(site, fleet):
    older = {key: value for key, value in site.lock.items() if key not in ("started", "removed")}
    for folder in (site.folder, site.store):
        (folder / "cluster.lock.json").write_text(json.dumps(older | {"format": 1}))
    site.render()
    for box in fleet.boxes.values():
        box.etcd_up, box.says = False, {"data": ""}
    assert "too old to tell whether this cluster has run" in site.run("deploy", status=1).output
    site.run("deploy", "--no-bootstrap", "--dry-run")
    site.run("bootstrap", "--timeout=1", status=1)  # these machines only pretend
    assert site.lock["started"]


@pytest.mark.parametrize("command", ["status", "remove w1 --yes", "prune --dry-run"])
def test_what_cannot_be_seen_is_not_called_down(site, fleet, command):
    for box in fleet.boxes.values():
        box.reachable = False
    said = site.run(*command.split(), status=1).output
    assert "could not look at etcd" in said
    assert not [advice for advice in ("no quorum", "etcd restore", "kubegen remove") if advice in said]


def test_a_quorum_that_is_seen_to_be_lost_is_called_so(site, fleet):
    for name in ("cp2", "cp3"):
        fleet[name].reachable = fleet[name].etcd_up = False
    assert "etcd has no quorum" in site.run("status", status=1).output


def test_a_workload_that_does_not_work_fails_deploy_and_status(site, fleet):
    fleet.report["workloads"] = [DEPLOYMENT | {"nodes": ["w1"]}]
    for command in ("deploy", "status"):
        said = site.run(command, status=1).output
        assert (
            "Deployment apps/shop does not work" in said
            and "kubectl -n apps describe deployment shop" in said
        )


def test_one_that_only_lacks_a_node_which_is_left_out_is_a_warning(site, fleet):
    del fleet.nodes["w1"]
    fleet.report["workloads"] = [DEPLOYMENT | {"nodes": [""]}]
    assert "It may be waiting for w1" in site.run("deploy", "--except=w1").output


@pytest.mark.parametrize("command", ["deploy", "rollback"])
def test_every_plan_says_what_goes_and_stays_and_a_dry_run_fails_as_the_run_would(site, fleet, command):
    entry = {"kind": "Secret", "namespace": "apps", "name": "a"}
    fleet.differences = [entry | {"change": change} for change in ("delete", "leave behind", "cannot check")]
    assert "delete Secret apps/a\n    leave behind Secret apps/a" in site.run(command, "--dry-run").output
    fleet.differences = [entry | {"change": "cannot apply", "reason": "a typo"}]
    assert "error: cannot apply Secret apps/a: a typo" in site.run(command, "--dry-run", status=1).output


def test_a_live_worker_is_not_forgotten_but_a_node_of_somebody_elses_is_no_obstacle(site, fleet):
    site.edit("  w1: { address: 192.0.2.101 }\n", "").render()
    site.run("deploy", "--dry-run")
    fleet.metadata["w1"] = {"annotations": {"kubegen.io/given": json.dumps({"labels": [], "taints": []})}}
    assert "first run `kubegen remove w1`" in site.run("deploy", status=1).output


def test_a_new_node_needs_the_others_to_know_it(site, fleet):
    del fleet.nodes["w1"]
    site.run("deploy", "w1", "--dry-run")
    fleet["cp2"].facts["PEERS"] = "cp1/192.0.2.1"
    assert "since cp2 would not know it" in site.run("deploy", "w1", status=1).output
    site.run("deploy", "w1", "cp2", "--dry-run")


def test_a_worker_needs_a_control_plane_that_publishes_the_nodes(site, fleet):
    for name in ("cp1", "cp2", "cp3"):
        del fleet[name].facts["PUBLISHES"]
    assert "w1 would not learn the other nodes" in site.run("deploy", "w1", status=1).output
    site.run("deploy", "w1", "cp2", "--dry-run")


def test_status_names_a_worker_that_has_an_older_table_of_nodes(site, fleet):
    fleet["w1"].says["learnt"] = f"{fleet['cp1'].facts['PUBLISHES']}  ./kubegen-peers"
    site.run("status")
    fleet["w1"].says["learnt"] = f"{'0' * 64}  ./kubegen-peers"
    assert "w1: it has not heard of the latest change to the nodes" in site.run("status", status=1).output


def test_a_label_that_a_workers_deployment_does_not_bring_is_named(site, fleet):
    fleet.metadata["w1"] = {"annotations": {"kubegen.io/given": json.dumps({"labels": [], "taints": []})}}
    assert "labels" not in site.run("deploy", "w1").output
    site.edit("192.0.2.101 }", "192.0.2.101, labels: { tier: gold } }").render()
    assert "the labels and taints of w1 stay as they are" in site.run("deploy", "w1").output


def test_a_node_that_was_removed_while_off_is_barred_until_it_is_reset_or_deployed(site, fleet):
    fleet["w1"].reachable = False
    site.run("remove", "w1", "--yes")
    assert (fleet.barred, site.lock["removed"]) == ({"w1"}, {"w1": {"address": "192.0.2.101", "ssh": {}}})
    fleet["w1"].reachable = True
    assert "w1: let it register again" in site.run("deploy", "--dry-run").output
    site.edit("  w1: { address: 192.0.2.101 }\n", "").render()
    site.run("reset", "w1", "--yes")
    assert (fleet.events[-1], fleet.barred, site.lock["removed"]) == ("clean w1", set(), {})


def test_a_name_of_both_a_node_and_a_pool_is_refused(site):
    pools = "pools: { db: { count: 2, firstAddress: 192.0.2.30 } }"
    nodes = ("cp1: { role: control-plane, address: 192.0.2.11 }", "db: { pool: db, address: 192.0.2.21 }")
    site.write(described(pools, *nodes)).render()
    assert "Write node:db or pool:db" in site.refuses("reset", "--all", "--except", "db")
    cluster = Project.open(site.folder).cluster()
    assert [len(select(cluster, [name])) for name in ("node:db", "pool:db")] == [1, 3]
