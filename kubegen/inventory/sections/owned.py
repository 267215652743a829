"""List the flags and settings that carry keys or identity, each with what to do instead of setting it."""

from kubegen.support import tables

_API_PORT = tables.port("api")
_KEYS = "Remove it: the key store provides every certificate, key and kubeconfig."
_ADDRESS = "Remove it: it follows from the nodes' names and addresses."
_RANGES = "Set the ranges under `network`."
_ROTATION = "Use `keys.kubelets: bootstrap`, which also has the kubelet's requests approved."
_DATA = "Remove it: kubegen decides where a member's data is, and when it bootstraps or joins a cluster."
_SECRET = "It would put a secret into the Nix store. Use a file in /etc/rancher/k3s/config.yaml.d."
_PORT = f"Remove it: nodes expect {_API_PORT}. Your own balancer's port goes in `apiServer.endpoint`."


def _each(names: str, remedy: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), remedy)


_SERVER = _each("tls-cert-file tls-private-key-file client-ca-file requestheader-client-ca-file", _KEYS)
_CLIENT = _each("kubeconfig *-kubeconfig master", _KEYS)
_CONFIG = {"config": "Use `settings`."}

API_SERVER_FLAGS = {
    **_SERVER,
    **_each("encryption-provider-config etcd-*file kubelet-certificate-authority kubelet-client-*", _KEYS),
    **_each("proxy-client-*-file requestheader-allowed-names", _KEYS),
    **_each("service-account-*key-file service-account-signing-endpoint", _KEYS),
    **_each("advertise-address etcd-servers", _ADDRESS),
    "secure-port": _PORT,
    "service-cluster-ip-range": _RANGES,
}
CONTROLLER_MANAGER_FLAGS = {
    **_SERVER,
    **_CLIENT,
    **_each("cluster-signing-*-file root-ca-file service-account-private-key-file", _KEYS),
    **_each("allocate-node-cidrs cluster-cidr service-cluster-ip-range", _RANGES),
}
SCHEDULER_FLAGS = {**_SERVER, **_CLIENT, **_CONFIG}
ETCD_FLAGS = {
    **_each("*cert-file *key-file *trusted-ca-file *client-cert-auth *auto-tls", _KEYS),
    **_each("name initial-cluster* *advertise-*-urls listen-peer-urls listen-client-urls", _ADDRESS),
    **_each("config-file data-dir wal-dir discovery* force-new-cluster", _DATA),
}
KUBELET_FLAGS = {
    **_SERVER,
    **_CLIENT,
    **_CONFIG,
    **_each("hostname-override node-ip", _ADDRESS),
    **_each("rotate-certificates rotate-server-certificates", _ROTATION),
    "node-labels": "Use `labels`.",
    "register-with-taints": "Use `taints`.",
    "cgroup-driver": "Use `kubelet.cgroupDriver`, which containerd follows too.",
    "cluster-dns": "Use `kubelet.clusterDNS`.",
}

KUBELET_SETTINGS = {
    **_each("tlsCertFile tlsPrivateKeyFile authentication.x509", _KEYS),
    **_each("rotateCertificates serverTLSBootstrap", _ROTATION),
    "registerWithTaints": "Use `taints`.",
    "clusterDNS": "Use `kubelet.clusterDNS`.",
    "clusterDomain": "Use `network.domain`.",
}
SCHEDULER_SETTINGS = {"clientConnection.kubeconfig": _KEYS}
KUBE_PROXY_SETTINGS = {**SCHEDULER_SETTINGS, "hostnameOverride": _ADDRESS, "clusterCIDR": _RANGES}
K3S_SETTINGS = {
    **_each("token token-file agent-token agent-token-file data-dir", _KEYS),
    **_each("server cluster-init cluster-reset node-name node-ip advertise-address", _ADDRESS),
    **_each("cluster-cidr service-cidr cluster-dns cluster-domain", _RANGES),
    **_each("datastore-endpoint etcd-s3-secret-key vpn-auth", _SECRET),
    "disable": "Use `k3s.disable`.",
    "tls-san": "Use `apiServer.extraSANs`.",
    "node-label": "Use `labels`.",
    "node-taint": "Use `taints`.",
}
