"""etcd fills up, and is made small again."""

import base64
import json
import os
import re
import time

import pytest

from tests.lab.cluster import in_parallel
from tests.lab.site import starts
from tests.lab.waiting import eventually

from .conftest import MEMBERS

pytestmark = pytest.mark.long

MIB = 2**20
MAPS = "/api/v1/namespaces/default/configmaps"


def write(site, name, verb="create"):
    """A ConfigMap of nearly 1 MiB."""
    data = {"noise": base64.b64encode(os.urandom(1000_000)).decode()}
    body = json.dumps({"metadata": {"name": name, "labels": {"ballast": "yes"}}, "binaryData": data})
    site.kubectl(verb, f"--raw={MAPS}/{name * (verb == 'replace')}", "--filename=-", stdin=body)


def until_full(writes):
    with pytest.raises(AssertionError, match="database space exceeded"):
        for number in range(400):
            writes(number)


def members(site):
    return {row["node"]: row["etcd"] for row in site.status()["nodes"] if row["etcd"]}


def defragmented(output):
    return re.findall(r"(?m)^(\w+): \d+ MiB before", output)


def drop_ballast(site):
    site.kubectl("delete", f"--raw={MAPS}?labelSelector=ballast")


@pytest.fixture(autouse=True)
def emptied(site):
    yield
    drop_ballast(site)
    drop_history(site)
    site.kubegen("etcd", "defragment")


def drop_history(site):
    """As the API server does within ten minutes."""
    site["cp1"].succeed(f"kubegen-etcd ctl compaction --physical {members(site)['cp1']['revision']}")


def test_status_warns_before_etcd_is_full_and_one_command_brings_writes_back(site):
    assert {member["quota"] for member in members(site).values()} == {256 * MIB}
    write(site, "churn")
    while members(site)["cp1"]["size"] < 0.8 * 256 * MIB:
        for _ in range(25):
            write(site, "churn", "replace")
    warned = site.refusal("status")
    assert re.search(r"at [89]\d% of its quota.*`kubegen etcd defragment`", warned)
    site.kubectl("create", "configmap", "before-the-end")

    until_full(lambda _: write(site, "churn", "replace"))
    assert site["cp1"].succeed("kubegen-kubectl get --raw=/readyz") == "ok"
    assert "etcd is full, and takes no writes" in site.refusal("status")
    leader = next(name for name, member in members(site).items() if member["role"] == "leader")

    order = defragmented(site.kubegen("etcd", "defragment").stdout)
    assert sorted(order) == sorted(MEMBERS) and order[-1] == leader
    site.kubectl("create", "configmap", "after-the-end")
    site.kubectl("get", "configmap/before-the-end", "configmap/churn")
    assert all(each["size"] < 32 * MIB and not each["alarms"] for each in members(site).values())
    site.settle()


def fill_for_good(site, name):
    """The file also has gaps, so a first defragmentation may still make room."""
    for attempt in "abcde":
        until_full(lambda number, attempt=attempt: write(site, f"{name}-{attempt}{number}"))
        if (result := site.kubegen("etcd", "defragment", check=False)).returncode:
            break
    assert "so writes stay off" in result.stderr


def test_when_live_objects_fill_it_both_remedies_work(site):
    fill_for_good(site, "first")
    assert all(member["alarms"] == ["NOSPACE"] for member in members(site).values())
    site.kubectl("delete", "configmaps", "--wait=false", *(f"first-a{number}" for number in range(50)))
    site.kubegen("etcd", "defragment")

    fill_for_good(site, "second")
    try:
        site.inventory["etcd"]["quota"] = "512MiB"
        site.deploy()
        site.kubegen("etcd", "defragment")
        site.kubectl("create", "configmap", "with-more-room")
        site.settle()
        site.inventory["etcd"]["quota"] = "128MiB"
        site.render()
        assert "would stop all writes" in site.refusal(*site.deploy_words())
    finally:
        site.inventory["etcd"]["quota"] = "256MiB"
        drop_ballast(site)
        drop_history(site)
        site.kubegen("etcd", "defragment")
        site.deploy()


def let_the_timers_fire(site):
    """Each member's own, in the same second. Gives what each run has said."""
    nodes, unit = [site[name] for name in MEMBERS], "kubegen-defragment"
    before = [node.unit_property(unit, "ExecMainExitTimestampMonotonic") for node in nodes]
    since, folder = int(time.time()) + 1, f"/run/systemd/system/{unit}.timer.d"
    sooner = f"[Timer]\nAccuracySec=1ms\nOnCalendar=@{since + 8}\n"
    arm = f"mkdir -p {folder}; cat >{folder}/sooner.conf; systemctl daemon-reload"
    arm += f"; systemctl restart {unit}.timer"
    in_parallel(lambda node: node.succeed(arm, stdin=sooner), nodes)
    for node, last in zip(nodes, before, strict=True):
        eventually(
            lambda n=node, last=last: (
                n.unit_property(unit, "ExecMainExitTimestampMonotonic") not in (last, "0")
            ),
            "the timer's run",
        )
    log = f"journalctl --sync; journalctl --output=cat --since=@{since} --unit={unit}"
    return {node.name: node.succeed(log) for node in nodes}


def test_a_scheduled_defragmentation_under_writes(site):
    assert "cp1: too little to free" in let_the_timers_fire(site)["cp1"]
    for number in range(70):
        write(site, f"live-{number}")
    for _ in range(100):
        write(site, "live-0", "replace")
    drop_history(site)
    running = [starts(site[name], "etcd") for name in MEMBERS]

    with site.undisturbed():
        said = let_the_timers_fire(site)
    print(said)
    assert sorted(defragmented(said["cp1"])) == sorted(MEMBERS)
    assert not defragmented(said["cp2"] + said["e1"])
    assert all(60 * MIB < each["size"] < 100 * MIB for each in members(site).values())
    assert [starts(site[name], "etcd") for name in MEMBERS] == running
    site.settle()


def test_the_schedule_waits_for_an_operator_and_for_every_member(site):
    cp1 = site["cp1"]
    cp1.succeed(
        "systemd-run --unit=operator $(command -v flock) /run/kubegen-operation.lock $(command -v sleep) 300"
    )
    cp1.succeed("systemctl start --no-block kubegen-defragment; sleep 5")
    assert cp1.unit_property("kubegen-defragment", "ActiveState") == "activating"
    site["e1"].succeed("systemctl stop etcd")
    try:
        cp1.succeed("systemctl stop operator")
        cp1.wait_until_succeeds("systemctl is-failed kubegen-defragment")
        assert "Not all members work (e1)" in site.kubegen("logs", "cp1", "kubegen-defragment").stdout
        assert "cp1: kubegen-defragment.service has failed" in site.refusal("status")
        output = site.kubegen("etcd", "defragment").stdout
        assert "e1 does not work" in output and sorted(defragmented(output)) == ["cp1", "cp2"]
    finally:
        site["e1"].succeed("systemctl start etcd")
    cp1.wait_until_succeeds("systemctl start kubegen-defragment")
