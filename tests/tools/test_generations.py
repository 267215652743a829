"""What the nodes' files hold at each step of a rotation. The lab carries one out."""

import json
import subprocess
from itertools import pairwise

import pytest

from kubegen.keys import recover
from kubegen.project import Project
from tests.site import CP, W1, changed, described, snapshot
from tests.toolbox import program


@pytest.fixture
def rendered(site, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", site.environment["XDG_DATA_HOME"])
    site.write(described("", CP, W1)).render()
    return site


def step(site, *begin):
    """Begin a rotation of these keys, or take the next step. Gives the nodes' files."""
    with Project.open(site.folder).keyring() as keyring:
        now = keyring.authority
        following = (
            now.begin_rotation(begin, keyring.cluster.spec.keys, keyring.now)
            if begin
            else now.at(now.generations.advance())
        )
        keyring.store.keep(following, now)
    site.render()
    return snapshot(site.store / "hosts")


def verifies(site, leaf, ca):
    """As a TLS client would, given the chain in the leaf's file."""
    (site.home / "leaf").write_bytes(leaf)
    (site.home / "ca").write_bytes(ca)
    command = [program("openssl"), "verify", "-x509_strict", "-CAfile", "ca", "-untrusted", "leaf", "leaf"]
    return subprocess.run(command, cwd=site.home, capture_output=True).returncode == 0


def secrets_keys(files):
    (resource,) = json.loads(files["cp1/kube/encryption.json"])["resources"]
    return [key["name"] for key in resource["providers"][0]["secretbox"]["keys"]]


def test_nodes_one_step_apart_always_understand_each_other(rendered):
    everything = rendered.lock["fingerprints"]
    sets = [snapshot(rendered.store / "hosts"), step(rendered, *everything), step(rendered), step(rendered)]
    for one, other in (*pairwise(sets), *pairwise(reversed(sets))):
        for leaf, ca in (
            ("w1/kube/kubelet-client", "kube/ca"),
            ("cp1/etcd/peer", "etcd/ca"),
            ("cp1/kube/front-proxy-client", "kube/front-proxy-ca"),
        ):
            assert verifies(rendered, one[f"{leaf}.pem"], other[f"cp1/{ca}.pem"])
        assert secrets_keys(one)[0] in secrets_keys(other)

    first, last = sets[0], sets[-1]
    assert not verifies(rendered, first["w1/kube/kubelet-client.pem"], last["cp1/kube/ca.pem"])
    assert not set(secrets_keys(first)) & set(secrets_keys(last))
    assert first["cp1/kube/service-account.pem"] not in last["cp1/kube/service-account.pem"]
    assert not set(everything.values()) & set(rendered.lock["fingerprints"].values())
    assert [int(files["w1/epoch"].split()[1]) for files in sets] == [1, 2, 3, 4]


def test_a_pod_that_knows_only_the_first_ca_still_verifies_the_api_two_rotations_later(rendered):
    ca = (rendered.store / "hosts/w1/kube/ca.pem").read_bytes()
    for _ in range(2):
        files = [step(rendered, "kubernetes-ca"), step(rendered), step(rendered), step(rendered)][-1]
    assert files["w1/kube/ca.pem"].count(b"BEGIN") == 1
    assert verifies(rendered, files["cp1/kube/apiserver.pem"], ca)
    assert verifies(rendered, files["cp1/kube/apiserver.pem"], files["w1/kube/ca.pem"])


def test_one_key_alone_changes_nothing_else_and_its_old_generation_stays(rendered):
    before, old = snapshot(rendered.store / "hosts"), (rendered.store / "authority/secrets.key").read_bytes()
    step(rendered, "secrets")
    assert "under way" in rendered.refuses("keys", "renew")
    after = [step(rendered), step(rendered), step(rendered)][-1]
    assert changed(before, after) == {"cp1/kube/encryption.json", "cp1/epoch", "w1/epoch"}
    assert (rendered.store / "authority/secrets.key").read_bytes() == old


def test_a_store_from_before_a_rotation_is_refused_by_the_newer_lock(rendered):
    backup = rendered.home / "backup"
    subprocess.run(["cp", "-a", rendered.store, backup], check=True)
    step(rendered, "etcd-ca")
    assert "not those that the lock names: etcd-ca" in rendered.refuses("render", "--keys", backup)


def test_recovery_in_the_middle_of_a_rotation_keeps_every_secrets_key(rendered):
    step(rendered, "secrets")
    files = step(rendered)
    project = Project.open(rendered.folder)
    held = {name: snapshot(rendered.store / "hosts" / name) for name in ("cp1", "w1")}
    with project.keyring() as keyring:
        recovered = recover.authority(keyring.cluster, project.lock(), held, keyring.now)
    listed = secrets_keys({"cp1/kube/encryption.json": recovered.shared["encryption.json"]})
    assert (listed[:2], len(listed)) == (secrets_keys(files), 3)
    assert recovered.generations.epoch == 4
