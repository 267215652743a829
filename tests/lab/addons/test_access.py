"""Who gets in: people by OIDC, kubelets by their tokens, and images from registries."""

import base64
import json
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import NameOID

from kubegen.pki import certificates
from tests.lab import workloads
from tests.lab.waiting import eventually
from tests.toolbox import go

from . import servers


def with_token(cluster, token, *args, stdin=""):
    """kubectl with this token alone."""
    (entry,) = json.loads(cluster.kubectl("config", "view", "--raw", "--output=json"))["clusters"]
    ca = cluster.folder / "ca.pem"
    ca.write_bytes(base64.b64decode(entry["cluster"]["certificate-authority-data"]))
    options = [f"--server={entry['cluster']['server']}", f"--certificate-authority={ca}", f"--token={token}"]
    environment = cluster.environment | {"KUBECONFIG": "/dev/null"}
    return cluster.run(
        go.KUBERNETES.program("kubectl"), *options, *args, input=stdin, env=environment, check=False
    )


def test_an_oidc_group_makes_an_admin_and_no_other_does(cluster):
    def lists_secrets(token):
        return with_token(cluster, token, "get", "secrets", "--all-namespaces")

    eventually(lambda: lists_secrets(servers.token("a", ["cluster admins"])).returncode == 0, "admin rights")
    refusal = lists_secrets(servers.token("b", ["guests", "system:masters", "kubeadm:cluster-admins"]))
    assert 'User "oidc:b" cannot list' in refusal.stderr
    assert "must be logged in" in lists_secrets(servers.token("a", ["cluster admins"], "other")).stderr


def test_kubectl_runs_the_oidc_kubeconfigs_plugin(cluster):
    """kubelogin needs a browser, so a plug-in of the same name hands over the token."""
    reply = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": servers.token("a", ["cluster admins"])},
    }
    folder = cluster.folder / "plugins"
    folder.mkdir()
    (folder / "kubectl").symlink_to(go.KUBERNETES.program("kubectl"))
    (folder / "kubectl-oidc_login").write_text(
        f"#!/bin/sh\necho \"$@\" > $0.args\necho '{json.dumps(reply)}'\n"
    )
    (folder / "kubectl-oidc_login").chmod(0o755)
    cluster.kubegen("kubeconfig", "--oidc", "--output", folder / "config")
    environment = cluster.environment | {"PATH": f"{folder}:{cluster.environment['PATH']}"}
    whoami = cluster.run(
        folder / "kubectl", f"--kubeconfig={folder}/config", "auth", "whoami", env=environment
    )
    assert "oidc:cluster admins" in whoami.stdout
    arguments = (folder / "kubectl-oidc_login.args").read_text()
    assert arguments.startswith(f"get-token --oidc-issuer-url={servers.ISSUER} --oidc-client-id=kubernetes")


def output_of(cluster, name, image, node):
    spec = {"restartPolicy": "Never", "nodeName": node, "containers": [{"name": "main", "image": image}]}
    cluster.apply(workloads.manifest("v1", "Pod", name, spec=spec))
    return eventually(lambda: cluster.kubectl("logs", name), f"the log of {name}", timeout=90).strip()


def test_a_bootstrapped_kubelet_has_no_issued_keys_and_serves_logs_of_a_mirrored_image(cluster, mirror):
    assert "kubelet-" not in cluster["cp2"].succeed("ls /var/lib/kubegen/keys/kube").replace(
        "apiserver-kubelet-", ""
    )
    assert output_of(cluster, "mirrored", "registry.invalid/mirrored:1", "cp2") == "mirrored"
    assert sum("/blobs/" in path for path in mirror.seen) == 2


def test_a_private_registry_gets_its_credentials_from_the_file(cluster):
    cluster["cp1"].succeed(
        "systemctl restart kubelet"
    )  # or it would remember for five minutes that it had none
    image = f"{servers.HOST}:{servers.REGISTRY_PORT}/private:1"
    assert output_of(cluster, "private", image, "cp1") == "private"
    assert cluster["cp1"].succeed("/usr/bin/find /run/kubegen-registries -perm /077") == ""


def signing_request(name, signer, node, names=()):
    subject = [(NameOID.ORGANIZATION_NAME, "system:nodes"), (NameOID.COMMON_NAME, f"system:node:{node}")]
    builder = x509.CertificateSigningRequestBuilder(
        x509.Name([x509.NameAttribute(*part) for part in subject])
    )
    if names:
        builder = builder.add_extension(x509.SubjectAlternativeName(names), critical=False)
    pem = builder.sign(certificates.new_key("ecdsa-p256"), hashes.SHA256()).public_bytes(
        serialization.Encoding.PEM
    )
    spec = {
        "signerName": f"kubernetes.io/{signer}",
        "request": base64.b64encode(pem).decode(),
        "usages": ["digital signature", "server auth" if names else "client auth"],
    }
    return json.dumps(
        workloads.manifest("certificates.k8s.io/v1", "CertificateSigningRequest", name, spec=spec)
    )


def test_only_requests_that_match_the_inventory_are_approved(cluster):
    def ip(address):
        return x509.IPAddress(ip_address(address))

    as_cp2 = ("--as=system:node:cp2", "--as-group=system:nodes", "--as-group=system:masters")
    token = cluster["cp2"].succeed("cat /var/lib/kubegen/keys/kube/bootstrap-token")
    client = "kube-apiserver-client-kubelet"
    for name, node, names in (
        ("bad-address", "cp2", [x509.DNSName("cp2"), ip("192.0.2.11")]),
        ("bad-name", "cp2", [x509.DNSName("kubernetes.default"), ip("192.0.2.12")]),
        ("good-serving", "cp2", [x509.DNSName("cp2"), ip("192.0.2.12")]),
    ):
        cluster.kubectl(
            *as_cp2, "create", "--filename=-", stdin=signing_request(name, "kubelet-serving", node, names)
        )
    for text in (
        signing_request("bad-client", client, "cp1"),
        signing_request("bad-sender", "kubelet-serving", "cp2", [ip("192.0.2.12")]),
        signing_request("good-client", client, "cp2"),
    ):
        sent = with_token(cluster, token, "create", "--validate=false", "-f-", stdin=text)
        assert sent.returncode == 0, sent.stderr

    # They are looked at in the order of their names, so by then the others have been passed over.
    for name in ("good-client", "good-serving"):
        eventually(
            lambda name=name: cluster.get(f"csr/{name}")["status"].get("certificate"), f"{name} signed"
        )
    for name in ("bad-address", "bad-name", "bad-sender", "bad-client"):
        assert cluster.get(f"csr/{name}")["status"] == {}
    planes = cluster.nodes.values()
    eventually(lambda: any("192.0.2.11 is not cp2's" in n.journal("kubegen-apply") for n in planes), "why")


def test_a_new_token_restarts_no_kubelet_and_a_restarted_one_needs_none(cluster, request):
    node = cluster["cp2"]
    request.addfinalizer(lambda: cluster.deliver_keys(node))
    invocation = "systemctl show --value --property=InvocationID kubelet"
    before = node.succeed(invocation)
    node.succeed("printf expire.d000000000000000 > /var/lib/kubegen/keys/kube/bootstrap-token")
    node.wait_until_succeeds("grep -q expire /run/kubegen-token/token")
    assert node.succeed(invocation) == before
    assert "Restarting" not in node.succeed("kubegen-keys load"), "a unit that has exited has its keys too"

    lease = ("--namespace=kube-node-lease", "lease/cp2")
    node.succeed("systemctl stop kubelet")
    renewed = cluster.get(*lease)["spec"]["renewTime"]
    node.succeed("systemctl start kubelet")
    eventually(lambda: cluster.get(*lease)["spec"]["renewTime"] != renewed, "a heartbeat")
