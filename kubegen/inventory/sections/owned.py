"""Lists the flags and settings that carry keys or identity, each with what to do instead of setting it."""

from kubegen.support import tables

_API_PORT = tables.port("api")
_KEYS = "Remove it: the key store provides every certificate, key and kubeconfig."
_ADDRESS = "Remove it: it follows from the nodes' names and addresses."
_RANGES = "Set the ranges under `network`."
_ROTATION = "Use `keys.kubelets: bootstrap`, which also has the kubelet's requests approved."

_SERVER = dict.fromkeys(
    ("tls-cert-file", "tls-private-key-file", "client-ca-file", "requestheader-client-ca-file"), _KEYS
)
_CLIENT = dict.fromkeys(("kubeconfig", "*-kubeconfig", "master"), _KEYS)
_CONFIG = {"config": "Use `settings`."}

API_SERVER_FLAGS = {
    **_SERVER,
    **dict.fromkeys(
        (
            "encryption-provider-config",
            "etcd-*file",
            "kubelet-certificate-authority",
            "kubelet-client-*",
            "proxy-client-*-file",
            "requestheader-allowed-names",
            "service-account-*key-file",
            "service-account-signing-endpoint",
        ),
        _KEYS,
    ),
    **dict.fromkeys(("advertise-address", "etcd-servers"), _ADDRESS),
    "secure-port": (
        f"Remove it: nodes expect {_API_PORT}. Your own balancer's port goes in `apiServer.endpoint`."
    ),
    "service-cluster-ip-range": _RANGES,
}
CONTROLLER_MANAGER_FLAGS = {
    **_SERVER,
    **_CLIENT,
    **dict.fromkeys(("cluster-signing-*-file", "root-ca-file", "service-account-private-key-file"), _KEYS),
    **dict.fromkeys(("allocate-node-cidrs", "cluster-cidr", "service-cluster-ip-range"), _RANGES),
}
SCHEDULER_FLAGS = {**_SERVER, **_CLIENT, **_CONFIG}
ETCD_FLAGS = {
    **dict.fromkeys(("*cert-file", "*key-file", "*trusted-ca-file", "*client-cert-auth", "*auto-tls"), _KEYS),
    **dict.fromkeys(
        ("name", "initial-cluster*", "*advertise-*-urls", "listen-peer-urls", "listen-client-urls"), _ADDRESS
    ),
    **dict.fromkeys(
        ("config-file", "data-dir", "wal-dir", "discovery*", "force-new-cluster"),
        "Remove it: kubegen decides where a member's data is, and when it bootstraps or joins a cluster.",
    ),
}
KUBELET_FLAGS = {
    **_SERVER,
    **_CLIENT,
    **_CONFIG,
    **dict.fromkeys(("hostname-override", "node-ip"), _ADDRESS),
    **dict.fromkeys(("rotate-certificates", "rotate-server-certificates"), _ROTATION),
    "node-labels": "Use `labels`.",
    "register-with-taints": "Use `taints`.",
    "cgroup-driver": "Use `kubelet.cgroupDriver`, which containerd follows too.",
    "cluster-dns": "Use `kubelet.clusterDNS`.",
}

KUBELET_SETTINGS = {
    **dict.fromkeys(("tlsCertFile", "tlsPrivateKeyFile", "authentication.x509"), _KEYS),
    **dict.fromkeys(("rotateCertificates", "serverTLSBootstrap"), _ROTATION),
    "registerWithTaints": "Use `taints`.",
    "clusterDNS": "Use `kubelet.clusterDNS`.",
    "clusterDomain": "Use `network.domain`.",
}
SCHEDULER_SETTINGS = {"clientConnection.kubeconfig": _KEYS}
KUBE_PROXY_SETTINGS = {**SCHEDULER_SETTINGS, "hostnameOverride": _ADDRESS, "clusterCIDR": _RANGES}
K3S_SETTINGS = {
    **dict.fromkeys(("token", "token-file", "agent-token", "agent-token-file", "data-dir"), _KEYS),
    **dict.fromkeys(
        ("server", "cluster-init", "cluster-reset", "node-name", "node-ip", "advertise-address"), _ADDRESS
    ),
    **dict.fromkeys(("cluster-cidr", "service-cidr", "cluster-dns", "cluster-domain"), _RANGES),
    **dict.fromkeys(
        ("datastore-endpoint", "etcd-s3-secret-key", "vpn-auth"),
        "It would put a secret into the Nix store. Use a file in /etc/rancher/k3s/config.yaml.d.",
    ),
    "disable": "Use `k3s.disable`.",
    "tls-san": "Use `apiServer.extraSANs`.",
    "node-label": "Use `labels`.",
    "node-taint": "Use `taints`.",
}
