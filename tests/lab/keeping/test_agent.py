"""The agent against a real API server and Helm."""

import base64
import json
import os
import random
import time

import pytest

from tests.lab import release
from tests.lab.applications.test_helm import crd
from tests.lab.waiting import eventually

from .agent import Agent, claim, item, workload

long = pytest.mark.long

NAME = "{{ .Release.Name }}"
PASSWORD = item("Secret", NAME, None, data={"word": "{{ randAlphaNum 12 }}"})
WORD = item("ConfigMap", NAME, None, data={"word": "{{ .Values.word }}"})
INVALID = item("ConfigMap", "invalid", None, data={"no spaces": "in keys"})


def hook(name, events):
    return item("ConfigMap", name, None) | {
        "metadata": {"name": name, "annotations": {"helm.sh/hook": events}}
    }


def pass_now(agent):
    patch = json.dumps({"data": {"done": "null"}})
    agent.kill()
    agent.cluster.kubectl("-n", "kube-system", "patch", "configmap/kubegen", "--type=merge", "-p", patch)
    agent.start()
    agent.settle()


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=long) for seed in (2, 3, 4))])
def test_random_changes_and_kills_end_in_the_listed_state_with_every_claim(agent, cluster, seed):
    chance, label, lines, claims = random.Random(seed), f"seed={seed}", {}, set()
    names = [f"s{seed}{letter}" for letter in "abcde"]
    namespaces = [f"s{seed}{letter}" for letter in "xy"]

    def objects_of(name, line):
        """Its `shared` object keeps its name through a rename, and so changes hands."""
        where = line["namespace"]
        found = [item("ConfigMap", name, where, data={"word": line["word"]})]
        found += [item("ConfigMap", f"{name}-extra", where)] * line["extra"]
        found += [claim(f"{name}-{line['claim']}", where), claim(line["shared"], where)]
        found += [item("ConfigMap", line["shared"], where, data={"word": name})]
        return [x | {"metadata": x["metadata"] | {"labels": {"seed": str(seed)}}} for x in found]

    def state():
        objects = {name: objects_of(name, line) for name, line in lines.items() if not line["is_chart"]}
        objects["homes"] = [item("Namespace", name, None) for name in namespaces]
        charts = {}
        for name, line in lines.items():
            if line["is_chart"]:
                charts |= agent.chart(name, *objects_of(name, line), namespace=line["namespace"])
        return agent.next_state(objects, charts)

    def there(kind):
        items = cluster.get(kind, "--all-namespaces", f"--selector={label}")["items"]
        return [x for x in items if "deletionTimestamp" not in x["metadata"]]

    def check():
        agent.settle()
        wanted = [
            x for name, line in lines.items() for x in objects_of(name, line) if x["kind"] == "ConfigMap"
        ]
        seen, listed = (
            {(x["metadata"]["namespace"], x["metadata"]["name"]): x.get("data") for x in items}
            for items in (there("configmaps"), wanted)
        )
        assert seen == listed
        releases = json.loads(agent.helm("list", "--all-namespaces", "--output=json"))
        charts = {(name, line["namespace"], "deployed") for name, line in lines.items() if line["is_chart"]}
        assert {(x["name"], x["namespace"], x["status"]) for x in releases} == charts
        assert claims <= {x["metadata"]["uid"] for x in there("persistentvolumeclaims")}

    for step in range(1, 25):
        old, free = chance.choice(sorted(lines) or [None]), [name for name in names if name not in lines]
        action = chance.choice(["add", "change", "change", "rename", "remove"] if len(lines) > 1 else ["add"])
        fields = {
            "word": f"word{step}",
            "extra": chance.random() < 0.5,
            "claim": chance.choice("pq"),
            "namespace": chance.choice(namespaces),
            "is_chart": chance.random() < 0.7,
        }
        if action == "add" and free:
            lines[chance.choice(free)] = fields | {"shared": f"shared{step}"}
        elif action == "change":
            lines[old] |= dict(chance.sample(sorted(fields.items()), 2))
        elif action == "rename" and free:
            lines[chance.choice(free)] = lines.pop(old)
        elif action == "remove":
            del lines[old]
        print(step, action, lines)
        agent.start(state())
        if step % 8:
            time.sleep(chance.uniform(0.3, 1.8))
            agent.kill()
        else:
            check()
        claims |= {x["metadata"]["uid"] for x in cluster.get("pvc", "-A", f"--selector={label}")["items"]}
    assert len(claims) > 8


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

    assert agent.plan() == [
        "delete ConfigMap notes",
        "delete StatefulSet notes",
        "leave behind CustomResourceDefinition notes.lab.test",
        "leave behind Namespace kept",
        "leave behind PersistentVolumeClaim data-notes-0",
        "leave behind PersistentVolumeClaim notes",
        "leave behind Secret notes",
        "uninstall chart notes: its delete hooks do not run",
    ]
    agent.give()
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
    today, released = agent.program, release.unpacked("ec672b4", tmp_path) / "modules/apply/agent"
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
    assert agent.plan() == ["keep chart theirs: kubegen did not install it"]
    agent.give(charts=agent.chart("seed", WORD, INVALID, once=True), problems=["chart seed"])
    agent.give()
    assert agent.uid("configmap/theirs") and agent.uid("configmap/seed")
    agent.helm("uninstall", "theirs", "seed")


@long
def test_a_release_comes_out_of_each_state_that_helm_can_be_left_in(agent, cluster):
    agent.give(
        charts=agent.chart("stuck", WORD, INVALID, hook("ran", "post-install")), problems=["chart stuck"]
    )
    agent.give(charts=(chart := agent.chart("stuck", WORD, hook("ran", "post-install"))))
    assert agent.uid("configmap/ran"), "the second try is an installation too"

    for status in ("uninstalling", "pending-install"):
        cluster.kubectl(
            "label", "--overwrite", "secrets", "--selector=owner=helm,name=stuck", f"status={status}"
        )
        cluster.kubectl("delete", "configmap/stuck")
        agent.give(charts=chart)
        assert agent.uid("configmap/stuck") and "deployed" in agent.helm("status", "stuck")


@long
def test_an_upgrade_by_hand_is_reported_and_undone(agent, cluster):
    agent.give(charts=(chart := agent.chart("edited", WORD, values={"word": "listed"})))
    agent.helm("upgrade", "edited", chart["edited"]["path"], "--set=word=typed", "--server-side=false")
    assert agent.ask("report")["changedByHand"] == ["edited"]
    assert agent.plan(charts=chart) == ["upgrade chart edited: it was changed by hand"]
    pass_now(agent)
    assert cluster.get("configmap/edited")["data"] == {"word": "listed"}
    assert agent.plan(charts=chart) == []


@long
def test_a_chart_gains_and_loses_a_port_that_differs_only_in_its_protocol(agent, cluster):
    for protocols in (["TCP"], ["TCP", "UDP"], ["UDP"], ["TCP"]):
        ports = [{"name": name.lower(), "protocol": name} for name in protocols]
        service = item("Service", "quic", spec={"ports": [port | {"port": 443} for port in ports]})
        pods = workload(
            "Deployment", "quic", container={"ports": [port | {"containerPort": 443} for port in ports]}
        )
        agent.give(charts=agent.chart("quic", service, pods))
        [container] = cluster.get("deployment/quic")["spec"]["template"]["spec"]["containers"]
        for found in (cluster.get("service/quic")["spec"], container):
            assert [port["protocol"] for port in found["ports"]] == protocols


@long
def test_a_manifest_takes_away_a_key_and_a_default(agent, cluster):
    def give(keys, strategy):
        secret = item("Secret", "keys", stringData=dict.fromkeys(keys, "x"))
        deployment = workload("Deployment", "one", **({"strategy": {"type": "Recreate"}} if strategy else {}))
        stateful = workload(
            "StatefulSet", "one", **({"updateStrategy": {"type": "OnDelete"}} if strategy else {})
        )
        assert not [line for line in agent.plan({"mine": [secret, deployment, stateful]}) if "cannot" in line]
        agent.give({"mine": [secret, deployment, stateful]})
        return sorted(cluster.get("secret/keys")["data"]), cluster.get("deployment/one")["spec"]["strategy"][
            "type"
        ]

    assert give("ab", strategy=False) == (["a", "b"], "RollingUpdate")
    assert give("a", strategy=True) == (["a"], "Recreate")
    assert give("a", strategy=False) == (["a"], "RollingUpdate")


@long
def test_retries_and_restarts_undo_no_edit(agent, cluster):
    waiting = item("Sprocket", "late", "default", "lab.test/v1")
    agent.give({"mine": [item("ConfigMap", "edited", data={"a": "listed"}), waiting]}, problems=["mine"])
    cluster.kubectl("patch", "configmap/edited", "-p", '{"data": {"a": "by hand"}}')
    agent.start()
    cluster.apply(crd("sprockets", "by-hand"))
    agent.settle()
    assert agent.uid("sprocket/late") and cluster.get("configmap/edited")["data"] == {"a": "by hand"}


@long
def test_the_list_of_applied_objects_may_be_long_and_its_limit_is_reported(agent, cluster):
    def many(count, name):
        """Of a kind that is unknown, so that they fail quickly."""
        return {
            "many": [item("Absent", name(number)) for number in range(count)],
            "one": [item("ConfigMap", f"n{count}")],
        }

    agent.give(many(5000, lambda number: f"{'long-' * 45}{number}"), problems=["many"])
    assert agent.uid("configmap/n5000")
    agent.start(agent.next_state(many(9000, lambda _: base64.b32encode(os.urandom(150)).decode())))
    eventually(lambda: "Too long" in agent.record["problems"].get("the state", ""), "the report")
    eventually(lambda: "Cannot apply the state" in agent.log, "the log", 10)


@long
def test_files_that_differ_between_control_planes_are_reported_and_decide_nothing(agent, cluster):
    """Each agent has a working folder of its own, so that one path is two files."""
    other = Agent(cluster, "other")
    cluster.apply(item("Node", "other", None))

    def put(who, word, *names):
        (who.folder / "values").write_text(f"word: {word}")
        (who.folder / "objects").write_text(
            json.dumps(item("List", "", items=[item("ConfigMap", n) for n in names]))
        )

    put(agent, "one", "both"), put(other, "one", "both")
    chart = agent.chart("valued", WORD, valuesFile="/proc/self/cwd/values")
    agent.give(charts=chart, files={"file": "/proc/self/cwd/objects"})
    try:
        other.start(agent.state | {key: other.base[key] for key in ("self", "trialPhase")})
        eventually(lambda: agent.uid("configmap/kubegen-node-other", "kube-system"), "the other to publish")
        put(agent, "two", "newer")
        problems = agent.settle(["file", "chart valued"])
        assert problems["file"] == "/proc/self/cwd/objects differs between box and other"
        eventually(lambda: agent.uid("configmap/newer"), "what is new to be added")
        (other.folder / "values").unlink()
        eventually(
            lambda: "cannot be read on other" in agent.record["problems"]["chart valued"], "the report"
        )
        assert agent.uid("configmap/both") and cluster.get("configmap/valued")["data"] == {"word": "one"}

        put(other, "two", "newer")
        agent.settle()
        assert not agent.uid("configmap/both") and cluster.get("configmap/valued")["data"] == {"word": "two"}
    finally:
        other.kill()
        cluster.kubectl("delete", "-n", "kube-system", "node/other", "configmap/kubegen-node-other")


def test_a_plan_fails_where_the_pass_would_and_nowhere_else(agent):
    good = [item("Namespace", "fresh", None), item("ConfigMap", "in", "fresh"), crd("plans", "manifest")]
    good += [item("Plan", "a", "fresh", "lab.test/v1"), item("ServiceAccount", "runner")]
    good += [
        item("Pod", "p", spec={"serviceAccountName": "runner", "containers": [{"name": "a", "image": "a"}]})
    ]
    fine = agent.chart("fine", WORD, item("Plan", "b", None, "lab.test/v1"), namespace="new")
    assert [line.split()[0] for line in agent.plan({"good": good}, fine)] == ["create"] * 6 + ["install"]

    bad = [item("ConfigMap", "typo", "fresh", date={}), item("Deploymnt", "kind", api_version="apps/v1")]
    bad += [item("ConfigMap", "homeless", "nowhere")]
    charts = agent.chart("broken", "{{ .Values.a.b }}") | agent.chart("invalid", INVALID)
    charts |= agent.chart("thief", item("Service", "kubernetes", spec={"ports": [{"port": 1}]}))
    charts |= agent.chart("late", WORD, valuesFile="/run/secrets/comes-with-the-system")
    plan = agent.plan({"bad": [good[0], *bad]}, charts, {"file": "/no/such/file"})
    assert [line.partition(":")[0] for line in plan if line.startswith("cannot")] == [
        "cannot apply ConfigMap homeless",
        "cannot apply ConfigMap invalid",
        "cannot apply ConfigMap typo",
        "cannot apply Deploymnt kind",
        "cannot apply Service kubernetes",
        "cannot apply chart broken",
        "cannot apply manifest file",
        "cannot check chart late",
    ]
    assert not agent.uid("namespace/fresh")


@long
def test_workloads_that_crash_or_cannot_pull_are_reported(agent):
    def deployment(name, **container):
        return workload("Deployment", name, container=container, replicas=1)

    listed = [deployment("sound", command=["sleep", "999"]), deployment("crashing", command=["false"])]
    agent.give(
        {"apps": listed}, agent.chart("pulling", deployment("pulling", image="kubegen.invalid/absent:1"))
    )

    def reported():
        found = {x["name"]: x["problem"] for x in agent.ask("report")["workloads"]}
        assert found.keys() == {"Deployment default/crashing", "Deployment default/pulling"}
        assert (
            "status 1" in found["Deployment default/crashing"]
            or "CrashLoop" in found["Deployment default/crashing"]
        )
        return "Image" in found["Deployment default/pulling"]

    eventually(reported, "the reasons")
