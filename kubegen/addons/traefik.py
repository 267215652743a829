from collections.abc import Sequence

from kubegen.cluster.distribution import Distribution
from kubegen.cluster.model import Network, Node
from kubegen.cluster.presets import HelmRelease, InK3s, Preset, has_address_pool, opening
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.sections.workloads import Chart
from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.section import key, merge
from kubegen.inventory.types.values import Bool
from kubegen.support import tables
from kubegen.support.tables import Listener

# Traefik's own chart has dropped the Gateway API's CRDs. This one has 1.5.1, which Traefik 3.7 wants.
_CRDS, _CRDS_VERSION = "traefik-crds", "1.18.0"
_ENTRY_POINTS = {"web": "http", "websecure": "https"}
_GATEWAY: Json = {
    "providers": {"kubernetesGateway": {"enabled": True}},
    # Like an Ingress, a route may come from any namespace.
    "gateway": {"listeners": {"web": {"namespacePolicy": {"from": "All"}}}},
}


class Traefik(Preset):
    """An ingress controller on ports 80 and 443 of the nodes."""

    release = HelmRelease("traefik", "https://traefik.github.io/charts", "41.3.0", "traefik")
    images = ("docker.io/library/traefik:v3.7.11",)
    in_k3s = InK3s(runs_unasked=False, takes_values=True)
    listeners = tuple(map(tables.listener, _ENTRY_POINTS.values()))

    gateway: Bool = key(False, "Also serve the Gateway API, and install its CRDs.")

    def provides(self) -> set[str]:
        serves_routes = self.gateway or self.value("providers.kubernetesGateway.enabled")
        return {"ingress", "gateway"} if serves_routes else {"ingress"}

    def charts(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> dict[str, Chart]:
        own = super().charts(spec, network, nodes)
        if not self.gateway:
            return own
        later = {name: chart.model_copy(update={"needs": (_CRDS,)}) for name, chart in own.items()}
        crds = self.chart(_CRDS_VERSION, {"gatewayAPI": True, "traefik": False})
        return {_CRDS: crds.model_copy(update={"crds_only": True}), **later}

    def k3s_values(self) -> Json:
        return merge(_GATEWAY if self.gateway else {}, self.values)

    def agent_options(self, spec: Spec) -> Json:
        is_packaged = Distribution.of(spec).brings(self)
        return {"traefikNamespace": "kube-system" if is_packaged else self.release.namespace}

    def is_privileged(self) -> bool:
        return True

    def openings(self) -> Sequence[Listener]:
        usual, listeners = dict(zip(_ENTRY_POINTS, self.listeners, strict=True)), list[Listener]()
        given = self.value("ports")
        for name in usual | (given if isinstance(given, dict) else {}):
            port = self.value(f"ports.{name}.hostPort")
            protocol = "udp" if self.value(f"ports.{name}.protocol") == "UDP" else "tcp"
            listeners += opening(f"traefik-{name}", protocol, port, "anywhere")
            listeners += [usual[name]] if port is None and name in usual else []
            if self.value(f"ports.{name}.http3.enabled"):
                listeners += opening(f"traefik-{name}-quic", "udp", port or tables.port("https"), "anywhere")
        return listeners

    def own_values(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> Json:
        # Where a Service can have an address of its own, that one outlasts any node.
        service = {"type": "LoadBalancer" if has_address_pool(spec) else "ClusterIP"}
        if network.families[1:]:
            service["ipFamilyPolicy"] = "PreferDualStack"
        return {
            "deployment": {"kind": "DaemonSet"},
            "ports": {name: {"hostPort": tables.port(entry)} for name, entry in _ENTRY_POINTS.items()},
            "service": {"spec": service},
            # A second pod on the same node could not have the ports.
            "updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        } | (_GATEWAY if self.gateway else {})
