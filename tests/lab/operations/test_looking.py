"""Finding out what is wrong: `status`, `ssh`, `logs`, `crictl` and `support`."""

import base64
import json
import re
import tarfile

from tests.lab.waiting import eventually
from tests.lab.workloads import manifest, pod_spec, ready_pods


def test_ssh_logs_and_crictl(site):
    assert site.kubegen("ssh", "w1", "id", "-un").stdout == "admin\n"
    assert site.kubegen("ssh", "cp2", "tr a b; exit 7", input="a\n", check=False).returncode == 7
    assert site.kubegen("ssh", "cp2", input="uname -n").stdout.endswith("\ncp2\n")
    pods = site.get("--namespace=kube-system", "pods")["items"]
    listed = site.kubegen("ssh", pods[0]["spec"]["nodeName"], "sudo", "crictl", "pods")
    assert pods[0]["metadata"]["name"] in listed.stdout and not listed.stderr

    own = site.kubegen("logs", "w1", "kube-proxy", "--since=-1day").stdout
    assert "kube-proxy[" in own and "kubelet[" not in own
    assert {"kubelet", "containerd", "etcd"} <= set(
        re.findall(r" (\w+)\[\d+\]: ", site.kubegen("logs", "cp1", "--since", "yesterday").stdout)
    )
    assert len(site.kubegen("logs", "cp1", "etcd", "-n", "3").stdout.splitlines()) == 3


def test_status_sees_a_failed_unit_a_full_disk_and_a_missed_snapshot(site):
    cp3, snapshots = site["cp3"], "/var/lib/kubegen-snapshots"
    cp3.fail("systemd-run --wait --unit=nightly $(command -v false)")
    cp3.succeed(f"mount -t tmpfs -o size=1m small {snapshots}; touch -d '-2 days' /var/lib/etcd/member")
    cp3.fail(f"cat /dev/zero >{snapshots}/zeros")
    try:
        said = site.refusal("status", "cp3")
        site.kubegen("status", "w1")
    finally:
        cp3.succeed(f"umount {snapshots}; touch /var/lib/etcd/member; systemctl reset-failed")
    assert "cp3: nightly.service has failed. See `kubegen logs cp3 nightly.service`." in said
    assert f"cp3: {snapshots} is 100% full" in said
    assert re.search(r"cp3: a snapshot was due 4\d h ago", said)
    assert re.search(r"MiB of 2 GiB +[\d.]+ MiB +none yet +off", said) and "cp1" not in said


def test_no_key_token_or_secret_is_in_the_support_archive(site):
    """Some are put where a program could leave them: in a journal, and in an Event."""
    word, token = "correct-horse-battery", site.kubectl("create", "token", "default").strip()
    site.kubectl("create", "secret", "generic", "login", f"--from-literal=word={word}")
    environment = [{"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "word"}}}]
    probe = {"exec": {"command": ["sh", "-c", "echo cannot log in with $WORD; test -e /a || ! touch /a"]}}
    pod = pod_spec("exec sleep 999", env=environment, readinessProbe=probe | {"periodSeconds": 1})
    site.apply(manifest("v1", "Pod", "talker", spec=pod))
    ready_pods(site, "talker", 1)
    eventually(lambda: word in site.kubectl("get", "events"), "the probe's Event")
    keys = site["cp1"].system.facts["keyDir"]
    spill = f"cat {keys}/kube/{{super-admin-key.pem,encryption.json}}; echo; echo spilt {token}; sleep 1"
    site["cp1"].succeed(f"systemd-run --wait --unit=kubegen-spill --setenv=PATH bash -c '{spill}'")

    site.kubegen("support", "--output", file := site.folder / "support.tar.gz")
    site.kubectl("delete", "--wait=false", "pod/talker", "secret/login")
    with tarfile.open(file) as archive:
        texts = {each.name.partition("/")[2]: archive.extractfile(each).read().decode() for each in archive}
    assert "cannot log in with [removed]" in texts["cluster/events.txt"]
    assert "spilt [removed]" in texts["nodes/cp1/journal/kubegen.txt"]
    assert "talker" in texts["cluster/pods.txt"] and "cp3" in texts["nodes/cp2/etcd.txt"]
    assert "table ip kube-proxy" in texts["nodes/w1/firewall.txt"]
    assert len(json.loads(texts["status.json"])["nodes"]) == 4
    assert [name for name, text in texts.items() if "command not found" in text] == []

    store = site.folder / "data/kubegen"
    lines = (line for file in store.rglob("*-key.pem") for line in file.read_text().splitlines()[1:-1])
    secrets = {line for line in lines if len(line) > 20}
    secrets |= set(re.findall(r'"secret": ?"(.+?)"', site["cp1"].succeed(f"cat {keys}/kube/encryption.json")))
    assert len(secrets) > 50
    secrets |= {word, base64.b64encode(word.encode()).decode(), token.rpartition(".")[2]}
    assert [(name, each) for name, text in texts.items() for each in secrets if each in text] == []
