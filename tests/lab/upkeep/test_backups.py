"""Snapshots go to a bucket, and a cluster comes back from there."""

import base64
import json
import shutil

import pytest

from tests.lab.site import host_key
from tests.lab.waiting import eventually
from tests.lab.workloads import web
from tests.toolbox import program

from .conftest import MEMBERS

pytestmark = pytest.mark.long

FOLDER = "/var/lib/kubegen-snapshots"
# What an earlier cluster with the same names has left, with etcd's cluster id and without.
EARLIER = [f"20200101T000000Z-{'0' * 16}.db", "20200101T000001Z.db"]


def back_up(node):
    """Starts what the timer starts, and waits for the upload that follows it."""
    last = node.unit_property("kubegen-upload", "ExecMainExitTimestampMonotonic")
    node.succeed("sleep 1; systemctl start kubegen-snapshot")
    eventually(
        lambda: node.unit_property("kubegen-upload", "ExecMainExitTimestampMonotonic") not in (last, "0"),
        "the upload",
    )
    return node.succeed(f"ls {FOLDER} | tail -n 1").strip().removeprefix("etcd-")


def save(node, times):
    return [node.succeed("sleep 1; kubegen-snapshot save").split("/")[-1].strip() for _ in range(times)]


def listed(site):
    return [each["name"] for each in json.loads(site.kubegen("etcd", "list", "--json").stdout)]


def test_each_member_keeps_its_newest_uploads_and_cannot_read_them(site, bucket):
    foreign = ["notes.txt", "other_cp1_20200101T000000Z.db.age", "years_cp11_20200101T000000Z.db.age"]
    foreign += [f"years_cp1_{name}.age" for name in EARLIER]
    for name in foreign:
        bucket.rclone("touch", f"backups:prod/etcd/{name}")
    theirs = back_up(site["e1"])
    _, *newest = (back_up(site["cp1"]) for _ in range(3))
    names = bucket.names()
    assert [name for name in names if "years_cp1_" in name and name not in foreign] == [
        f"years_cp1_{each}.age" for each in newest
    ]
    assert {*foreign, f"years_e1_{theirs}.age"} <= set(names)
    assert {f"cp1:etcd-{newest[1]}", f"backups:prod/etcd/years_cp1_{newest[1]}.age"} <= set(listed(site))
    [member] = [row["etcd"] for row in site.status()["nodes"] if row["node"] == "cp1"]
    assert member["upload_age"] <= member["snapshot_age"] < 120

    sealed, plain = site.folder / "sealed.age", site.folder / "plain.db"
    bucket.rclone("copyto", f"backups:prod/etcd/years_cp1_{newest[1]}.age", sealed)
    assert b"/registry/" not in sealed.read_bytes()
    assert sealed.read_bytes().partition(b"\n--- ")[0].count(b"\n-> ") == 1
    site.run(program("age"), "--decrypt", f"--identity={site.identity}", f"--output={plain}", sealed)
    assert plain.read_bytes() == site["cp1"].path(f"{FOLDER}/etcd-{newest[1]}").read_bytes()

    # A restore takes either kind, and goes no further without an answer.
    assert "Restore it?" in site.refusal("etcd", "restore", sealed)
    assert "Restore it?" in site.refusal("etcd", "restore", f"e1:etcd-{theirs}")
    identity = f"--identity={site['cp1'].path('/etc/ssh/ssh_host_ed25519_key')}"
    assert "no identity matched" in site.run(program("age"), "-d", identity, sealed, check=False).stderr
    site.refusal("etcd", "restore", "backups:prod/etcd/years_cp1_20200101T000000Z.db.age")


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("sed -i 's/lab-secret/old-secret/' $file", "Forbidden"),
        ("sed -i 's/:8333/:8334/' $file", "connection refused"),
        ("rm $file", "/run/secrets/rclone.conf is missing"),
    ],
    ids=["refused", "down", "missing"],
)
def test_a_failing_upload_shows_in_status_and_deletes_no_snapshot(site, bucket, damage, reason):
    cp2, snapshots = site["cp2"], "ls /var/lib/kubegen-snapshots"
    back_up(cp2), back_up(cp2)
    there, here = bucket.names(), cp2.succeed(snapshots).split()
    cp2.succeed(f"file=/run/secrets/rclone.conf; cp -p $file $file.good; {damage}")
    try:
        unsent = back_up(cp2)
        cp2.succeed("systemctl reset-failed")  # as a switch does
        [finding] = [line for line in site.refusal("status").splitlines() if line.startswith("- ")]
        assert finding.startswith("- cp2: the last upload failed") and reason in finding
        assert bucket.names() == there
        assert cp2.succeed(snapshots).split() == [*here, f"etcd-{unsent}"]
    finally:
        cp2.succeed("mv /run/secrets/rclone.conf{.good,}; systemctl start kubegen-upload")
    assert f"years_cp2_{unsent}.age" in bucket.names()
    site.kubegen("status")


def test_snapshots_push_out_only_their_own(site):
    node, earlier = site["e1"], [f"etcd-{name}" for name in EARLIER]
    node.succeed(f"mkdir -p {FOLDER}; cd {FOLDER}; touch {' '.join(earlier)}")
    saved = save(node, 13)
    assert node.succeed(f"ls {FOLDER}").split() == earlier + saved[1:]
    node.succeed(f"cd {FOLDER}; rm {' '.join(earlier)}")


def test_snapshots_leave_room_on_their_disk(site):
    node = site["e1"]
    size = int(node.succeed("kubegen-snapshot print | wc -c"))
    node.succeed(f"mount -t tmpfs -o size={size * 9 // 2},mode=700 none {FOLDER}")
    try:
        saved, own = save(node, 6), node.succeed(f"ls {FOLDER}").split()
        assert 1 < len(own) < 4 and own == saved[-len(own) :]
        assert int(node.succeed(f"df --output=avail --block-size=1 {FOLDER} | tail -n 1")) >= size

        node.succeed(f"cd {FOLDER}; rm {' '.join(own[:-1])}; head --bytes={size * 5 // 2} /dev/zero >filler")
        assert "MiB free, and needs" in node.fail("kubegen-snapshot save 2>&1")
        assert node.succeed(f"ls {FOLDER}").split() == [own[-1], "filler"]
    finally:
        node.succeed(f"umount {FOLDER}")


def test_a_cluster_comes_back_from_the_repository_an_identity_and_the_bucket(site, bucket):
    site.kubectl("create", "secret", "generic", "kept", "--from-literal=word=sesame")
    web(site)
    name = f"backups:prod/etcd/years_e1_{back_up(site['e1'])}.age"
    site.kubectl("create", "configmap", "too-late")

    for node in site.nodes.values():
        node.crash()
    shutil.rmtree(site.folder / "data")  # all that kubegen has kept outside the repository
    site.kubeconfig.unlink()
    site.machines(*site.inventory["nodes"])
    for each, settings in site.inventory["nodes"].items():
        settings["ssh"] = {"hostKey": host_key(site[each])}
    assert "deploy --no-bootstrap" in site.refusal("etcd", "list")

    site.deploy("--no-bootstrap")
    assert name in listed(site) and not [each for each in listed(site) if not each.startswith("backups:")]
    site.kubegen("etcd", "restore", name, "--yes")
    site.kubegen("kubeconfig", "--output", site.kubeconfig)
    assert set(site.voters()) == set(MEMBERS)
    assert base64.b64decode(site.get("secret/kept")["data"]["word"]) == b"sesame"
    assert "too-late" not in site.kubectl("get", "configmaps")
    site.settle()
    web(site)
    assert not list((site.folder / "data").glob("kubegen/*/snapshots/*"))
