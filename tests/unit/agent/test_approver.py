"""Several control planes see the kubelets' requests, and only those with the current state approve them."""

import base64

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from kubegen.pki import certificates
from kubegen_node.agent.api import Conflict
from kubegen_node.agent.approver import Approver
from tests.unit.agent.cluster import Cluster, Server

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"


def request(node):
    subject = x509.Name.from_rfc4514_string(f"CN=system:node:{node},O=system:nodes")
    signed = x509.CertificateSigningRequestBuilder(subject).sign(
        certificates.new_key("ecdsa-p256"), hashes.SHA256()
    )
    spec = {
        "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
        "username": f"system:node:{node}",
        "request": base64.b64encode(signed.public_bytes(serialization.Encoding.PEM)).decode(),
    }
    return {"metadata": {"name": node}, "spec": spec, "status": {}}


class WithRequests(Server):
    """The requests of `contested` are approved by somebody else between a look and the approval."""

    def __init__(self, objects, *nodes, contested=()):
        super().__init__()
        self.objects, self.nodes, self.contested, self.approved = objects, nodes, contested, []

    def request(self, method, path, body=None, media_type="json", accept=""):
        if path == REQUESTS:
            return {"items": list(map(request, self.nodes))}
        if not path.startswith(REQUESTS):
            return super().request(method, path, body, media_type, accept)
        if (name := body["metadata"]["name"]) in self.contested:
            raise Conflict("conflict", 409)
        self.approved.append(name)
        return body


@pytest.fixture
def cluster():
    return Cluster("cp1", "cp2")


def listing(cluster, *nodes):
    return cluster.state(1, nodes={name: {"addresses": []} for name in nodes})


def test_a_request_that_another_approves_first_holds_up_no_other(cluster):
    cluster.switch(state := listing(cluster, "w1", "w2"))
    api = WithRequests(cluster.api.objects, "stranger", "w1", "w2", contested=["w1"])
    assert "Not approving stranger" in Approver(api, state | {"self": "cp1"}).reconcile()
    assert api.approved == ["w2"]


def test_a_state_that_was_replaced_approves_nothing(cluster):
    cluster.switch(old := listing(cluster, "w1", "w2"))
    cluster.switch(new := listing(cluster, "w1"), "cp2")
    api = WithRequests(cluster.api.objects, "w1", "w2")
    Approver(api, old | {"self": "cp1"}).reconcile()
    assert api.approved == []
    Approver(api, new | {"self": "cp2"}).reconcile()
    assert api.approved == ["w1"]
