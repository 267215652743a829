"""Takes data from etcd members, and sees what they do."""

import contextlib
import json
import time

from .waiting import eventually

DATA = "/var/lib/etcd"
MEMORY_OF_MEMBERSHIP = "/var/lib/kubegen-etcd"


def cluster_id(node):
    return json.loads(node.succeed("kubegen-etcd ctl member list --write-out=json"))["header"]["cluster_id"]


@contextlib.contextmanager
def without(node, *folders):
    """The member starts with these folders empty. They come back afterwards, for the next test's sake."""
    node.succeed("systemctl stop etcd", *(f"mv {folder} {folder}.kept" for folder in folders))
    try:
        yield
    finally:
        restore = (f"rm -rf {folder}; mv {folder}.kept {folder}" for folder in folders)
        node.succeed("systemctl stop etcd", *restore, "systemctl start etcd")


def bootstraps_nothing(*nodes):
    """Each comes to say that it waits, and some rounds later still has no data."""
    for node in nodes:
        node.succeed("systemctl start etcd")
    for node in nodes:
        invocation = node.unit_property("etcd", "InvocationID")
        log = f"journalctl _SYSTEMD_INVOCATION_ID={invocation}"
        eventually(
            lambda n=node, log=log: "Waiting for a quorum" in n.succeed(log), f"{node.name} to wait", 60
        )
    time.sleep(5)
    for node in nodes:
        assert node.unit_property("etcd", "SubState") == "running"
        node.fail(f"test -e {DATA}/member")
