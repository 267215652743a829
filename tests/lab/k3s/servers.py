"""What the scenarios ask of k3s' servers, and do to them by hand."""

import base64
import json

from tests.lab.waiting import eventually

STATE = "/var/lib/rancher/k3s/server"
ASK_FOR_MEMBERS = f"curl -sf --cacert {STATE}/tls/server-ca.crt https://127.0.0.1:6443/db/info"


def members(node):
    """By their nodes' names."""
    listed = json.loads(node.succeed(ASK_FOR_MEMBERS))["members"]
    return {each["name"].rpartition("-")[0]: each["ID"] for each in listed if not each.get("isLearner")}


def one_cluster(site, *names):
    """Waits until these servers all have each other, and no more, as members."""

    def together():
        first, *others = (members(site[name]) for name in names)
        assert set(first) == set(names) and all(other == first for other in others)
        for name in names:
            site[name].succeed("kubegen-kubectl get --request-timeout=5s --raw=/readyz")
        return first

    return eventually(together, f"one cluster of {names}", 180, interval=2)


def keep(node, word):
    node.succeed(f"kubegen-kubectl create secret generic {word} --from-literal=word={word}")


def kept(node):
    items = json.loads(node.succeed("kubegen-kubectl get secrets --output=json"))["items"]
    return {base64.b64decode(item["data"]["word"]).decode() for item in items}


def said(node, text):
    """Waits for this in the journal of its current boot."""
    eventually(
        lambda: text in node.succeed("journalctl --boot -u k3s -u kubegen-k3s"), f"{text!r}", interval=1
    )


def has_data(node):
    return node.path(f"{STATE}/db/etcd/member").exists()


def restore_as_k3s_says(site, first, peers, *flags):
    """The steps in k3s' own manual, with a new snapshot. The peers start before the first server does."""
    site[first].succeed(
        "k3s etcd-snapshot save --name=by-hand --etcd-s3=false --etcd-snapshot-compress=false"
    )
    for name in (first, *peers):
        site[name].succeed("systemctl stop k3s")
    path = f"--cluster-reset-restore-path=$(ls {STATE}/db/snapshots/by-hand-* | tail -n 1)"
    site[first].succeed(f"k3s server --cluster-reset {path} --etcd-s3=false {' '.join(flags)}")
    for name in peers:
        site[name].succeed(f"rm -rf {STATE}/db; systemctl start k3s")
