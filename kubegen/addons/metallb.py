from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from kubegen.cluster.model import Network, Node
from kubegen.cluster.presets import HelmRelease, Preset, opening
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.addresses import IP, Interface, address, cluster_range
from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.section import key
from kubegen.inventory.types.values import Bool, Invalid, Many, scalar
from kubegen.support.tables import Listener


class Span(NamedTuple):
    first: IP
    last: IP

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    def overlaps(self, first: IP, last: IP) -> bool:
        same_family = first.version == self.first.version
        return same_family and int(first) <= int(self.last) and int(self.first) <= int(last)


def _span(value: str) -> Span:
    if "/" in value:
        whole = cluster_range(value)
        return Span(whole[0], whole[-1])
    first, dash, last = value.partition("-")
    span = Span(address(first.strip()), address(last.strip() if dash else first))
    if span.first.version != span.last.version or int(span.first) > int(span.last):
        message = f"{value} is not a range"
        raise Invalid(message, "Write it like 192.0.2.200-192.0.2.220, the lower one first.")
    return span


class Metallb(Preset):
    """Addresses of their own for LoadBalancer Services."""

    release = HelmRelease("metallb", "https://metallb.github.io/metallb", "0.16.2", "metallb-system")
    images = ("quay.io/metallb/controller:v0.16.2", "quay.io/metallb/speaker:v0.16.2")

    addresses: Many[Annotated[Span, scalar(_span)]] = key(
        (), "Unused addresses or ranges, which become the pool `default`."
    )
    announce: Bool = key(True, "Whether nodes answer for them by ARP and NDP. `false` if you set up BGP.")

    def provides(self) -> set[str]:
        return {"metallb"} if self.value("loadBalancerClass") else {"metallb", "load-balancer"}

    def is_privileged(self) -> bool:
        return True

    def openings(self) -> Sequence[Listener]:
        members = self.value("speaker.memberlist.mlBindPort", 7946)
        return [
            *opening("metallb-tcp", "tcp", members, "nodes"),
            *opening("metallb-udp", "udp", members, "nodes"),
            *opening("metallb-metrics", "tcp", self.value("prometheus.metricsPort", 9120), "pods"),
        ]

    def own_values(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> Json:
        return {"frrk8s": {"enabled": False}}  # Only some BGP needs this routing daemon on each node.

    def objects(self, nodes: Sequence[Node]) -> list[Json]:
        if not self.addresses:
            return []
        announcement: Json = {"ipAddressPools": ["default"]}
        kubelets = [node for node in nodes if node.runs_kubelet]
        # MetalLB would also elect a node on another link, where nobody asks for these addresses.
        near = [node.name for node in kubelets if self._shares_link(node.interfaces)]
        if 0 < len(near) < len(kubelets):
            by_name = {"key": "kubernetes.io/hostname", "operator": "In", "values": near}
            announcement["nodeSelectors"] = [{"matchExpressions": [by_name]}]
        specs = {"IPAddressPool": {"addresses": list(map(str, self.addresses))}}
        specs |= {"L2Advertisement": announcement} if self.announce else {}
        metadata = {"name": "default", "namespace": self.release.namespace}
        return [
            {"apiVersion": "metallb.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}
            for kind, spec in specs.items()
        ]

    def _shares_link(self, interfaces: Sequence[Interface]) -> bool:
        """Return whether all addresses are on this node's link. Without a prefix length, assume so."""
        known = [interface.network for interface in interfaces if interface.network.num_addresses > 1]
        ends = (end for span in self.addresses for end in span)
        return all(end in link for end in ends for link in known if link.version == end.version)

    def check(self, inventory: Inventory) -> None:
        spec, source, at = inventory.spec, inventory.source, ("addons", "metallb")
        if not self.enable or source.lost(*at):
            return
        objects = (item for items in inventory.attachments.manifests.values() for item in items)
        if not self.addresses and all(item["kind"] != "IPAddressPool" for item in objects):
            source.warn(at, "it has no addresses to give", "Add `addresses: [192.0.2.200-192.0.2.220]`.")
        if spec.addons.load_balancer and "load-balancer" in self.provides():
            remedy = "Keep one of them, or give MetalLB a class with `values.loadBalancerClass`."
            source.error(at, "`addons.loadBalancer` would serve the same Services", remedy)
        proxy = spec.kube_proxy.settings
        if self.announce and proxy.get("mode") == "ipvs" and not (proxy.get("ipvs") or {}).get("strictARP"):
            remedy = "Set `kubeProxy.settings.ipvs.strictARP`, or choose another mode."
            source.error(at, "with IPVS, every node would answer for its addresses", remedy)
        if self.announce and not any(self._shares_link(node.addresses) for node in inventory.kubelets):
            remedy = "Choose addresses on one link of the nodes. For BGP, set `announce: false`."
            source.warn((*at, "addresses"), "no node is on the link of all these addresses", remedy)

    def check_addresses(self, inventory: Inventory, network: Network) -> None:
        for index, span in enumerate(self.addresses if self.enable else ()):
            at = ("addons", "metallb", "addresses", index)
            if span.first.version not in network.families:
                inventory.source.error(at, f"the cluster has no IPv{span.first.version}", "Remove these.")
            earlier = ((f"the addresses {other}", *other) for other in self.addresses[:index])
            for what, first, last in (*_in_use(inventory, network), *earlier):
                if span.overlaps(first, last):
                    message = f"{span} overlaps {what}"
                    inventory.source.error(at, message, "Choose addresses that nothing uses.")
                    break


def _in_use(inventory: Inventory, network: Network) -> Iterator[tuple[str, IP, IP]]:
    for whole in (*network.pods, *network.services):
        yield f"the cluster's range {whole}", whole[0], whole[-1]
    yield from (("the VIP", vip, vip) for vip in inventory.spec.api_server.vip)
    for node in inventory.nodes:
        for interface in node.addresses:
            yield f"the address of {node.name}", interface.ip, interface.ip
        for gateway in node.settings.gateway:
            yield f"the gateway of {node.name}", gateway, gateway
