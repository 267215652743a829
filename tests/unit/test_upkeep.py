"""Tests the keys for etcd's quota, its uploads and the metrics."""

import shutil

import pytest

from kubegen.cluster import ports
from tests.site import CP, ROOT, W1, cluster_of, described

KEY = " ".join((ROOT / "examples/operator.pub").read_text().split()[:2])
AGE = "age1" + "q" * 58
PRIVATE = "AGE-SECRET-KEY-1" + "Q" * 58


def upload(recipients=AGE, to="'backups:prod'", more=""):
    keys = f"to: {to}, configFile: /run/rclone.conf, recipients: {recipients}, {more}"
    return f"etcd: {{ snapshots: {{ upload: {{ {keys} }} }} }}\n"


REFUSED = {
    "etcd: { quota: 4 }": "Write it with its unit",
    "etcd: { quota: 4MiB }": "too small for a cluster",
    "etcd: { quota: 4GiB, extraArgs: { quota-backend-bytes: 4294967296 } }": "`etcd.quota` sets this too",
    "etcd: { defragment: '50%' }": "not a systemd calendar expression",
    "distribution: k3s\netcd: { defragment: weekly }": "k3s defragments whenever it starts",
    "distribution: k3s\n" + upload(): "k3s.settings.etcd-snapshot-*",
    upload(to="/mnt/backups"): "one of rclone's remotes",
    upload(to="'s3://bucket/etcd'"): "one of rclone's remotes",
    upload(to="':s3,secret_access_key=hush:bucket'"): "one of rclone's remotes",
    upload(more="secretKey: hush"): "name that in `configFile`",
    upload(more="keep: 0"): "out of range",
    upload("[]"): "nobody could decrypt the uploads",
    upload("absent.pub"): "cannot read",
    upload(PRIVATE): "not a public key that age can use",
    upload("private.txt"): "holds a private key",
    upload("utf-16.pub"): "not UTF-8 text",
    upload("empty.pub"): "holds no key",
    upload("ecdsa.pub"): "no public key for age",
    upload(KEY) + f"defaults: {{ ssh: {{ hostKey: {KEY} }} }}": "cp1 could read every upload",
    "metrics: true\nscheduler: { extraArgs: { bind-address: 127.0.0.1 } }": "`metrics` decides",
    "metrics: true\nkubeProxy: { settings: { metricsBindAddress: '0.0.0.0:9' } }": "`metrics` decides",
    "metrics: true\ndefaults: { kubelet: { settings: { readOnlyPort: 2381 } } }": "both listen on port 2381",
}


@pytest.mark.parametrize("top", REFUSED, ids=REFUSED.values())
def test_a_refusal_names_the_cause_and_repeats_no_secret(site, top):
    for name, text in {"private.txt": PRIVATE, "empty.pub": "# me\n", "ecdsa.pub": "ecdsa-sha2 AAAA"}.items():
        (site / name).write_text(text)
    (site / "utf-16.pub").write_text(KEY, encoding="utf-16")
    output = site.write(described(top)).refuses("render")
    assert REFUSED[top] in output and output.count("error:") == 1
    assert "hush" not in output and PRIVATE not in output


def test_a_large_quota_only_warns(site):
    assert "advises at most 8GiB" in site.write(described("etcd: { quota: 9GiB }")).render("--no-keys")


@pytest.mark.parametrize(
    "top",
    [
        upload("saved.pub"),
        upload(f"['{KEY} me', {AGE}]"),
        upload("") + f"keys: {{ recipients: [{KEY}, {AGE}] }}",
    ],
    ids=["a file from Windows", "inline", "those of the key store"],
)
def test_recipients(site, monkeypatch, top):
    (site / "saved.pub").write_bytes(f"\ufeff{KEY} mé \r\n\r\n# Bob\r\n {AGE}".encode())
    monkeypatch.chdir(site.folder)
    assert cluster_of(described(top)).inventory.attachments.upload_recipients == (KEY, AGE)


def test_metrics_open_each_port_to_pods_where_its_program_runs():
    def opened(top):
        cluster = cluster_of(
            described(top, f"{CP[:-1]}, etcd: false }}", W1, "e1: { role: etcd, address: 192.0.2.31 }")
        )
        return {
            node.name: {
                listener.ports[0] for listener in ports.opened(cluster, node) if listener.sources == ("pods",)
            }
            for node in cluster.nodes
        }

    assert opened("metrics: true") == {"cp1": {10249, 10257, 10259}, "w1": {10249}, "e1": {2381}}
    assert not any(opened("").values())


def test_uploads_draw_a_warning_while_the_key_store_has_no_copy(site):
    shutil.copy(ROOT / "examples/operator.pub", site.folder)
    upload = "etcd: { snapshots: { upload: { to: 'a:b', configFile: /run/a, recipients: operator.pub } } }\n"
    assert "can be restored without the key store" in site.write(described(upload)).run("validate").output
    key = (site / "operator.pub").read_text().strip()
    site.write(described(f"{upload}keys: {{ recipients: {key} }}")).run("validate", "--strict")
