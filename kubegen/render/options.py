"""Builds the values of the `kubegen.*` options: those that all hosts share, and each host's own."""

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
        "proxy": spec.proxy and spec.proxy.given(),
        "pod-network": {"mtu": spec.network.mtu},
        "metrics": {"enable": spec.metrics},
        "etcd": _etcd(cluster),
        "kube-apiserver": {
            "auditPolicy": Verbatim(cluster.inventory.attachments.audit_policy or {}),
            "admission": api.admission.given() | {"settings": Verbatim(api.admission.settings)},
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
    """Return the part of the shared values that decides what the control planes put into the cluster."""
    keys: tuple[str, ...] = ("cluster", "manifests", "oidc", "kubelet-bootstrap", "coredns")
    keys += ("network-policy", "load-balancer", "local-storage", "metrics")
    return {key: shared[key] for key in keys if key in shared}


def host(cluster: Cluster, node: Node) -> Json:
    settings = node.settings
    values: Json = {
        "node": {
            "name": node.name,
            "interface": settings.interface,
            "sysctls": {name: value for name, value in settings.sysctls.items() if value is not None},
            "kernelModules": settings.kernel_modules,
        },
        "keys": {"dir": node.key_dir, "sealed": cluster.spec.keys.recipients and nix.Path(encrypted.FILE)},
        "persistence": settings.persistence and {"enable": True, "root": settings.persistence},
        "firewall": _firewall(cluster, node),
    }
    if node.runs_kubelet:
        values["containerd"] = {"settings": Verbatim(settings.containerd.settings)}
        values["storage"] = {kind: {"enable": True} for kind in settings.storage}
        values["nvidia"] = {"enable": settings.gpu == "nvidia"}
    if node.runs_kubelet and settings.kubelet.model_fields_set:
        configuration = cluster.distribution.kubelet_options(Verbatim(settings.kubelet.configuration()))
        values |= _joined({"kubelet": _kubelet(settings.kubelet)}, configuration)
    values = pruned(values)
    for component, enabled in _components(cluster, node).items():
        if enabled:
            values.setdefault(component, {})["enable"] = True
    return values


def _etcd(cluster: Cluster) -> Json:
    etcd, attached = cluster.spec.etcd, cluster.inventory.attachments
    snapshots = etcd.snapshots.given()
    if upload := etcd.snapshots.upload:
        files = {"configFile": attached.on_node(upload.config_file), "recipients": attached.upload_recipients}
        snapshots["upload"] = upload.given() | files
    flags = _flags(etcd.extra_args)
    return {"quota": etcd.quota, "defragment": etcd.defragment, "snapshots": snapshots, "extraArgs": flags}


def _components(cluster: Cluster, node: Node) -> dict[str, bool]:
    spec = cluster.spec
    common = {
        "manifests": node.is_control_plane,
        "vip": node.is_control_plane and bool(spec.api_server.vip),
        "pod-network": node.runs_kubelet,
    }
    return common | cluster.distribution.components(spec, node)


def _joined(first: Json, second: Json) -> Json:
    """Merge option values from two sources, without looking into the user's own data."""
    both = (key for key in second if type(first.get(key)) is type(second[key]) is dict)
    return first | second | {key: _joined(first[key], second[key]) for key in both}


def _firewall(cluster: Cluster, node: Node) -> Json:
    """Return the ports that the modules do not open themselves. A preset may name entries of their table."""
    listeners = ports.of_presets(cluster, node)
    named = [listener.name for listener in listeners if listener.name in tables.PORTS]
    others = (listener for listener in listeners if listener.name not in tables.PORTS)
    allow = [_allowed(listener.ports, listener.protocol, listener.sources) for listener in others]
    allow += [_allowed(own.port, own.protocol, own.sources) for own in node.settings.firewall.allow]
    return {"open": named, "allow": allow}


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
        "extraMounts": [mount.given() for mount in kubelet.extra_mounts],
        "package": kubelet.package and nix.Package(kubelet.package),
    }


def _flags(arguments: Arguments) -> Verbatim:
    single = {flag: values[0] for flag, values in arguments.items() if values and len(values) == 1}
    return Verbatim(arguments | single)
