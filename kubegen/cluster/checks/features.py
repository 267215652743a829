"""Refuse keys that contradict each other, or that the rest of the inventory keeps from working."""

from ipaddress import ip_network
from itertools import chain

from kubegen.cluster import channels, presets, program_settings
from kubegen.cluster.distribution import Distribution
from kubegen.inventory.loading import Inventory
from kubegen.support.tables import CONSTANTS, PORTS
from kubegen_node.versions import Version

_OTHER_OIDC_FLAGS = ("oidc-required-claim", "oidc-signing-algs")
TAILNET = (ip_network("100.64.0.0/10"), ip_network("fd7a:115c:a1e0::/48"))
# From this version on, the API server can list the LoadBalancer Services alone.
_OLDEST_FOR_BALANCER = Version(1, 31)
_ADVISED_QUOTA = 8 * 2**30
_UPLOAD = ("etcd", "snapshots", "upload")


def check(inventory: Inventory, version: Version) -> None:
    spec = inventory.spec
    if not inventory.source.lost("distribution"):
        _cluster(inventory, version)
        _mtu(inventory)
        _oidc(inventory)
        _tailnet(inventory)
    channels.check(inventory, version)
    if not (inventory.source.lost("distribution") or inventory.source.lost("network", "cni")):
        _network(inventory)
        if spec.addons.load_balancer:
            _load_balancer(inventory, version)
    if "*" in spec.registries and spec.registries["*"].credentials_file:
        at, remedy = ("registries", "*", "credentialsFile"), "Put it under the mirror's own host."
        inventory.source.error(at, "every registry would be sent this password", remedy)
    if spec.etcd.quota:
        _quota(inventory, spec.etcd.quota)
    if spec.etcd.snapshots.upload:
        _recipients(inventory, spec.etcd.snapshots.upload.recipients)
    if spec.metrics:
        _metrics(inventory)


def _cluster(inventory: Inventory, version: Version) -> None:
    spec, source = inventory.spec, inventory.source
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
    if spec.network.mtu < (least := 1280 + overhead) and any(address.version == 6 for address in addresses):
        source.error(at, f"IPv6 needs at least {least}", "Raise it.")


def _oidc(inventory: Inventory) -> None:
    api = inventory.spec.api_server
    for flag in api.extra_args if api.oidc else ():
        if flag == "authentication-config" or (flag.startswith("oidc-") and flag not in _OTHER_OIDC_FLAGS):
            at = ("apiServer", "extraArgs", flag)
            inventory.source.error(at, "this cannot be combined with `apiServer.oidc`", "Keep one of them.")


def _tailnet(inventory: Inventory) -> None:
    spec, nodes = inventory.spec, inventory.kubelets
    if spec.tailscale and spec.cni == "routed" and len(nodes) > 1 and not inventory.source.lost("network"):
        for node in nodes:
            if any(interface.ip in tailnet for interface in node.addresses for tailnet in TAILNET):
                message = "a tailnet is not one link, and would drop the `routed` network's packets"
                remedy = "Use the nodes' own addresses, or `network.cni: cilium`."
                inventory.error(node, "address", message, remedy)


def _network(inventory: Inventory) -> None:
    spec, source = inventory.spec, inventory.source
    for key, given in (("policy", spec.network.policy is not None), ("tunnel", spec.network.tunnel)):
        if given and spec.cni == "none":
            source.error(("network", key), "a pod network of your own has its own setting", "Remove it.")
    if spec.network.reachable_from and not spec.kube_proxy.enable:
        remedy = "Remove it, and close the pods with the policies of whatever replaces kube-proxy."
        message = "without kube-proxy, kubegen cannot close the pods"
        source.error(("network", "reachableFrom"), message, remedy)
    if spec.network.policy is False and spec.cni == "cilium":
        remedy = "Remove it, or set `policyEnforcementMode` in `addons.cilium.values`."
        source.error(("network", "policy"), "Cilium enforces NetworkPolicy", remedy)


def _load_balancer(inventory: Inventory, version: Version) -> None:
    spec, source, at = inventory.spec, inventory.source, ("addons", "loadBalancer")
    if spec.kube_proxy.settings.get("mode") == "ipvs":
        remedy = "Choose another mode of kube-proxy, or use `addons.metallb`."
        source.error(at, "with IPVS, every node would take the other nodes' addresses for its own", remedy)
    if version < _OLDEST_FOR_BALANCER:
        source.error(at, f"this needs Kubernetes {_OLDEST_FOR_BALANCER}", "Upgrade first.")


def _quota(inventory: Inventory, quota: int) -> None:
    etcd, source = program_settings.of_cluster(inventory)["etcd"], inventory.source
    if "quota-backend-bytes" in etcd.flags:
        etcd.error("--quota-backend-bytes", "`etcd.quota` sets this too", "Keep one of them.")
    if quota > _ADVISED_QUOTA:
        remedy = "A member needs as much memory, and its snapshots and defragmentations take longer."
        source.warn(("etcd", "quota"), "the etcd project advises at most 8GiB", remedy)


def _recipients(inventory: Inventory, written: tuple[str, ...]) -> None:
    source, keys, at = inventory.source, inventory.spec.keys, (*_UPLOAD, "recipients")
    if not (written or keys.recipients or source.lost(*at) or source.lost("keys")):
        source.error(_UPLOAD, "nobody could decrypt the uploads", "Add `recipients`, with your public key.")
    elif not (keys.recipients or keys.store or source.lost("keys")):
        message = "no upload can be restored without the key store, which is only on this machine"
        remedy = (
            "Set `keys.recipients` to keep it in the repository, or `keys.store` to a place that you back up."
        )
        source.warn(_UPLOAD, message, remedy)
    for node in inventory.nodes:
        if node.settings.ssh.host_key in inventory.attachments.upload_recipients:
            message = f"with its host key among the recipients, {node.name} could read every upload"
            source.error(at if written else _UPLOAD, message, "Give `recipients` the operators' keys alone.")


def _metrics(inventory: Inventory) -> None:
    programs = program_settings.of_cluster(inventory)
    for entry in (entry for entry in PORTS.values() if "scrapedAt" in entry):
        program = programs[entry["program"]]
        name, value = program.given(*chain(*entry["movedBy"].values()))
        if value is not None:
            program.error(name, "`metrics` decides where it listens", "Keep one of them.")
