"""Which files each node gets. Issuing, reports and the VM tests' keys all follow from these tables.

The identities are kubeadm's. Unlike there, every leaf belongs to one node, kubelets get serving
certificates, and servers answer to their loopback addresses.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Literal

from kubegen.cluster import Cluster, Node
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.addresses import IP

Usage = Literal["server", "client"]

# Each CA's name in the store, and its common name.
CAS = {"kubernetes-ca": "kubernetes", "etcd-ca": "etcd-ca", "front-proxy-ca": "front-proxy-ca"}
# k3s issues its own leaves, and keeps servers and clients apart.
K3S_CAS = {**CAS, "client-ca": "kubernetes-client", "etcd-peer-ca": "etcd-peer-ca"}
K3S_TOKENS = {"server-token": "server", "agent-token": "node"}  # each with its user
SERVICE_ACCOUNT, SECRETS = "service-account", "secrets"
SERVICE_ACCOUNT_KEY = "service-account-key.pem"
SERVICE_ACCOUNT_PUBLIC_KEY = "service-account.pem"
ENCRYPTION = "encryption.json"

# Where k3s expects each CA, under server/tls.
_K3S_PLACES = {
    "server-ca": "kubernetes-ca",
    "client-ca": "client-ca",
    "request-header-ca": "front-proxy-ca",
    "etcd-server-ca": "etcd-ca",
    "etcd-peer-ca": "etcd-peer-ca",
}
_SERVER: tuple[Usage, ...] = ("server",)
_BOTH: tuple[Usage, ...] = ("server", "client")
_LOOPBACK = ("localhost", ip_address("127.0.0.1"), ip_address("::1"))


@dataclass(frozen=True)
class Leaf:
    """A certificate at `<path>.pem`, with its key at `<path>-key.pem`."""

    path: str
    ca: str
    common_name: str
    groups: tuple[str, ...] = ()
    usages: tuple[Usage, ...] = ("client",)
    names: frozenset[str | IP] = frozenset()


KUBE_PROXY = Leaf("kube/kube-proxy", "kubernetes-ca", "system:kube-proxy")


def cas(spec: Spec) -> dict[str, str]:
    return K3S_CAS if spec.is_k3s else CAS


def admin(spec: Spec) -> Leaf:
    """The cluster's own state binds this group to cluster-admin, so its rights can be taken away again."""
    ca = "client-ca" if spec.is_k3s else "kubernetes-ca"
    return Leaf("admin", ca, "kubernetes-admin", ("kubeadm:cluster-admins",))


def leaves(cluster: Cluster, node: Node) -> Iterator[Leaf]:
    own = frozenset(_own_names(node))
    if node.is_control_plane:
        yield Leaf("kube/super-admin", admin(cluster.spec).ca, "kubernetes-super-admin", ("system:masters",))
    if cluster.spec.is_k3s:
        return
    if node.runs_etcd:
        yield Leaf("etcd/server", "etcd-ca", node.name, usages=_BOTH, names=own.union(_LOOPBACK))
        yield Leaf("etcd/peer", "etcd-ca", node.name, usages=_BOTH, names=own.union(_LOOPBACK))
        yield Leaf("etcd/healthcheck-client", "etcd-ca", "kube-etcd-healthcheck-client")
    if node.is_control_plane:
        names = own.union(_LOOPBACK, _api_names(cluster))
        yield Leaf("kube/apiserver", "kubernetes-ca", "kube-apiserver", usages=_SERVER, names=names)
        yield Leaf("kube/apiserver-kubelet-client", "kubernetes-ca", "kube-apiserver-kubelet-client")
        yield Leaf("etcd/apiserver-client", "etcd-ca", "kube-apiserver-etcd-client")
        yield Leaf("kube/front-proxy-client", "front-proxy-ca", "front-proxy-client")
        yield Leaf("kube/controller-manager", "kubernetes-ca", "system:kube-controller-manager")
        yield Leaf("kube/scheduler", "kubernetes-ca", "system:kube-scheduler")
    if node.runs_kubelet and cluster.spec.keys.kubelets == "issued":
        identity = ("kubernetes-ca", f"system:node:{node.name}", ("system:nodes",))
        yield Leaf("kube/kubelet-client", *identity)
        yield Leaf("kube/kubelet-server", *identity, usages=_SERVER, names=own)
    if node.runs_kubelet and cluster.spec.kube_proxy.enable:
        yield KUBE_PROXY


def shared_files(cluster: Cluster, node: Node) -> Iterator[tuple[str, str]]:
    """The node's copies of cluster-wide files: the path on the node, and the name in the store."""
    if node.runs_kubelet:
        yield "kube/ca.pem", "kubernetes-ca.pem"
    if cluster.spec.is_k3s:
        yield from _k3s_files(node)
        return
    if node.runs_etcd or node.is_control_plane:
        yield "etcd/ca.pem", "etcd-ca.pem"
    if node.is_control_plane and cluster.spec.keys.kubelets == "bootstrap":
        yield "kube/signer.pem", "kubernetes-ca-signer.pem"  # ca.pem may hold several
        yield "kube/signer-key.pem", "kubernetes-ca-key.pem"
    if node.is_control_plane:
        for name in ("front-proxy-ca.pem", SERVICE_ACCOUNT_KEY, SERVICE_ACCOUNT_PUBLIC_KEY, ENCRYPTION):
            yield f"kube/{name}", name


def _k3s_files(node: Node) -> Iterator[tuple[str, str]]:
    yield "k3s/agent-token", "agent-token"
    if node.is_control_plane:
        yield "k3s/server-token", "server-token"
        yield "k3s/service.key", SERVICE_ACCOUNT_KEY
        for place, ca in _K3S_PLACES.items():
            yield f"k3s/{place}.crt", f"{ca}.pem"
            yield f"k3s/{place}.key", f"{ca}-key.pem"


def _own_names(node: Node) -> Iterator[str | IP]:
    yield node.name
    if node.settings.domain:
        yield f"{node.name}.{node.settings.domain}"
    yield from (each.ip for each in node.interfaces)


def _api_names(cluster: Cluster) -> Iterator[str | IP]:
    yield from ("kubernetes", "kubernetes.default", "kubernetes.default.svc")
    yield f"kubernetes.default.svc.{cluster.network.domain}"
    yield from (*cluster.network.api_addresses, *cluster.api_names)
