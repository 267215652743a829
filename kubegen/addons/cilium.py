from collections.abc import Sequence

from kubegen.cluster.distribution import Distribution
from kubegen.cluster.model import Network, Node
from kubegen.cluster.presets import HelmRelease, Preset, opening
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import Json
from kubegen.support.tables import Listener

# Each listens in the host's network once it is `enabled`. It has a port's key, a usual port and clients.
_SERVERS = {
    "prometheus": ("port", 9962, "pods"),
    "operator.prometheus": ("port", 9963, "pods"),
    "envoy.prometheus": ("port", 9964, "pods"),
    "hubble.metrics": ("port", 9965, "pods"),
    "ingressController.hostNetwork": ("sharedListenerPort", 8080, "anywhere"),
}


class Cilium(Preset):
    """Settings for `network.cni: cilium`."""

    release = HelmRelease("cilium", "https://helm.cilium.io/", "1.20.0", "kube-system")

    def is_on(self, spec: Spec) -> bool:
        return spec.cni == "cilium"

    def check(self, inventory: Inventory) -> None:
        spec, source = inventory.spec, inventory.source
        if self.enable not in (None, self.is_on(spec)) and not source.lost("network", "cni"):
            message = f"`network.cni` is {spec.cni}"
            source.error(("addons", "cilium"), message, "That key turns Cilium on and off.")
        other = self.value("routingMode") == "native" or self.value("tunnelProtocol", "vxlan") != "vxlan"
        if spec.network.tunnel == "wireguard":
            other = not self.value("encryption.enabled", True) or self.value("encryption.type") == "ipsec"
        if spec.network.tunnel and self.is_on(spec) and other:
            message = "`addons.cilium.values` choose another way"
            source.error(("network", "tunnel"), message, "Keep one of them.")

    def provides(self) -> set[str]:
        switches = {
            "load-balancer": self.value("l2announcements.enabled") or self.value("bgpControlPlane.enabled"),
            "ingress": self.value("ingressController.enabled"),
            "gateway": self.value("gatewayAPI.enabled"),
        }
        return {"policy", *filter(switches.get, switches)}

    def is_privileged(self) -> bool:
        return True

    def openings(self) -> Sequence[Listener]:
        """Return the ports beyond those that the modules open for Cilium's defaults."""
        value, listeners = self.value, list[Listener]()
        if value("encryption.enabled") and value("encryption.type") == "wireguard":
            listeners += opening("cilium-wireguard", "udp", 51871, "nodes")
        elif value("encryption.enabled"):
            listeners.append(Listener("cilium-ipsec", "50", None, ("nodes",)))
        geneve = 6081 if value("tunnelProtocol") == "geneve" else None
        listeners += opening("cilium-tunnel", "udp", value("tunnelPort") or geneve, "nodes")
        listeners += opening("cilium-moved-health", "tcp", value("clusterHealthPort"), "nodes", "pods")
        listeners += opening("cilium-moved-hubble", "tcp", value("hubble.listenAddress"), "pods")
        for section, (port_key, port, source) in _SERVERS.items():
            if value(f"{section}.enabled"):
                listeners += opening(f"cilium-{section}", "tcp", value(f"{section}.{port_key}", port), source)
        return listeners

    def own_values(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> Json:
        host, port = Distribution.of(spec).local_api([node for node in nodes if node.is_control_plane])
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
        if spec.network.mtu:
            values["MTU"] = spec.network.mtu
        if spec.network.tunnel == "wireguard":
            values["encryption"] = {"enabled": True, "type": "wireguard"}
        # Beside kube-proxy, Cilium leaves host ports to the portmap plug-in.
        return values | {"cni": {"chainingMode": "portmap"}} if spec.kube_proxy.enable else values
