"""Build the values of the `kubegen.*` options: those that all hosts share, and each host's own."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from kubegen.cluster import Cluster, Node, machines, ports
from kubegen.inventory.attachments import Attachments
from kubegen.inventory.sections.node import Kubelet
from kubegen.inventory.sections.services import Registry
from kubegen.inventory.sections.workloads import Chart
from kubegen.inventory.types.freeform import Arguments, Json, Verbatim, pruned
from kubegen.pki.store import encrypted
from kubegen.render import inputs, nix
from kubegen.support import tables

# No worker's system depends on these options. modules/flake/outputs.nix names the same ones.
_STATE = {
    "cluster": ("nodes", "serial"),
    "manifests": ("objects", "charts", "hostFiles"),
    "load-balancer": ("hostPorts",),
}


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
        "peers": {"known": {node.name: _place(node) for node in cluster.control_planes}},
        "hardening": spec.hardening,
        "featureGates": Verbatim(spec.feature_gates),
        "proxy": _proxy(cluster),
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
        **_workloads(cluster, out),
    }
    values = pruned(_joined(common, cluster.distribution.shared_options(cluster)))
    # Hosts enable CoreDNS one by one. Saying so here when none does makes the lock's serial rise.
    return values if spec.addons.coredns else values | {"coredns": {"enable": False}}


def in_cluster(shared: Json) -> Json:
    """Return the part of the shared values that decides what the control planes put into the cluster."""
    keys: tuple[str, ...] = ("cluster", "manifests", "oidc", "kubelet-bootstrap", "coredns")
    keys += ("network-policy", "load-balancer", "local-storage", "metrics")
    return {key: shared[key] for key in keys if key in shared}


def split(shared: Json) -> tuple[Json, Json]:
    """Return the shared values that every system depends on, and those that only control planes need."""
    common, state = dict(shared), {}
    for section in _STATE.keys() & shared.keys():
        common[section] = dict(shared[section])
        state[section] = {key: common[section].pop(key) for key in _STATE[section] if key in shared[section]}
    return {key: value for key, value in common.items() if value}, {k: v for k, v in state.items() if v}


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
        "peers": node.follows and {"follow": True, "known": {node.name: _row(node)}},
    }
    if node.runs_kubelet:
        values["containerd"] = {"settings": Verbatim(settings.containerd.settings)}
        values["storage"] = {kind: {"enable": True} for kind in settings.storage}
        values["nvidia"] = {"enable": settings.gpu == "nvidia"}
    if node.runs_kubelet and settings.kubelet.model_fields_set:
        configuration = cluster.distribution.kubelet_options(Verbatim(settings.kubelet.configuration()))
        values |= _joined({"kubelet": _kubelet(settings.kubelet)}, configuration)
    values = pruned(values)
    components = {
        "manifests": node.is_control_plane,
        "vip": node.is_control_plane and cluster.spec.api_server.vip,
        "pod-network": node.runs_kubelet,
        **cluster.distribution.components(cluster.spec, node),
    }
    for component in filter(components.get, components):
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


def _place(node: Node) -> Json:
    return {"addresses": node.addresses, "podRanges": node.pod_ranges}


def _row(node: Node) -> Json:
    return _place(node) | {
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


def _proxy(cluster: Cluster) -> Json | None:
    """A worker's system does not know the other workers, so those that serve images are named here."""
    if not (proxy := cluster.spec.proxy):
        return None
    registries = cluster.spec.registries
    mirrors = (mirror for registry in registries.values() for mirror in registry.mirrors)
    hosts = {urlsplit(url).hostname for url in (*mirrors, *(f"//{host}" for host in registries))}
    serving = [str(address) for node in cluster.nodes for address in node.addresses if str(address) in hosts]
    return (given := proxy.given()) | {"except": [*given.get("except", ()), *serving]}


def _workloads(cluster: Cluster, out: Path) -> Json:
    spec, attached, tailscale = cluster.spec, cluster.inventory.attachments, cluster.spec.tailscale
    objects = {name: [Verbatim(item) for item in items] for name, items in attached.manifests.items()}
    objects["kubegen-namespaces"] = _privileged(cluster, objects)
    for preset in cluster.presets:
        if own := preset.objects(cluster.nodes):
            objects[f"kubegen-{preset.release.name}"] = list(map(Verbatim, own))
    storage = spec.addons.local_storage
    chosen = {name: getattr(storage, name) for name in storage.model_fields_set & {"path", "default"}}
    return {
        "manifests": {
            "objects": objects,
            **{key: value for preset in cluster.presets for key, value in preset.agent_options(spec).items()},
            "hostFiles": dict(attached.host_manifests),
            "charts": {name: _chart(cluster, name, chart, out) for name, chart in cluster.charts.items()},
        },
        "local-storage": storage.enable and Verbatim(enable=True, **chosen),
        "oidc": _oidc(cluster),
        "kubelet-bootstrap": spec.keys.kubelets == "bootstrap"
        and {"enable": True, "days": spec.keys.leaf_days},
        "registries": Verbatim({host: _registry(attached, entry) for host, entry in spec.registries.items()}),
        "tailscale": tailscale
        and tailscale.given() | {"authKeyFile": attached.on_node(tailscale.auth_key_file)},
    }


def _registry(attached: Attachments, registry: Registry) -> Json:
    return pruned({"mirrors": registry.mirrors, **_login(attached, registry)})


def _login(attached: Attachments, place: Registry | Chart) -> Json:
    ca = attached.certificates.get(place.ca or "")
    return {"ca": ca, "credentialsFile": attached.on_node(place.credentials_file)}


def _privileged(cluster: Cluster, objects: Mapping[str, list[Verbatim]]) -> list[Verbatim]:
    """Return the Namespaces that need the label. One that is among the user's `objects` gets it there."""
    distribution, label = cluster.distribution, {"pod-security.kubernetes.io/enforce": "privileged"}
    own = (preset for preset in cluster.presets if preset.is_privileged() and not distribution.brings(preset))
    names = {preset.release.namespace for preset in own} | distribution.privileged_namespaces()
    namespaces = (item for items in objects.values() for item in items if item["kind"] == "Namespace")
    theirs = [item for item in namespaces if item["metadata"]["name"] in names]
    for item in theirs:
        item["metadata"] = item["metadata"] | {"labels": label | (item["metadata"].get("labels") or {})}
    return [
        Verbatim(apiVersion="v1", kind="Namespace", metadata={"name": name, "labels": label})
        for name in sorted(names - {item["metadata"]["name"] for item in theirs})
    ]


def _chart(cluster: Cluster, name: str, chart: Chart, out: Path) -> Json:
    attached = cluster.inventory.attachments
    reference, repository = chart.source(name)
    source: Json = {"chart": reference, "repository": repository, "version": chart.version}
    if chart.path:
        relative = os.path.relpath(cluster.inventory.path(chart.path).resolve(), out.resolve() / "hosts")
        source = {"path": nix.Path(relative), "digest": attached.chart_digests[name]}
    return source | {
        "namespace": chart.namespace,
        "values": Verbatim(chart.values),
        "valuesFile": attached.on_node(chart.values_file),
        **_login(attached, chart),
        "needs": chart.needs,
        "once": chart.once or None,
        "crdsOnly": chart.crds_only or None,
        "timeout": max(round(chart.timeout), 1) if "timeout" in chart.model_fields_set else None,
    }


def _oidc(cluster: Cluster) -> Json | None:
    if (oidc := cluster.spec.api_server.oidc) is None:
        return None
    ca = cluster.inventory.attachments.certificates.get(oidc.ca or "")
    return oidc.given() | {"ca": ca, "scopes": None}  # Only kubelogin needs the scopes.


def machine(cluster: Cluster, node: Node) -> Json:
    provider, locked, ssh = cluster.provider, node.machine, node.settings.ssh
    wanted, uplink = machines.install_disk(cluster, node), locked.uplink
    gateways = machines.gateways(cluster, node)
    values = {
        "platform": "vm" if provider.is_virtual else "metal",
        "dataVolume": provider.has_data_volume,
        "serialConsole": provider.has_serial_console,
        "guestAgent": provider.has_guest_agent,
        # Once there is a system, the lock says where it is: the boot loader must go on being written there.
        "disk": locked.install_disk or (wanted if isinstance(wanted, str) else None),
        "diskId": locked.disk_id,
        "ownDisks": bool(machines.described(node).disko),
        "ownNetwork": bool(machines.described(node).network),
        "dataDisk": locked.data_disk,
        "uplink": {
            "macAddress": provider.uplink_mac_address(cluster, node),
            "mtu": uplink and uplink.mtu,
            "addresses": provider.interfaces(node),
            "gateways": gateways,
            "nameservers": machines.nameservers(cluster, node)
            or (uplink and uplink.nameservers)
            or [gateway for gateway in gateways if not gateway.is_link_local],
        },
        "ssh": {
            "user": ssh.user,
            "ports": machines.ssh_ports(node),
            "authorizedKeys": machines.authorized_keys(cluster, node),
            "hostKeyDir": machines.host_key_dir(node),
        },
    }
    return pruned({"machine": values})
