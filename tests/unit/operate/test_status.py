"""`status` says only what it has seen."""

import json
import re

import pytest

from kubegen_node.etcd.client import Status
from kubegen_node.vitals import Disk, Vitals

GIB = 2**30
NEW_KERNEL = {"next-parts": "kernel new", "booted-parts": "kernel old"}


def findings(site):
    return site.run("status", status=1).output.partition("Needs attention:")[2]


def test_dns_that_does_not_answer(site, fleet):
    assert "Nothing needs attention" in site.run("status").output
    fleet.dns = False
    assert "DNS at 10.96.0.10 does not answer" in findings(site)


def test_a_node_that_does_not_run_what_was_rendered(site, fleet):
    site.edit("192.0.2.101", "192.0.2.101, kubelet: { settings: { maxPods: 50 } }")
    assert "is not up to date. Run `kubegen render`" in findings(site)
    site.render()
    assert findings(site).strip() == "- w1: it does not run what was rendered. Run `kubegen deploy`."
    site.run("deploy", "w1")
    site.run("status")


def test_a_missing_key_file(site, fleet):
    del fleet["w1"].keys["kube/kube-proxy.pem"]
    assert "w1: it lacks the key file kube/kube-proxy.pem" in findings(site)


def test_keys_count_as_delivered_once_they_are_seen(site, fleet):
    site.run("keys", "renew")
    assert "newer keys" in findings(site)
    site.run("keys", "status", status=1)
    for name, box in fleet.boxes.items():
        box.keys = {path: (site.store / "hosts" / name / path).read_bytes() for path in box.keys}
    site.run("status")
    assert "not delivered" not in site.run("keys", "status").output


def test_a_node_whose_program_gives_no_report_is_not_taken_for_healthy(site, fleet):
    fleet["w1"].says = {"node": ""}
    assert "w1: `kubegen-node probe` fails" in findings(site)


def test_clones_of_one_machine(site, fleet):
    fleet["w1"].says = {"identity": "cp1\nanother boot"}
    assert "cp1 and w1 have one /etc/machine-id" in findings(site)


def etcd_says(box, **status):
    header = {"cluster_id": 1, "member_id": 17}
    box.reports["etcd"] = Status.parse(
        json.dumps([{"Status": {"header": header, "version": "3.6", **status}}])
    )


def times(**hours_ago):
    return {{"snapshot_due": "snapshot_late"}.get(k, f"{k}_age"): int(3600 * v) for k, v in hours_ago.items()}


@pytest.mark.parametrize(
    ("status", "facts", "percent"),
    [
        ({"dbSize": 3.1 * GIB, "dbSizeQuota": 4 * GIB}, {}, None),
        ({"dbSize": 3.4 * GIB, "dbSizeQuota": 4 * GIB}, {"ETCD_QUOTA": 8 * GIB}, 84),
        ({"dbSize": 1.9 * GIB}, {}, 94),
        ({"dbSize": 1.9 * GIB}, {"ETCD_QUOTA": 8 * GIB}, None),
        ({"dbSize": 9 * GIB, "dbSizeQuota": -1}, {"ETCD_QUOTA": -1}, None),
    ],
)
def test_etcd_is_judged_by_its_own_quota_where_it_tells_that(site, fleet, status, facts, percent):
    etcd_says(fleet["cp2"], **{key: int(value) for key, value in status.items()})
    fleet["cp2"].facts |= facts
    output = site.run("status", status=int(bool(percent))).output
    assert re.findall(r"etcd on cp2 is at (\d+)%", output) == ([str(percent)] if percent else [])


@pytest.mark.parametrize(
    ("said", "finding"),
    [
        (times(snapshot=5, snapshot_due=-1, upload=4.9), None),
        (times(snapshot=6.5, snapshot_due=0.5, upload=6.4), None),
        (times(snapshot=0.1, snapshot_due=-6, upload=6), None),
        (times(snapshot=9, snapshot_due=3, upload=8.9), "a snapshot was due 3 h ago"),
        (times(snapshot=2, snapshot_due=-4, upload=8), "its snapshot of 2 h ago has not been uploaded"),
        (times(snapshot=2, snapshot_due=-4), "has not been uploaded"),
        (times(snapshot=0.1) | {"upload_failure": "403"}, "failed: 403"),
    ],
)
def test_backups_that_have_stopped(site, fleet, said, finding):
    fleet["cp1"].facts["UPLOAD_TO"] = "backups:prod"
    fleet["cp1"].reports["vitals"] = Vitals(**said)
    found = re.findall(r"(?m)^- .*", site.run("status", status=int(bool(finding))).output)
    assert [finding in line for line in found] == ([True] if finding else [])


def test_a_disk_that_is_full_is_named_once(site, fleet):
    disks = [Disk("/", 84, 9 * GIB), Disk("/boot", 90, 50 << 20)]
    disks += [Disk("/var/lib/my disk", 97, GIB), Disk("/var/lib/kubelet", 97, GIB)]
    fleet["w1"].reports["vitals"] = Vitals(disks=disks)
    assert sorted(re.findall(r"w1: (.*) left", findings(site))) == [
        "/boot is 90% full, with 50 MiB",
        "/var/lib/my disk is 97% full, with 1 GiB",
    ]


def test_each_finding_has_its_remedy(site, make_fleet):
    fleet = make_fleet(workers=5)
    fleet.dns, fleet["w2"].reachable, fleet["w3"].facts = False, False, {}
    fleet.nodes["stranger"], fleet.record["problems"] = fleet.nodes.pop("w4"), {"app": "no such kind"}
    fleet.cordoned.add("w5")
    fleet["w5"].facts["KUBERNETES"] = "1.35"
    fleet["w5"].says = {"trial": "active", "identity": "cp1\nagain", "clock": "1"}
    fleet["w1"].says = {"problems": "kubelet has failed"} | NEW_KERNEL
    fleet["w1"].reports["vitals"] = Vitals(failing=["a.mount"])
    etcd_says(fleet["cp1"], errors=["memberID:17 alarm:NOSPACE ", "memberID:17 alarm:CORRUPT ", "no leader"])
    found = findings(site).strip().splitlines()
    assert len(found) == 17 and any("since cp1 holds other data" in line for line in found)
    assert [
        line for line in found if not re.search(r"\. (Run|See|Try|Wait|Set|Delete|Correct)\b", line)
    ] == []


def test_a_hundred_nodes_fit_on_one_screen(site, make_fleet):
    fleet = make_fleet(workers=97)
    for number in range(1, 51):
        fleet[f"w{number}"].says = NEW_KERNEL
        fleet[f"w{number}"].reports["vitals"] = Vitals(disks=[Disk("/", 85 + number % 9, number * 10**6)])
    fleet["w97"].reachable = False
    lines = site.run("status", status=1).output.splitlines()
    assert len(lines) <= 24
    assert any(re.match(r"50 nodes +worker +Ready, reboot needed +93%", line) for line in lines)
    assert sum(line.endswith("Likewise w10, w11, w12 and 46 more.") for line in lines) == 2
    assert len(json.loads(site.run("status", "--json", status=1).stdout)["nodes"]) == 100


def test_nodes_can_be_named_and_so_can_the_inventory(site, fleet):
    fleet["w1"].reachable = False
    assert "w1" not in site.run("status", "cp1", "cp2").output
    assert "cp1" not in site.run("status", "w1", status=1).output
    assert "there is no node or pool 'w2'" in site.run("status", "w2", status=1).output
    (site / "prod").symlink_to(".")
    for words in (["cluster.yaml"], ["."], ["prod"], ["-i", "prod", "w1"]):
        assert "cannot reach w1" in site.run("status", *words, status=1).output


def test_a_connection_that_a_jump_host_drops_is_tried_again(site, fleet):
    fleet["w1"].drops = 1
    site.run("status")
    fleet["w1"].drops = 2
    assert "cannot reach w1: Connection closed" in findings(site)


def test_named_nodes_narrow_the_report_and_the_exit_status_but_for_the_whole_clusters_faults(site, fleet):
    fleet["cp3"].reachable = False
    assert "not the other nodes" in site.run("status", "w1").output
    found = json.loads(site.run("status", "w1", "cp1", "--json").stdout)
    assert ([row["node"] for row in found["nodes"]], found["attention"]) == (["cp1", "w1"], [])
    fleet["cp2"].etcd_up = fleet["cp3"].etcd_up = False
    found = json.loads(site.run("status", "w1", "--json", status=1).stdout)
    assert found["attention"][0].startswith("etcd has no quorum")


def test_nobody_is_sent_to_the_journal_of_a_node_that_is_out_of_reach(site, fleet):
    fleet["w1"].reachable = False
    assert not re.search("journal|logs", found := findings(site)) and "kubegen ssh w1" in found
