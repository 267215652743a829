"""Manifests and charts reach the listed state, whatever is in the way."""

import gzip
import json
import os
from base64 import b32encode, b64decode, b64encode

import pytest

from tests.lab.applications.test_helm import crd
from tests.lab.waiting import eventually

from .harness import Agent, item, workload
from .parts import INVALID, WORD, hook

long = pytest.mark.long


def pass_now(agent):
    patch = json.dumps({"data": {"done": "null"}})
    agent.kill()
    agent.cluster.kubectl("-n", "kube-system", "patch", "configmap/kubegen", "--type=merge", "-p", patch)
    agent.start()
    agent.settle()


@long
def test_the_second_try_of_a_failed_installation_runs_the_install_hooks(agent):
    after = hook("ran", "post-install")
    agent.give(charts=agent.chart("retried", WORD, INVALID, after), problems=["chart retried"])
    agent.give(charts=agent.chart("retried", WORD, after))
    assert agent.uid("configmap/ran")


@long
@pytest.mark.parametrize("status", ["uninstalling", "pending-install"])
def test_a_release_comes_out_of_each_state_that_helm_can_be_left_in(agent, cluster, status):
    agent.give(charts=(chart := agent.chart(status, WORD)))
    secret = f"secret/sh.helm.release.v1.{status}.v1"
    record = json.loads(gzip.decompress(b64decode(b64decode(cluster.get(secret)["data"]["release"]))))
    record["info"]["status"] = status
    packed = b64encode(gzip.compress(json.dumps(record).encode())).decode()
    patch = {"metadata": {"labels": {"status": status}}, "stringData": {"release": packed}}
    cluster.kubectl("patch", secret, "--patch", json.dumps(patch))
    cluster.kubectl("delete", f"configmap/{status}")
    agent.give(charts=chart)
    assert agent.uid(f"configmap/{status}") and "deployed" in agent.helm("status", status)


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
def test_a_key_that_leaves_string_data_leaves_the_secret(agent, cluster):
    for keys in ("ab", "a"):
        agent.give({"mine": [item("Secret", "keys", stringData=dict.fromkeys(keys, "x"))]})
        assert sorted(cluster.get("secret/keys")["data"]) == list(keys)


@long
def test_a_manifest_replaces_a_default_strategy_and_gets_it_back(agent, cluster):
    default = [workload("Deployment", "one"), workload("StatefulSet", "one")]
    own = [
        workload("Deployment", "one", strategy={"type": "Recreate"}),
        workload("StatefulSet", "one", updateStrategy={"type": "OnDelete"}),
    ]
    for listed, strategy in ((default, "RollingUpdate"), (own, "Recreate"), (default, "RollingUpdate")):
        plan = agent.plan({"mine": listed})
        agent.give({"mine": listed})
        assert cluster.get("deployment/one")["spec"]["strategy"]["type"] == strategy
        assert not [line for line in plan if "cannot" in line]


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
    agent.start(agent.next_state(many(9000, lambda _: b32encode(os.urandom(150)).decode())))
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
