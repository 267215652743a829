"""What the agent foresees and reports is true."""

import pytest

from tests.lab.applications.test_helm import crd
from tests.lab.waiting import eventually

from .harness import item, workload
from .parts import INVALID, WORD

long = pytest.mark.long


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
