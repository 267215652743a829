"""`deploy` and `keys push` on stand-in machines: the order, the guards, and what counts as done."""

import pytest

from kubegen.errors import KubegenError
from kubegen.project import Project
from tests.site import described
from tests.unit.operate.fleet import Fleet

MANIFEST = "manifests: { a: { apiVersion: v1, kind: ConfigMap, metadata: { name: a } } }\nnodes:"


def switched(fleet):
    return [event.split()[1] for event in fleet.events if event.startswith("switch")]


def stop_etcd(fleet, *names):
    for name in names:
        fleet[name].etcd_up = False


def test_members_go_first_and_the_state_is_applied_afresh_at_the_end(site, fleet):
    assert "warning" not in site.run("deploy").output
    assert switched(fleet) == ["cp1", "cp2", "cp3", "w1"]
    assert fleet.events[-1] == "pass"


def test_it_stops_when_the_quorum_goes_though_no_member_would_restart(site, make_fleet):
    fleet = make_fleet(workers=2)
    fleet.on["switch w1"] = lambda: stop_etcd(fleet, "cp2", "cp3")
    site.edit("nodes:", "defaults: { kubelet: { waitForReady: false } }\nnodes:").render()
    assert "lost its quorum" in site.run("deploy", "w1", "w2", status=1).output
    assert switched(fleet) == ["w1"]


def test_an_object_that_is_rejected_fails_the_deployment_at_once(site, fleet):
    fleet.record |= {"problems": {"quota": "ResourceQuota team: unknown field"}, "rejected": ["quota"]}
    assert "cannot apply quota: ResourceQuota team" in site.run("deploy", status=1).output
    assert fleet.now < 60


def test_a_problem_that_may_pass_is_waited_for(site, fleet):
    fleet.record["problems"] = {"issuer": "the webhook does not answer"}
    assert "cannot apply issuer" in site.run("deploy", "cp1", "--timeout=40", status=1).output
    assert fleet.now >= 38
    fleet.on["pass"] = fleet.record["problems"].clear
    site.run("deploy", "cp1")


def test_a_state_that_others_hold_back_fails_until_they_are_deployed(site, fleet):
    site.edit("nodes:", MANIFEST).render()
    assert "since cp2, cp3 may run a newer one" in site.run("deploy", "cp1", status=1).output
    assert "the state that cp1 runs is not applied" in site.run("status", status=1).output
    site.run("deploy", "w1")
    site.run("deploy")
    site.run("status")


def test_a_deployment_past_half_life_renews_the_certificates_though_nobody_has_rendered(site, fleet, travel):
    site.run("deploy")
    before = site.certificate("hosts/cp1/kube/apiserver")
    travel(190)
    assert "A real run would also renew" in site.run("deploy", "--dry-run").output
    assert site.certificate("hosts/cp1/kube/apiserver") == before
    fleet.events.clear()
    assert "Renewed the certificates of cp1, cp2, cp3" in site.run("deploy").output
    gained = site.certificate("hosts/cp1/kube/apiserver").not_valid_after_utc - before.not_valid_after_utc
    assert gained.days == 190
    site.run("keys", "status")


def test_the_plan_warns_of_a_local_copy_of_an_input(site, fleet):
    (site.home / "inputs/nixpkgs").mkdir(parents=True)
    plan = site.run("deploy", "--dry-run").stdout.partition("Plan:")[2]
    assert f"warning: nixpkgs comes from {site.home}/inputs/nixpkgs, not from flake.lock" in plan


def test_a_version_that_never_ran_is_taken_back_and_one_that_did_is_not(site, make_fleet):
    fleet = make_fleet(top="kubernetesVersion: '1.36'")
    site.edit("1.36", "1.37").render()
    assert "warning: kubernetesVersion" in site.edit("1.37", "1.36").render()
    site.run("deploy", "--dry-run")
    for before, after, words in (("1.36", "1.35", "cannot go back"), ("1.35", "1.38", "skip a minor")):
        site.edit(before, after).render()
        assert words in site.run("deploy", status=1).output
    assert fleet.events == []


def test_a_member_that_never_joined_is_forgotten_and_one_that_did_is_not(site, fleet):
    site.edit("nodes:", "nodes:\n  cp4: { role: control-plane, address: 192.0.2.44 }").render()
    output = site.edit("192.0.2.44", "192.0.2.4").refuses("render")
    assert "--forget cp4" in output and "restore the lock" in output
    site.render("--forget", "cp4")
    assert site.lock["etcdMembers"]["cp4"] == "192.0.2.4"
    site.run("deploy", "cp1", "--dry-run")

    site.edit("192.0.2.3 ", "192.0.2.33 ").render("--forget", "cp3")
    assert "cp3 has joined etcd at 192.0.2.3," in site.run("deploy", "cp1", status=1).output
    site.edit("  cp3:", "  # cp3:").render("--forget", "cp3")
    assert "cp3 is a member of etcd, and would be dropped" in site.run("deploy", "cp1", status=1).output
    assert "no etcd member 'w1'" in site.refuses("render", "--forget", "w1")


def test_a_pod_network_is_not_replaced_by_way_of_a_render_that_never_ran(site, fleet):
    site.edit("nodes:", "network: { cni: none }\nnodes:").render()
    site.edit("cni: none", "cni: cilium").render()
    assert "between routed and cilium" in site.run("deploy", status=1).output


def test_a_range_that_another_branchs_node_holds_is_not_given_twice(site, fleet):
    fleet.nodes["theirs"] = fleet.nodes.pop("w1")
    assert "in use by the Node theirs" in site.run("deploy", "w1", status=1).output


@pytest.mark.parametrize("chosen", [["secrets"], ["kubernetes-ca", "etcd-ca"]])
def test_rotating_named_keys_never_takes_the_store_for_lost(site, fleet, chosen):
    site.store.rename(site.home / "elsewhere")
    assert "there is no key store" in site.refuses("keys", "rotate", *chosen, "--yes")


def test_no_rotation_begins_without_a_quorum(site, fleet):
    stop_etcd(fleet, "cp2", "cp3")
    assert "no quorum" in site.run("keys", "rotate", "secrets", "--yes", status=1).output
    assert not (site.store / "authority/2").exists()


def refuse():
    raise KubegenError("it went wrong")


@pytest.mark.parametrize("event", ["drain w1", "push w1"])
def test_a_drain_is_undone_when_the_switch_has_not_begun(site, fleet, event):
    fleet["w1"].facts["KUBELET"] = "1.35"
    fleet.on[event] = refuse
    output = site.run("deploy", "w1", status=1).output
    assert "it went wrong" in output
    assert "; cordoned" not in output and not fleet.cordoned
    site.run("deploy", "w1")
    assert not fleet.cordoned


def test_the_cordon_of_an_unfinished_run_outlasts_another_failure(site, fleet):
    fleet.cordoned.add("w1")
    fleet.on["push w1"] = refuse
    site.run("deploy", "w1", status=1)
    assert fleet.cordoned == {"w1"}


@pytest.mark.parametrize("command", ["deploy", "status", "remove w1 --yes"])
def test_a_node_that_speaks_a_newer_protocol_stops_everything(site, fleet, command):
    fleet["w1"].facts["PROTOCOL"] = "3"
    assert "w1 speaks protocol 3" in site.run(*command.split(), status=1).output
    assert fleet.events == []


def test_verbose_names_what_runs_on_the_nodes_and_shows_no_key(site, fleet):
    site.run("keys", "renew")
    shown = site.run("keys", "push", "w1", "--verbose").stderr
    for line in (
        "on cp1: lock.sh",
        "on cp1: kubectl.sh if_ready get nodes",
        "on w1: install.sh /var/lib/kubegen/keys",
    ):
        assert line in shown
    assert "BEGIN" not in shown
    assert site.run("keys", "push", "w1").stderr == ""


def test_a_push_leaves_out_the_nodes_that_have_their_keys_and_work(site, fleet):
    fleet["cp2"].keys["kube/scheduler.pem"] = b"another"
    fleet["w1"].says = {"problems": "kubelet has failed"}
    site.run("keys", "push")
    assert fleet.events == ["push cp2", "push w1"]


def test_a_push_takes_away_a_file_that_the_store_no_longer_has(site, fleet):
    fleet["w1"].keys["kube/former-key.pem"] = b"withdrawn"
    site.run("keys", "push")
    assert fleet.events == ["push w1"]


def test_a_push_records_the_keys_that_a_node_has_got_another_way(site, fleet):
    site.run("keys", "push")
    site.run("keys", "renew")
    site.run("keys", "status", status=1)
    keyring = Project.open(site.folder).keys()
    for node in keyring.cluster.nodes:
        fleet[node.name].keys = keyring.node_files(node)
    site.run("keys", "push")
    site.run("keys", "status")
    assert fleet.events == []


def test_another_policy_of_the_cpu_manager_drains_the_node(site, fleet):
    fleet["w1"].facts["MANAGERS"] = "static"
    site.edit("192.0.2.101", "192.0.2.101, kubelet: { settings: { cpuManagerPolicy: none } }").render()
    site.run("deploy", "w1")
    assert fleet.events.index("drain w1") < fleet.events.index("switch w1")


def test_a_worker_that_is_a_member_is_deployed_among_the_members(site, monkeypatch):
    nodes = ("cp1: { role: control-plane, address: 192.0.2.11 }", "a1: { address: 192.0.2.20 }")
    members = [f"w{n}: {{ address: 192.0.2.2{n}, etcd: true }}" for n in (1, 2)]
    site.write(described("", *nodes, *members)).render()
    fleet = Fleet(site, monkeypatch)
    site.edit("name: demo", "name: demo\netcd: { extraArgs: { log-level: warn } }").render()
    site.run("deploy")
    assert (set(switched(fleet)[:3]), switched(fleet)[3:]) == ({"cp1", "w1", "w2"}, ["a1"])
