"""Real OpenSSL verifies the chains, and real kubeadm issues the same identities."""

import base64
import subprocess

import pytest
import yaml
from cryptography import x509

from tests.site import CP, W1, described
from tests.toolbox import program


def verifies(ca, certificate, *options, strict=True):
    command = [
        program("openssl"),
        "verify",
        *(["-x509_strict"] if strict else []),
        "-check_ss_sig",
        "-auth_level",
        "2",
        "-no-CApath",
        "-no-CAstore",
    ]
    return (
        subprocess.run([*command, "-CAfile", ca, *options, certificate], capture_output=True).returncode == 0
    )


SERVERS = {"kube/apiserver", "kube/kubelet-server"}
BOTH = {"etcd/server", "etcd/peer"}


@pytest.mark.parametrize("algorithm", ["ecdsa-p256", "ecdsa-p384", "rsa-2048"])
def test_each_leaf_verifies_for_its_purposes_under_its_own_ca_alone(site, algorithm):
    site.write(described(f"keys: {{ algorithm: {algorithm} }}", CP, W1)).render()
    cp1 = site.store / "hosts/cp1"
    cas = {"etcd": cp1 / "etcd/ca.pem", "kube": cp1 / "kube/ca.pem", "front": cp1 / "kube/front-proxy-ca.pem"}
    keys = [key for key in site.store.glob("hosts/*/*/*-key.pem") if "service-account" not in key.name]
    assert len(keys) == 18
    for key in keys:
        name = f"{key.parent.name}/{key.name.removesuffix('-key.pem')}"
        leaf, own = key.parents[1] / f"{name}.pem", "front" if "front" in name else key.parent.name
        assert {kind for kind, ca in cas.items() if verifies(ca, leaf)} == {own}, name
        assert verifies(cas[own], leaf, "-purpose", "sslserver") == (name in SERVERS | BOTH), name
        assert verifies(cas[own], leaf, "-purpose", "sslclient") == (name not in SERVERS), name
    assert verifies(cas["kube"], cp1 / "kube/apiserver.pem", "-verify_ip", "10.96.0.1")
    assert not verifies(cas["kube"], cp1 / "kube/kubelet-server.pem", "-verify_ip", "192.0.2.21")


# Ours, and kubeadm's.
COUNTERPARTS = {
    "hosts/cp1/kube/super-admin": "super-admin.conf",
    "hosts/cp1/kube/controller-manager": "controller-manager.conf",
    "hosts/cp1/kube/scheduler": "scheduler.conf",
    "hosts/cp1/kube/kubelet-client": "kubelet.conf",
    "hosts/cp1/kube/apiserver": "pki/apiserver.crt",
    "hosts/cp1/kube/apiserver-kubelet-client": "pki/apiserver-kubelet-client.crt",
    "hosts/cp1/kube/front-proxy-client": "pki/front-proxy-client.crt",
    "hosts/cp1/etcd/apiserver-client": "pki/apiserver-etcd-client.crt",
    "hosts/cp1/etcd/server": "pki/etcd/server.crt",
    "hosts/cp1/etcd/peer": "pki/etcd/peer.crt",
    "hosts/cp1/etcd/healthcheck-client": "pki/etcd/healthcheck-client.crt",
}


def extension(certificate, kind):
    return {each for found in certificate.extensions if isinstance(found.value, kind) for each in found.value}


def test_the_identities_are_kubeadms(site):
    site.write(described("apiServer: { endpoint: api.example.org }")).render()
    kubeadm, folder = program("kubeadm"), site.home / "kubeadm"
    version = subprocess.run(
        [kubeadm, "version", "-o", "short"], capture_output=True, text=True
    ).stdout.strip()
    common = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    configuration = [
        common
        | {
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": "192.0.2.11"},
            "nodeRegistration": {"name": "cp1", "criSocket": "unix:///none"},
        },
        common
        | {
            "kind": "ClusterConfiguration",
            "kubernetesVersion": version,  # or it would look the latest one up
            "certificatesDir": str(folder / "pki"),
            "controlPlaneEndpoint": "api.example.org",
            "encryptionAlgorithm": "ECDSA-P256",
        },
    ]
    (site.home / "kubeadm.yaml").write_text(yaml.safe_dump_all(configuration))
    for phase in (["certs", "all"], ["kubeconfig", "all", f"--kubeconfig-dir={folder}"]):
        subprocess.run([kubeadm, "init", "phase", *phase, f"--config={site.home}/kubeadm.yaml"], check=True)

    leaves = {str(path.relative_to(folder)) for path in folder.rglob("*.c*") if not path.stem.endswith("ca")}
    assert leaves == {*COUNTERPARTS.values(), "admin.conf"}, "each operator gets their own in place of that"
    for path, name in COUNTERPARTS.items():
        pem = (folder / name).read_bytes()
        if name.endswith(".conf"):
            pem = base64.b64decode(yaml.safe_load(pem)["users"][0]["user"]["client-certificate-data"])
        ours, theirs = site.certificate(path), x509.load_pem_x509_certificate(pem)
        subject = {part.rfc4514_string() for part in theirs.subject}
        if "apiserver-kubelet-client" in name:
            # Before 1.36.1, kubeadm made it a cluster admin. Now both bind it to the kubelet API only.
            subject.discard("O=kubeadm:cluster-admins")
        assert {part.rfc4514_string() for part in ours.subject} == subject, name
        assert ours.issuer.rfc4514_string() == theirs.issuer.rfc4514_string(), name
        assert extension(ours, x509.ExtendedKeyUsage) == extension(theirs, x509.ExtendedKeyUsage), name
        assert extension(ours, x509.SubjectAlternativeName) >= extension(
            theirs, x509.SubjectAlternativeName
        ), name
