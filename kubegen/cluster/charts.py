"""The Helm releases: the user's own, and the presets."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from kubegen.cluster.model import API_PORT, Network, Node
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import Source, suggest
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.sections.workloads import Chart, Preset
from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.section import merge

_BALANCER_PORT = 7445
_K3S_BALANCER_PORT = 6444

# Each preset's repository, tested version and namespace.
PRESETS = {
    "cilium": ("https://helm.cilium.io/", "1.20.0", "kube-system"),
    "traefik": ("https://traefik.github.io/charts", "41.3.0", "traefik"),
    "headlamp": ("https://kubernetes-sigs.github.io/headlamp/", "0.43.0", "headlamp"),
    "metrics-server": ("https://kubernetes-sigs.github.io/metrics-server/", "3.13.1", "kube-system"),
}


def releases(inventory: Inventory, network: Network, nodes: Sequence[Node]) -> dict[str, Chart]:
    """In the order of their installation, the pod network first."""
    spec, source = inventory.spec, inventory.source
    charts = {name: _chart(name, preset, values) for name, preset, values in _presets(spec, network, nodes)}
    for name, chart in sorted(spec.charts.items()):
        _check(source, name, chart)
        if charts.setdefault(name, chart) is not chart:
            source.error(
                ("charts", name), "a preset installs this release", "Give its values under `addons`."
            )
    for name, chart in spec.charts.items():
        for needed in chart.needs:
            if needed not in charts and not source.lost("charts", needed):
                source.error(
                    ("charts", name, "needs"), f"there is no chart {needed}", suggest(needed, charts)
                )
    try:
        order = TopologicalSorter(
            {name: sorted(chart.needs) for name, chart in charts.items()}
        ).static_order()
        return {name: charts[name] for name in order if name in charts}
    except CycleError as error:
        circle = error.args[1]
        source.error(("charts", circle[0], "needs"), f"{' needs '.join(circle[::-1])}", "Break the circle.")
        return charts


def _check(source: Source, name: str, chart: Chart) -> None:
    here, reference = ("charts", name), (chart.chart or "").startswith("oci://")
    if source.lost(*here):
        return
    if len(name) > 53:
        source.error(here, "the name is too long for Helm", "Use at most 53 characters.")
    if chart.path:
        if chart.repository or chart.chart or chart.version:
            source.error(here, "a local chart has no `repository`, `chart` or `version`", "Remove them.")
    elif bool(chart.repository) == reference:
        source.error(here, "the chart needs one source", "Give `repository`, an oci:// `chart`, or `path`.")
    elif not chart.version:
        source.error(here, "the chart is not pinned", "Add `version`.")


def _chart(name: str, preset: Preset, values: Json) -> Chart:
    repository, version, namespace = PRESETS[name]
    fields = {"repository": repository, "version": preset.version or version, "namespace": namespace}
    return Chart.model_construct(None, **fields, values=merge(values, preset.values))


def _presets(spec: Spec, network: Network, nodes: Sequence[Node]) -> Iterator[tuple[str, Preset, Json]]:
    addons = spec.addons
    if spec.cni == "cilium":
        yield "cilium", addons.cilium, _cilium(spec, network, nodes)
    # k3s brings these two along.
    if addons.traefik.enable and not spec.is_k3s:
        yield "traefik", addons.traefik, _traefik(network)
    if addons.metrics_server.enable and not spec.is_k3s:
        # Unlike with kubeadm, it can verify the kubelets: their certificates come from the cluster's CA.
        yield "metrics-server", addons.metrics_server, {}
    if addons.dashboard.enable:
        yield "headlamp", addons.dashboard, _headlamp(addons.dashboard.host)


def _cilium(spec: Spec, network: Network, nodes: Sequence[Node]) -> Json:
    control_planes = [node for node in nodes if node.is_control_plane]
    host, port = "127.0.0.1", _K3S_BALANCER_PORT if spec.is_k3s else _BALANCER_PORT
    if len(control_planes) == 1 and not spec.is_k3s:
        host, port = str(control_planes[0].address), API_PORT
    values: Json = {
        "ipam": {"mode": "kubernetes"},
        "ipv4": {"enabled": 4 in network.families},
        "ipv6": {"enabled": 6 in network.families},
        "underlayProtocol": f"ipv{network.families[0]}",
        "k8sServiceHost": host,
        "k8sServicePort": port,
        "kubeProxyReplacement": not spec.kube_proxy.enable,
        "operator": {"replicas": min(2, sum(node.runs_kubelet for node in nodes))},
        # Both would run programs in the host's mount namespace to do what NixOS has done already.
        "cgroup": {"autoMount": {"enabled": False}, "hostRoot": "/sys/fs/cgroup"},
        "sysctlfix": {"enabled": False},
    }
    # Beside kube-proxy, Cilium leaves host ports to the portmap plug-in.
    return values | {"cni": {"chainingMode": "portmap"}} if spec.kube_proxy.enable else values


def _traefik(network: Network) -> Json:
    service = {"type": "ClusterIP"} | ({"ipFamilyPolicy": "PreferDualStack"} if network.families[1:] else {})
    return {
        "deployment": {"kind": "DaemonSet"},
        "ports": {"web": {"hostPort": 80}, "websecure": {"hostPort": 443}},
        "service": {"spec": service},
        # A second pod on the same node could not have the ports.
        "updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
    }


def _headlamp(host: str | None) -> Json:
    # People bring their own tokens, so the pod's account needs none of the chart's default cluster-admin.
    values: Json = {"clusterRoleBinding": {"create": False}}
    if host:
        rule = {"host": host, "paths": [{"path": "/", "type": "Prefix"}]}
        values["ingress"] = {"enabled": True, "hosts": [rule], "tls": [{"hosts": [host]}]}
    return values
