"""Refuses keys that contradict each other, or that the chosen distribution would ignore."""

from ipaddress import ip_network

from kubegen.cluster import presets
from kubegen.cluster.distribution import Distribution
from kubegen.inventory.loading import Inventory
from kubegen.support.tables import CONSTANTS
from kubegen_node.versions import Version

_OTHER_OIDC_FLAGS = ("oidc-required-claim", "oidc-signing-algs")
TAILNET = (ip_network("100.64.0.0/10"), ip_network("fd7a:115c:a1e0::/48"))


def check(inventory: Inventory, version: Version) -> None:
    spec, source = inventory.spec, inventory.source
    if source.lost("distribution"):
        return
    Distribution.of(spec).check(inventory, version)
    if spec.cni not in (networks := Distribution.of(spec).pod_networks):
        remedy = f"Choose {', '.join(networks[:-1])} or {networks[-1]}."
        source.error(("network", "cni"), f"{spec.distribution} does not have {spec.cni}", remedy)
    for preset in presets.every(spec).values():
        preset.check(inventory)
    for name in spec.manifests:
        if name.startswith("kubegen-"):
            source.error(("manifests", name), "names with `kubegen-` are kubegen's own", "Choose another.")
    if spec.nixpkgs and spec.flake:
        source.error(("nixpkgs",), "your own flake chooses its nixpkgs", "Remove this key, or `flake`.")
    if spec.proxy and not (spec.proxy.http or spec.proxy.https or source.lost("proxy")):
        source.error(("proxy",), "there is no proxy to use", "Add `http:` with its URL.")
    _mtu(inventory)
    _oidc(inventory)
    _tailnet(inventory)


def _mtu(inventory: Inventory) -> None:
    spec, source, at = inventory.spec, inventory.source, ("network", "mtu")
    if spec.network.mtu is None:
        return
    if spec.cni not in ("routed", "cilium"):
        remedy = "Remove it. Flannel takes the uplink's, and a pod network of your own has its own setting."
        source.error(at, f"this does not reach the pod network {spec.cni}", remedy)
    addresses = spec.network.pods or (inventory.nodes[0].addresses if inventory.nodes else ())
    overheads = CONSTANTS["tunnelOverhead"]
    overhead = {"vxlan": overheads["6"], "wireguard": overheads["wireguard"], None: 0}[spec.network.tunnel]
    least = 1280 + overhead
    if spec.network.mtu < least and any(address.version == 6 for address in addresses):
        source.error(at, f"IPv6 needs at least {least}", "Raise it.")


def _oidc(inventory: Inventory) -> None:
    api = inventory.spec.api_server
    for flag in api.extra_args if api.oidc else ():
        if flag == "authentication-config" or (flag.startswith("oidc-") and flag not in _OTHER_OIDC_FLAGS):
            at = ("apiServer", "extraArgs", flag)
            inventory.source.error(at, "this cannot be combined with `apiServer.oidc`", "Keep one of them.")


def _tailnet(inventory: Inventory) -> None:
    spec = inventory.spec
    nodes = [node for node in inventory.nodes if node.settings.runs_kubelet]
    if spec.tailscale and spec.cni == "routed" and len(nodes) > 1 and not inventory.source.lost("network"):
        for node in nodes:
            if any(interface.ip in tailnet for interface in node.addresses for tailnet in TAILNET):
                message = "a tailnet is not one link, and would drop the `routed` network's packets"
                remedy = "Use the nodes' own addresses, or `network.cni: cilium`."
                inventory.source.error(node.origin(inventory.source, "address"), message, remedy)
