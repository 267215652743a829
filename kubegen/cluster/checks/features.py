"""Refuses keys that contradict each other, or that the chosen distribution would ignore."""

from ipaddress import ip_network

from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import Version

K3S_VERSIONS = (Version(1, 33), Version(1, 36))
_OTHER_OIDC_FLAGS = ("oidc-required-claim", "oidc-signing-algs")
TAILNET = (ip_network("100.64.0.0/10"), ip_network("fd7a:115c:a1e0::/48"))


def check(inventory: Inventory, version: Version) -> None:
    spec, source = inventory.spec, inventory.source
    if source.lost("distribution"):
        return
    if spec.is_k3s:
        _k3s(inventory, version)
        for node in inventory.nodes:
            _k3s_node(inventory, node)
    elif source.has(("k3s",)):
        source.error(("k3s",), "these settings are for k3s", "Set `distribution: k3s`, or remove them.")
    if spec.cni == ("routed" if spec.is_k3s else "flannel"):
        remedy = f"Choose {'flannel' if spec.is_k3s else 'routed'}, cilium or none."
        source.error(("network", "cni"), f"{spec.distribution} does not have {spec.cni}", remedy)
    cilium = spec.addons.cilium.enable
    if cilium is not None and cilium != (spec.cni == "cilium") and not source.lost("network", "cni"):
        source.error(
            ("addons", "cilium"), f"`network.cni` is {spec.cni}", "That key turns Cilium on and off."
        )
    for name in spec.manifests:
        if name.startswith("kubegen-"):
            source.error(("manifests", name), "names with `kubegen-` are kubegen's own", "Choose another.")
    _oidc(inventory)
    _tailnet(inventory)


def _oidc(inventory: Inventory) -> None:
    api = inventory.spec.api_server
    for flag in api.extra_args if api.oidc else ():
        if flag == "authentication-config" or (flag.startswith("oidc-") and flag not in _OTHER_OIDC_FLAGS):
            at = ("apiServer", "extraArgs", flag)
            inventory.source.error(at, "this cannot be combined with `apiServer.oidc`", "Keep one of them.")


def _tailnet(inventory: Inventory) -> None:
    spec = inventory.spec
    nodes = [node for node in inventory.nodes if node.settings.role != "etcd"]
    if spec.tailscale and spec.cni == "routed" and len(nodes) > 1 and not inventory.source.lost("network"):
        for node in nodes:
            if any(each.ip in tailnet for each in node.addresses for tailnet in TAILNET):
                inventory.source.error(
                    node.origin(inventory.source, "address"),
                    "a tailnet is not one link, and would drop the `routed` network's packets",
                    "Use the nodes' own addresses, or `network.cni: cilium`.",
                )


def _k3s(inventory: Inventory, version: Version) -> None:
    spec, source, addons = inventory.spec, inventory.source, inventory.spec.addons
    oldest, newest = K3S_VERSIONS
    if version < oldest:
        source.error(("kubernetesVersion",), f"nixpkgs has no k3s {version}", f"Use {oldest} to {newest}.")
    refusals = {
        ("etcd", "version"): (spec.etcd.version, "Remove it: k3s has its etcd built in."),
        ("etcd", "snapshots"): (source.has(("etcd", "snapshots")), "Use `k3s.settings.etcd-snapshot-*`."),
        ("keys", "kubelets"): (spec.keys.kubelets != "issued", "Remove it: k3s issues the kubelets' keys."),
        ("scheduler", "settings"): (spec.scheduler.settings, "Use `scheduler.extraArgs`."),
        ("kubeProxy", "settings"): (
            spec.kube_proxy.settings.keys() - {"mode"},
            "Only `mode` applies. Use `k3s.settings.kube-proxy-arg` for the rest.",
        ),
        ("addons", "traefik", "version"): (addons.traefik.version, "Remove it: k3s brings its own Traefik."),
        ("addons", "metricsServer"): (
            addons.metrics_server.version or addons.metrics_server.values,
            "Write true or false: k3s brings its own, which is not a chart.",
        ),
    }
    for at, (given, remedy) in refusals.items():
        if given:
            source.error(at, "this does not work with k3s", remedy)
    for component, asked in (("traefik", addons.traefik), ("metrics-server", addons.metrics_server)):
        if asked.enable and component in spec.k3s.disable:
            source.error(("k3s", "disable"), f"`addons` asks for {component}", "Keep one of them.")


def _k3s_node(inventory: Inventory, node: ListedNode) -> None:
    settings, source = node.settings, inventory.source
    own_etcd = "Remove it: every k3s server runs etcd, and nothing else does."
    own_kubelet = "Remove it: k3s has its kubelet built in, and chooses for it."
    refusals = {
        ("role",): (settings.role == "etcd", own_etcd),
        ("etcd",): (settings.role == "control-plane" and settings.etcd is False, own_etcd),
        ("kubelet", "package"): (settings.kubelet.package, own_kubelet),
        ("kubelet", "cgroupDriver"): (settings.kubelet.cgroup_driver, own_kubelet),
        ("kubelet", "settings", "cgroupDriver"): (settings.kubelet.settings.get("cgroupDriver"), own_kubelet),
        ("containerd",): (settings.containerd.settings, "Use services.k3s.containerdConfigTemplate in Nix."),
    }
    for path, (given, remedy) in refusals.items():
        if given:
            source.error(node.origin(source, *path), "this does not work with k3s", remedy)
