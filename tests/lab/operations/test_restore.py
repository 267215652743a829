"""Snapshots, and coming back from one."""

import base64
import stat

import pytest

from tests.lab.cluster import in_parallel

PLANES = ("cp1", "cp2", "cp3")


def maps(site):
    return site.kubectl("get", "configmaps", "--selector=!writer", "--output=name")


def test_members_keep_the_newest_verified_snapshots(site):
    saved = []
    for _ in range(3):
        site["cp2"].succeed("sleep 1; systemctl start kubegen-snapshot")
        saved.append(site["cp2"].succeed("ls /var/lib/kubegen-snapshots | tail -n 1"))
    assert site["cp2"].succeed("ls -A /var/lib/kubegen-snapshots") == saved[1] + saved[2]
    assert site["cp2"].succeed("stat -c %a /var/lib/kubegen-snapshots{,/*}").split() == ["700", "600", "600"]
    # One of them passes the checks of a restore, which goes no further without an answer.
    file = site["cp2"].path(f"/var/lib/kubegen-snapshots/{saved[2].strip()}")
    assert "Restore it?" in site.refusal("etcd", "restore", file)
    site["cp2"].fail("ls -d /var/lib/etcd/restored")


def test_a_restore_after_every_member_has_lost_its_data(site):
    site.kubectl("create", "secret", "generic", "kept", "--from-literal=word=sesame")
    file = site.folder / "all-lost.db"
    site.kubegen("etcd", "snapshot", file)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert b"sesame" not in file.read_bytes()
    site.kubectl("create", "configmap", "too-late")
    last = int(site.get("configmap/too-late")["metadata"]["resourceVersion"])

    members = [site[name] for name in PLANES]
    in_parallel(
        lambda node: node.succeed("systemctl kill --signal=KILL kube-apiserver; systemctl stop etcd"), members
    )
    in_parallel(lambda node: node.succeed("rm -r /var/lib/etcd/member; systemctl start etcd"), members)
    assert "this cluster has run before" in site.refusal(*site.deploy_words("cp1"))
    assert "has lost its data" in site.refusal("bootstrap")

    site.kubegen("etcd", "restore", file, input="y\n")
    assert set(site.voters()) == set(PLANES)
    assert base64.b64decode(site.get("secret/kept")["data"]["word"]) == b"sesame"
    assert "too-late" not in maps(site)
    site.kubectl("create", "configmap", "afterwards")
    assert int(site.get("configmap/afterwards")["metadata"]["resourceVersion"]) > last
    site.settle()


@pytest.mark.long
def test_a_member_that_missed_a_restore_stays_out(site):
    file = site.folder / "one-away.db"
    site.kubegen("etcd", "snapshot", file)
    site.kubectl("create", "configmap", "only-in-the-old-data")
    site["cp3"].block()
    try:
        output = site.kubegen("etcd", "restore", file, "--yes").stdout
    finally:
        site["cp3"].unblock()
    assert "cp3 cannot rejoin" in output
    for name in ("cp1", "cp2"):
        site[name].succeed("ls /var/lib/etcd/member.before-restore-*/snap/db")

    site["cp3"].succeed("systemctl restart etcd")
    site["cp3"].wait_until_succeeds("journalctl -u etcd | grep -i 'cluster ID mismatch' >/dev/null")
    assert set(site.voters()) == {"cp1", "cp2"}
    assert "only-in-the-old-data" not in maps(site)
    site["cp3"].fail("kubegen-etcd ctl put probe 1", "kubegen-kubectl get --request-timeout=5s --raw=/readyz")
    assert "cp3 holds etcd data from before a restore" in site.refusal("status")
    assert "`kubegen remove cp3`" in site.refusal(*site.deploy_words())

    site.kubegen("remove", "cp3", "--yes")
    site.deploy("cp3")
    assert set(site.voters()) == set(PLANES)
    site.settle()
