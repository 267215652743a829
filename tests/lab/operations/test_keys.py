"""Rotating keys, and renewing certificates before and after they expire."""

import json
import shutil
import socket
import ssl
from dataclasses import replace
from datetime import timedelta

import pytest
from cryptography import x509

from kubegen.project import Project
from tests.lab.cluster import in_parallel
from tests.lab.site import starts

PORTS = {"etcd/server": 2379, "etcd/peer": 2380, "kube/apiserver": 6443, "kube/kubelet-server": 10250}
UNITS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy")


def store(site):
    return next((site.folder / "data/kubegen").iterdir())


def presented(node, port):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with node.network(), socket.create_connection((node.addresses[0], port), 10) as raw:
        return x509.load_der_x509_certificate(context.wrap_socket(raw).getpeercert(binary_form=True))


def outdated_servers(site):
    """The servers that present another certificate than the store's."""
    return [
        (name, stem)
        for name in site.inventory["nodes"]
        for stem, port in PORTS.items()
        if (file := store(site) / f"hosts/{name}/{stem}.pem").exists()
        and presented(site[name], port) != x509.load_pem_x509_certificate(file.read_bytes())
    ]


def test_a_rotation_locks_the_old_keys_out_and_loses_nothing(site):
    site.kubectl("create", "secret", "generic", "rotated", "--from-literal=word=kept")
    old_kubeconfig = shutil.copy(site.kubeconfig, site.folder / "old.kubeconfig")
    old_token = site.kubectl("create", "token", "default").strip()
    cas = ("kube/ca.pem", "etcd/ca.pem", "kube/front-proxy-ca.pem")
    old_cas = [site["cp1"].succeed(f"cat /var/lib/kubegen/keys/{ca}") for ca in cas]

    def accepts(address, *credentials):
        options = (f"--server=https://{address}:6443", "--insecure-skip-tls-verify", *credentials)
        return "nodes" in site.kubectl(*options, "get", "--raw=/api/v1", check=False)

    credentials = [(f"--kubeconfig={old_kubeconfig}",), ("--kubeconfig=/dev/null", f"--token={old_token}")]
    assert all(accepts("10.0.0.11", *old) for old in credentials)
    with site.undisturbed() as writer:
        for line in site.following("keys", "rotate", "--yes"):
            if line.startswith("Step drop"):
                site.kubegen("kubeconfig", "--output", site.kubeconfig)
                writer.read_kubeconfig()

    for node in site.running("kube-apiserver"):
        assert accepts(node.addresses[0])
        assert not any(accepts(node.addresses[0], *old) for old in credentials)
        for ca, old in zip(cas, old_cas, strict=True):
            assert old not in node.succeed(f"cat /var/lib/kubegen/keys/{ca}")
    assert site.get("secret/rotated")["data"] == {"word": "a2VwdA=="}
    assert outdated_servers(site) == []


@pytest.mark.long
def test_after_a_renewal_every_server_presents_its_new_certificate(site):
    site.kubegen("keys", "status")
    site.kubegen("keys", "renew")
    assert "has not been exported or seen on its node" in site.refusal("keys", "status")
    assert "the key store has newer keys" in site.refusal("status")
    assert len(outdated_servers(site)) == 3 * 4 + 1

    with site.undisturbed():
        site.kubegen("keys", "push")
    assert outdated_servers(site) == []
    site.kubegen("keys", "status")
    site.kubegen("status")


@pytest.mark.long
def test_only_the_unit_whose_key_changed_restarts(site):
    before = dict(zip(UNITS, starts(site["cp2"], *UNITS), strict=True))
    (store(site) / "hosts/cp2/kube/scheduler.pem").unlink()
    site.render()
    site.kubegen("keys", "push", "cp2")
    after = zip(UNITS, starts(site["cp2"], *UNITS), strict=True)
    assert [unit for unit, start in after if start != before[unit]] == ["kube-scheduler"]


@pytest.mark.long
def test_an_api_server_hands_its_clients_over_before_its_member_restarts(site):
    site["cp2"].succeed("systemctl restart etcd")
    site.settle()
    server, member = (
        int(site["cp2"].unit_property(unit, moment))
        for unit, moment in (
            ("kube-apiserver", "InactiveEnterTimestampMonotonic"),
            ("etcd", "ActiveExitTimestampMonotonic"),
        )
    )
    assert 0 <= member - server < 2e6


def test_a_node_holds_its_own_keys_only_and_no_log_holds_any(site):
    for name in ("cp1", "w1"):
        own = store(site) / "hosts" / name
        listing = site[name].succeed("cd /var/lib/kubegen/keys && find -L * -type f -printf '%p %m %u\\n'")
        assert set(listing.splitlines()) == {
            f"{path.relative_to(own)} 600 root" for path in own.rglob("*") if path.is_file()
        }
        assert (
            site[name].succeed("stat -c %a /var/lib/kubegen/keys; ls -d /var/lib/kubegen/keys/.set-* | wc -l")
            == "700\n1\n"
        )
        secret = (own / "kube/kubelet-client-key.pem").read_text().splitlines()[1]
        journal = site[name].succeed("journalctl --no-pager --all")
        assert "sshd" in journal and secret not in journal


@pytest.mark.long
def test_a_cluster_whose_certificates_have_expired_recovers_over_ssh_alone(site):
    site.kubectl("create", "configmap", "before-expiry")
    site["cp1"].succeed("systemctl start kubegen-expiry")
    with Project.open(site.home, keys=store(site)).keyring() as keyring:
        last_year = replace(keyring, now=keyring.now - timedelta(days=366))
        last_year.update(list(last_year.inspect()))

    def expire(node):
        node.copy_from_host(
            store(site) / "hosts" / node.name, node.succeed("realpath /var/lib/kubegen/keys/.current").strip()
        )
        node.succeed("kubegen-keys load")

    in_parallel(expire, [site[name] for name in site.inventory["nodes"]])
    site["cp1"].fail("systemctl start kubegen-expiry")
    # Without a quorum, etcd answers only on its peer port.
    assert "What etcd-peer serves is valid only until" in site["cp1"].journal("kubegen-expiry")
    report = site.refusal("status")
    assert "etcd has no quorum" in report and "the certificate that etcd-peer serves expired" in report
    assert "Run `kubegen render`" in site.refusal("keys", "push")

    site.kubegen("keys", "renew")
    site.kubegen("keys", "push")
    site.kubegen("kubeconfig", "--output", site.kubeconfig)
    site.get("configmap/before-expiry")
    assert outdated_servers(site) == []
    site.settle()
    assert all(
        row["delivered"] is not False
        for row in json.loads(site.kubegen("keys", "status", "--json").stdout)["certificates"]
    )
