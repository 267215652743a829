"""Refuses the keys that k3s would ignore."""

from kubegen.cluster import presets
from kubegen.cluster.distribution import Distribution
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.support import tables
from kubegen_node.versions import Version

VERSIONS = (Version(1, 33), Version(1, 36))
_OF_ONE_MACHINE = ("bind-address", "node-external-ip", "node-internal-dns", "node-external-dns")
BALANCER_PORT = 6444
_PORTS = dict.fromkeys(("https-listen-port", "supervisor-port", "advertise-port"), tables.port("api"))
_PORTS |= dict.fromkeys(("apiserver-port", "lb-server-port"), BALANCER_PORT)
_UNSUPPORTED = "this does not work with k3s"
_BREAKS = {
    "with-node-id": "the Nodes would not have the names that kubegen knows them by",
    "rootless": "k3s would look for its CAs and data in a home folder",
    "cluster-reset-restore-path": "k3s takes this only for one restore, and would not start",
}
_OWNED = {
    "kube-apiserver": ("secure-port", "advertise-address"),
    "kubelet": ("hostname-override", "node-ip"),
    "etcd": ("name", "listen-peer-urls", "initial-cluster"),
}


def check(inventory: Inventory, version: Version) -> None:
    _cluster(inventory, version)
    _settings(inventory)
    _presets(inventory)
    _own_parts(inventory)
    for node in inventory.nodes:
        _node(inventory, node)


def _cluster(inventory: Inventory, version: Version) -> None:
    spec, source = inventory.spec, inventory.source
    oldest, newest = VERSIONS
    if version < oldest:
        source.error(("kubernetesVersion",), f"nixpkgs has no k3s {version}", f"Use {oldest} to {newest}.")
    refusals = {
        ("etcd", "version"): (spec.etcd.version, "Remove it: k3s has its etcd built in."),
        ("etcd", "snapshots"): (source.has(("etcd", "snapshots")), "Use `k3s.settings.etcd-snapshot-*`."),
        ("etcd", "defragment"): (spec.etcd.defragment, "Remove it: k3s defragments whenever it starts."),
        ("keys", "kubelets"): (spec.keys.kubelets != "issued", "Remove it: k3s issues the kubelets' keys."),
        ("scheduler", "settings"): (spec.scheduler.settings, "Use `scheduler.extraArgs`."),
        ("kubeProxy", "settings"): (
            spec.kube_proxy.settings.keys() - {"mode"},
            "Only `mode` applies. Use `k3s.settings.kube-proxy-arg` for the rest.",
        ),
    }
    for at, (given, remedy) in refusals.items():
        if given:
            source.error(at, _UNSUPPORTED, remedy)


def _settings(inventory: Inventory) -> None:
    spec, source = inventory.spec, inventory.source
    for key, value in spec.k3s.settings.items():
        at = ("k3s", "settings", key)
        if key in _OF_ONE_MACHINE and value not in (None, "0.0.0.0", "::") and len(inventory.nodes) > 1:
            remedy = f"Set kubegen.k3s.settings.{key} for each node, in a file under its `modules`."
            source.error(at, "this belongs to one machine, and every node would get it", remedy)
        elif value is not None and (usual := _PORTS.get(key)) and str(value) != str(usual):
            source.error(at, f"the nodes and their firewalls expect port {usual}", "Remove it.")
        elif key in ("disable-apiserver", "disable-etcd", "disable-agent") and value:
            source.error(at, "kubegen needs this component on every server", "Remove it.")
        elif value and (effect := _BREAKS.get(key)):
            source.error(at, effect, "Remove it.")
        elif key == "disable-apiserver-lb" and value and spec.cni == "cilium":
            source.error(at, "Cilium reaches the API through that balancer", "Remove it.")
        elif key == "private-registry" and spec.registries:
            source.error(at, "this cannot be combined with `registries`", "Keep one of them.")
    for program, flags in _OWNED.items():
        for name, (_, place) in Distribution.of(spec).more_flags(spec, program).items():
            if name in flags:
                source.error(place, f"kubegen and k3s set --{name} themselves", "Remove it.")


def _presets(inventory: Inventory) -> None:
    spec, source = inventory.spec, inventory.source
    for key, preset in presets.every(spec).items():
        if preset.in_k3s is None:
            continue
        name = preset.release.name
        if not preset.in_k3s.takes_values and (preset.version or preset.values):
            remedy = "Write true or false: k3s brings its own, which is not a chart."
            source.error(("addons", key), _UNSUPPORTED, remedy)
        elif preset.version:
            source.error(("addons", key, "version"), _UNSUPPORTED, f"Remove it: k3s brings its own {name}.")
        if preset.repository or preset.ca or preset.credentials_file:
            source.error(("addons", key), _UNSUPPORTED, f"k3s brings its own {name}, from no repository.")
        if preset.values_file:
            remedy = f"k3s installs its own {name}. Put the secrets in a Secret, under `manifests`."
            source.error(("addons", key, "valuesFile"), _UNSUPPORTED, remedy)
        if preset.enable and name in spec.k3s.disable:
            source.error(("k3s", "disable"), f"`addons` asks for {name}", "Keep one of them.")


def _own_parts(inventory: Inventory) -> None:
    """Refuse k3s settings that turn off a part of k3s which another key asks for."""
    spec, settings = inventory.spec, inventory.spec.k3s.settings
    storage, is_flannel = spec.addons.local_storage, spec.cni == "flannel"
    contradictions = {
        ("addons", "loadBalancer"): spec.addons.load_balancer and "servicelb" in spec.k3s.disable,
        ("addons", "localStorage"): storage.enable
        and ("local-storage" in spec.k3s.disable or "default-local-storage-path" in settings),
        ("network", "policy"): is_flannel and spec.network.policy and settings.get("disable-network-policy"),
        ("network", "tunnel"): spec.network.tunnel
        and not str(settings.get("flannel-backend") or spec.network.tunnel).startswith(spec.network.tunnel),
    }
    for at in filter(contradictions.get, contradictions):
        inventory.source.error(at, "this is k3s' own part, and `k3s` says otherwise", "Keep one of them.")
    if not storage.default:
        remedy = "Remove it: k3s makes its class the default."
        inventory.source.error(("addons", "localStorage", "default"), _UNSUPPORTED, remedy)


def _node(inventory: Inventory, node: ListedNode) -> None:
    settings, source = node.settings, inventory.source
    own_etcd = "Remove it: every k3s server runs etcd, and nothing else does."
    own_kubelet = "Remove it: k3s has its kubelet built in, and chooses for it."
    refusals = {
        ("role",): (settings.role == "etcd", own_etcd),
        ("etcd",): (settings.etcd is (settings.role == "worker"), own_etcd),
        ("kubelet", "package"): (settings.kubelet.package, own_kubelet),
        ("kubelet", "cgroupDriver"): (settings.kubelet.cgroup_driver, own_kubelet),
        ("kubelet", "settings", "cgroupDriver"): (settings.kubelet.settings.get("cgroupDriver"), own_kubelet),
        ("containerd",): (settings.containerd.settings, "Use services.k3s.containerdConfigTemplate in Nix."),
    }
    for path, (given, remedy) in refusals.items():
        if given:
            source.error(node.origin(source, *path), _UNSUPPORTED, remedy)
