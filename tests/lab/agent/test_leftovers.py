"""What stays when a line goes, and what `prune` makes of it."""

import pytest

from tests.lab import release
from tests.lab.applications.test_helm import crd
from tests.lab.waiting import eventually

from .harness import claim, item, workload
from .parts import INVALID, NAME, PASSWORD, WORD, hook

long = pytest.mark.long


def test_a_chart_leaves_its_data_and_its_line_brings_back_even_a_random_password(agent, cluster):
    parts = (WORD, PASSWORD, claim(NAME, None), crd("notes", "chart"), item("Namespace", "kept", None))
    templates = {"volumeClaimTemplates": [claim("data", None)], "replicas": 1, "serviceName": "none"}
    parts += (workload("StatefulSet", NAME, None, **templates), hook("wipe", "pre-delete"))
    chart = agent.chart("notes", *parts, namespace="kept")
    agent.give(charts=chart)
    data = ("secret/notes", "pvc/notes", "pvc/data-notes-0", "crd/notes.lab.test", "namespace/kept")
    eventually(lambda: agent.uid("pvc/data-notes-0", "kept"), "the StatefulSet's claim")
    before, word = (
        [agent.uid(what, "kept") for what in data],
        cluster.get("-n", "kept", "secret/notes")["data"],
    )

    plan = agent.plan()
    agent.give()
    assert [agent.uid(what, "kept") for what in data] == before
    assert plan == [
        "delete ConfigMap notes",
        "delete StatefulSet notes",
        "leave behind CustomResourceDefinition notes.lab.test",
        "leave behind Namespace kept",
        "leave behind PersistentVolumeClaim data-notes-0",
        "leave behind PersistentVolumeClaim notes",
        "leave behind Secret notes",
        "uninstall chart notes: its delete hooks do not run",
    ]
    assert [
        agent.uid(what, "kept") for what in ("configmap/notes", "statefulset/notes", "configmap/wipe")
    ] == [None] * 3
    assert agent.helm("list", "-n", "kept", "--short") == ""
    assert "PersistentVolumeClaim kept/data-notes-0" in agent.ask("report")["leftBehind"]

    assert agent.plan(charts=chart) == ["bring back chart notes"]
    agent.give(charts=chart)
    assert [agent.uid(what, "kept") for what in data] == before
    assert cluster.get("-n", "kept", "secret/notes")["data"] == word
    assert agent.uid("statefulset/notes", "kept") and agent.left_by("notes") == {}

    agent.give(charts=agent.chart("notes", WORD, namespace="kept"))
    assert [agent.uid(what, "kept") for what in data] == before, "an upgrade that drops them deletes none"
    assert not agent.uid("statefulset/notes", "kept")


@long
def test_prune_spares_what_others_have_made_or_use(agent, cluster):
    parts = (claim("used", None), claim("unused", None), crd("cogs", "chart"))
    agent.give(charts=agent.chart("mill", *parts, namespace="mill"))
    user = workload("Deployment", "user", "mill")
    user["spec"]["template"]["spec"]["volumes"] = [
        {"name": "v", "persistentVolumeClaim": {"claimName": "used"}}
    ]
    cluster.apply(user, item("Cog", "theirs", "default", "lab.test/v1"))
    agent.give()
    left = agent.left_by("mill")
    assert {name: found["spared"] for name, found in left.items() if "Secret" not in name} == {
        "PersistentVolumeClaim mill/unused": "",
        "PersistentVolumeClaim mill/used": "Deployment mill/user uses it",
        "CustomResourceDefinition cogs.lab.test": "it holds Cog default/theirs",
        "Namespace mill": "it holds Deployment mill/user",
    }
    with pytest.raises(AssertionError, match="nothing was deleted"):
        agent.ask("prune", "delete", *(found["uid"] for found in left.values()))
    assert agent.uid("pvc/unused", "mill")

    cluster.kubectl("delete", "-n", "mill", "deployment/user", "--cascade=foreground")
    cluster.kubectl("delete", "cog/theirs")
    agent.ask("prune", "delete", *(found["uid"] for found in agent.left_by("mill").values()))
    eventually(lambda: agent.left_by("mill") == {}, "them to go")


@long
def test_prune_waits_for_kinds_that_the_server_is_not_ready_to_list(agent):
    agent.give({"young": [crd(f"young{number}s", "manifest") for number in range(12)]})
    agent.give()
    left = agent.left_by("young").values()
    assert [found["size"] for found in left] == ["0 objects"] * 12
    agent.ask("prune", "delete", *(found["uid"] for found in left))


@long
def test_a_claim_that_a_hook_has_made_is_never_replaced(agent):
    volume = claim("hooked", None) | {"metadata": hook("hooked", "pre-install")["metadata"]}
    agent.give(charts=(chart := agent.chart("hooked", WORD, volume)))
    before = agent.uid("pvc/hooked")
    agent.give()
    changed = agent.chart("hooked", WORD, volume, values={"word": "other"})
    assert "a hook would replace" in agent.give(charts=changed, problems=["chart hooked"])["chart hooked"]
    for charts in (chart, changed):
        agent.give(charts=charts)
    assert agent.uid("pvc/hooked") == before is not None


@long
def test_what_the_released_agent_has_applied_is_taken_over_and_safe_from_its_return(agent, cluster, tmp_path):
    today, released = agent.program, [release.unpacked("ec672b4", tmp_path) / "modules/apply/agent"]
    parts = (WORD, claim(NAME, None))
    agent.program = released
    agent.give(
        {"mine": [item("ConfigMap", "older")]}, agent.chart("former", *parts) | agent.chart("lasting", *parts)
    )
    agent.program = today
    agent.give(charts=agent.chart("lasting", *parts) | agent.chart("later", *parts))
    assert not (agent.uid("configmap/older") or agent.uid("configmap/former")) and agent.uid("pvc/former")
    assert "REVISION: 1" in agent.helm("status", "lasting")

    agent.program = released
    agent.give(charts=agent.chart("lasting", *parts))
    agent.program = today
    assert agent.uid("pvc/later")
    agent.give()
    assert {f"PersistentVolumeClaim default/{name}" for name in ("former", "lasting", "later")} <= set(
        agent.left_by()
    )


@long
def test_an_object_that_owns_a_claim_stays(agent, cluster):
    listed = {"db": [crd("databases", "manifest"), item("Database", "one", "default", "lab.test/v1")]}
    agent.give(listed)
    cluster.apply(item("ConfigMap", "between") | {"metadata": owned_by(cluster, "between", "database/one")})
    cluster.apply(claim("owned") | {"metadata": owned_by(cluster, "owned", "configmap/between")})
    agent.give()
    assert agent.uid("database/one") and agent.uid("pvc/owned")
    assert (
        agent.left_by("db")["Database default/one"]["size"]
        == "with PersistentVolumeClaim default/owned (1Mi)"
    )


def owned_by(cluster, name, what):
    found = cluster.get(what)
    owner = {key: found[key] for key in ("apiVersion", "kind")} | {
        key: found["metadata"][key] for key in ("name", "uid")
    }
    return {"name": name, "ownerReferences": [owner]}


@long
def test_nothing_is_deleted_on_trial_or_before_its_successor_is_there(agent):
    agent.give({"mine": [item("ConfigMap", "old")]}, agent.chart("first", WORD, item("ConfigMap", "dropped")))
    agent.phase.write_text("trying\n")
    agent.give({"mine": [item("ConfigMap", "new")]}, agent.chart("first", WORD))
    assert all(agent.uid(f"configmap/{name}") for name in ("old", "new", "dropped"))
    agent.phase.write_text("kept\n")
    eventually(
        lambda: not agent.uid("configmap/old") and not agent.uid("configmap/dropped"), "the deletions", 20
    )

    agent.give(charts=agent.chart("second", WORD, INVALID), problems=["chart second"])
    assert agent.uid("configmap/first")
    agent.give(charts=agent.chart("second", WORD))
    assert not agent.uid("configmap/first")


@long
def test_a_release_that_is_not_kubegens_own_is_never_removed(agent):
    chart = agent.chart("theirs", WORD, values={"word": "listed"})
    agent.helm("install", "theirs", chart["theirs"]["path"])
    for number in range(6):  # until Helm has forgotten the first revision
        agent.give(charts=agent.chart("theirs", WORD, values={"word": number}))
    plan = agent.plan()
    agent.give()
    assert agent.uid("configmap/theirs") and plan == ["keep chart theirs: kubegen did not install it"]
    agent.helm("uninstall", "theirs")


@long
def test_nor_is_a_chart_with_once_that_has_failed(agent):
    agent.give(charts=agent.chart("seed", WORD, INVALID, once=True), problems=["chart seed"])
    agent.give()
    assert agent.uid("configmap/seed")
    agent.helm("uninstall", "seed")
