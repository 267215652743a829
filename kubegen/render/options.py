"""The values of the `kubegen.*` options: those that all hosts share, and each host's own."""

from collections.abc import Sequence
from pathlib import Path

from kubegen.cluster import Cluster, Node, ports
from kubegen.cluster.values import Verbatim, pruned
from kubegen.inventory.sections.node import Kubelet
from kubegen.inventory.types.freeform import Arguments, Json
from kubegen.pki.store import encrypted
from kubegen.render import extras, inputs, nix
from kubegen.support import tables


def shared(cluster: Cluster, out: Path) -> Json:
    spec, api = cluster.spec, cluster.spec.api_server
    common = {
        "cluster": {
            "name": cluster.name,
            "kubernetesVersion": str(cluster.version),
            "kubernetesRelease": inputs.kubernetes_release(cluster),
            "apiServers": [node.address for node in cluster.control_planes],
            "etcdMembers": {node.name: node.address for node in cluster.etcd_members},
            "network": {
                "pods": cluster.network.pods,
                "services": cluster.network.services,
                "domain": cluster.network.domain,
                "dns": cluster.network.dns_address,
                "nodePorts": "{}-{}".format(*spec.network.node_ports),
                "upstreamDNS": spec.network.upstream_dns,
                "cni": spec.cni,
                "tunnel": spec.network.tunnel,
                "reachableFrom": spec.network.reachable_from,
            },
            "operators": spec.operators,
            "nodes": {node.name: _row(node) for node in cluster.nodes},
        },
        "hardening": spec.hardening,
        "featureGates": Verbatim(spec.feature_gates),
        "proxy": spec.proxy
        and {"http": spec.proxy.http, "https": spec.proxy.https, "except": spec.proxy.exceptions},
        "pod-network": {"mtu": spec.network.mtu},
        "metrics": {"enable": spec.metrics},
        "etcd": _etcd(cluster),
        "kube-apiserver": {
            "auditPolicy": Verbatim(cluster.inventory.attachments.audit_policy or {}),
            "admission": {
                "enable": api.admission.enable,
                "disable": api.admission.disable,
                "settings": Verbatim(api.admission.settings),
            },
            "extraArgs": _flags(api.extra_args),
        },
        "kube-controller-manager": {"extraArgs": _flags(spec.controller_manager.extra_args)},
        "kube-scheduler": {
            "settings": Verbatim(spec.scheduler.settings),
            "extraArgs": _flags(spec.scheduler.extra_args),
        },
        "vip": {"addresses": api.vip},
        **extras.shared(cluster, out),
    }
    values = pruned(_joined(common, cluster.distribution.shared_options(cluster)))
    # Hosts enable CoreDNS one by one. Saying so here when none does makes the lock's serial rise.
    return values if spec.addons.coredns else values | {"coredns": {"enable": False}}


def in_cluster(shared: Json) -> Json:
    """The part of the shared values that decides what the control planes put into the cluster."""
    keys: tuple[str, ...] = ("cluster", "manifests", "oidc", "kubelet-bootstrap", "coredns")
    keys += ("network-policy", "load-balancer", "local-storage", "metrics")
    return {key: shared[key] for key in keys if key in shared}


def host(cluster: Cluster, node: Node) -> Json:
    settings = node.settings
    values = pruned(
        {
            "node": {
                "name": node.name,
                "interface": settings.interface,
                "sysctls": {name: value for name, value in settings.sysctls.items() if value is not None},
                "kernelModules": settings.kernel_modules,
            },
            "keys": {
                "dir": node.key_dir,
                "sealed": cluster.spec.keys.recipients and nix.Path(encrypted.FILE),
            },
            "persistence": settings.persistence and {"enable": True, "root": settings.persistence},
            "firewall": _firewall(cluster, node),
        }
    )
    if node.runs_kubelet:
        values |= pruned(
            {
                "containerd": {"settings": Verbatim(settings.containerd.settings)},
                "storage": {kind: {"enable": True} for kind in settings.storage},
                "nvidia": {"enable": settings.gpu == "nvidia"},
            }
        )
    if node.runs_kubelet and settings.kubelet.model_fields_set:
        configuration = cluster.distribution.kubelet_options(Verbatim(settings.kubelet.configuration()))
        values |= pruned(_joined({"kubelet": _kubelet(settings.kubelet)}, configuration))
    for component, enabled in _components(cluster, node).items():
        if enabled:
            values.setdefault(component, {})["enable"] = True
    return values


def _etcd(cluster: Cluster) -> Json:
    etcd, upload = cluster.spec.etcd, cluster.spec.etcd.snapshots.upload
    return {
        "quota": etcd.quota,
        "defragment": etcd.defragment,
        "snapshots": {
            "schedule": etcd.snapshots.schedule,
            "keep": etcd.snapshots.keep,
            "upload": upload
            and {
                "to": upload.to,
                "configFile": cluster.inventory.attachments.on_node(upload.config_file),
                "recipients": cluster.inventory.attachments.upload_recipients,
                "keep": upload.keep,
            },
        },
        "extraArgs": _flags(etcd.extra_args),
    }


def _components(cluster: Cluster, node: Node) -> dict[str, bool]:
    spec = cluster.spec
    common = {
        "manifests": node.is_control_plane,
        "vip": node.is_control_plane and bool(spec.api_server.vip),
        "pod-network": node.runs_kubelet,
    }
    return common | cluster.distribution.components(spec, node)


def _joined(first: Json, second: Json) -> Json:
    """Option values from two sources. The user's own data are never looked into."""
    both = (key for key in second if type(first.get(key)) is type(second[key]) is dict)
    return first | second | {key: _joined(first[key], second[key]) for key in both}


def _firewall(cluster: Cluster, node: Node) -> Json:
    """The modules open their own ports. A preset may name entries of their table, or bring others."""
    listeners = ports.of_presets(cluster, node)
    others = [each for each in listeners if each.name not in tables.PORTS]
    return {
        "open": [each.name for each in listeners if each.name in tables.PORTS],
        "allow": [
            *(_allowed(each.ports, each.protocol, each.sources) for each in others),
            *(_allowed(each.port, each.protocol, each.sources) for each in node.settings.firewall.allow),
        ],
    }


def _allowed(span: tuple[int, int] | None, protocol: str, sources: Sequence[object] | None) -> Json:
    given = {"ports": span, "protocol": protocol, "from": sources}
    return {key: value for key, value in given.items() if value is not None}


def _row(node: Node) -> Json:
    return {
        "addresses": node.addresses,
        "podRanges": node.pod_ranges,
        "labels": Verbatim(node.labels),
        "taints": [pruned(taint._asdict() | {"value": taint.value or None}) for taint in node.taints],
    }


def _kubelet(kubelet: Kubelet) -> Json:
    return {
        "extraArgs": _flags(kubelet.extra_args),
        "extraMounts": [
            {"source": each.source, "target": each.target, "propagation": each.propagation}
            for each in kubelet.extra_mounts
        ],
        "package": kubelet.package and nix.Package(kubelet.package),
    }


def _flags(arguments: Arguments) -> Verbatim:
    return Verbatim({flag: each[0] if each and len(each) == 1 else each for flag, each in arguments.items()})
