"""Run k3s, one program that holds etcd, the control plane and the kubelet."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence

from kubegen.cluster import Cluster, Lock, Node, presets
from kubegen.cluster.distribution import Command, Distribution, PlacedFlags
from kubegen.cluster.presets import Preset
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import Json, Verbatim, pruned
from kubegen.inventory.types.values import as_list
from kubegen.support import tables
from kubegen.support.tables import CONSTANTS
from kubegen_node.versions import Version

_PACKAGED_PARTS = {"servicelb": "load-balancer", "local-storage": "storage"}
VERSIONS = (Version(1, 33), Version(1, 36))
_OF_ONE_MACHINE = ("bind-address", "node-external-ip", "node-internal-dns", "node-external-dns")
BALANCER_PORT = 6444
_PORTS = dict.fromkeys(("https-listen-port", "supervisor-port", "advertise-port"), tables.port("api"))
_PORTS |= dict.fromkeys(("apiserver-port", "lb-server-port"), BALANCER_PORT)
_UNSUPPORTED = "this does not work with k3s"
_ONLY_MODE = "Only `mode` applies. Use `k3s.settings.kube-proxy-arg` for the rest."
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


class K3s(Distribution):
    catalogue = "k3s/catalogue"
    pod_networks = ("flannel", "cilium", "none")
    assigns_pod_ranges = True
    etcd_unit = "k3s"
    embeds_etcd = True
    snapshots = (CONSTANTS["k3s"]["snapshotDir"], "*")
    control_plane_value = "true"  # k3s selects on it, to rotate its Secrets key.
    extends_cas = False  # Once it has started, it uses the copies in its datastore.
    if_ca_expires = "k3s keeps the CAs in its datastore. Extend them there, with `k3s certificate rotate-ca`."
    if_ca_is_early = "k3s cannot start with it. Wait, or render with --new-cluster."
    to_defragment = "k3s defragments whenever it starts: restart it on one server at a time."

    def check(self, inventory: Inventory, version: Version) -> None:
        _check_cluster(inventory, version)
        _check_settings(inventory)
        _check_presets(inventory)
        _check_own_parts(inventory)
        for node in inventory.nodes:
            _check_node(inventory, node)

    def components(self, spec: Spec, node: Node) -> dict[str, bool]:
        return {"k3s": True}

    def shared_options(self, cluster: Cluster) -> Json:
        objects = {
            f"kubegen-{preset.release.name}": [_helm_chart_config(preset.release.name, preset.k3s_values())]
            for preset in cluster.presets
            if self.brings(preset) and preset.k3s_values()
        }
        own = {"disable": _disabled(cluster.spec), "settings": _settings(cluster)}
        return {"k3s": own, "manifests": {"objects": objects}}

    def kubelet_options(self, settings: Json) -> Json:
        return {"k3s": {"kubeletSettings": settings}}

    def local_api(self, control_planes: Sequence[Node]) -> tuple[str, int]:
        is_ipv6 = any(node.address.version == 6 for node in control_planes)
        return "::1" if is_ipv6 else "127.0.0.1", BALANCER_PORT

    def restarts_etcd(self, changed: Collection[str]) -> bool:
        return bool(changed)

    def parts(self, spec: Spec) -> set[str]:
        settings = spec.k3s.settings
        parts = {f"k3s-{key}" for key, value in settings.items() if value is True}
        backend = settings.get("flannel-backend") or _flannel_backend(spec)
        return parts | {f"k3s-flannel-{backend}"} if backend else parts

    def more_flags(self, spec: Spec, program: str) -> PlacedFlags:
        settings, flags = spec.k3s.settings, PlacedFlags()
        if program == "kube-apiserver" and (span := settings.get(flag := "service-node-port-range")):
            flags[flag] = (str(span),), ("k3s", "settings", flag)
        given = settings.get(key := f"{program}-arg") or []
        for index, item in enumerate(as_list(given)):
            name, equals, value = str(item).lstrip("-").partition("=")
            name = name.rstrip("+-")  # With these, k3s adds to its own value.
            earlier, _ = flags.get(name, ((), ()))
            flags[name] = (*earlier, value if equals else "true"), ("k3s", "settings", key, index)
        return flags

    def etcd_version(self, kubernetes: Version, asked: Version) -> Version | None:
        return Version(3, 6) if Version(1, 34) <= kubernetes <= VERSIONS[1] else None

    def privileged_namespaces(self) -> set[str]:
        return {"kube-system"}  # Its load balancer and the helpers of its local storage run there.

    def runs_dns(self, spec: Spec) -> bool:
        return "coredns" not in _disabled(spec)

    def provides(self, spec: Spec) -> set[str]:
        off = _disabled(spec)
        parts = {part for name, part in _PACKAGED_PARTS.items() if name not in off}
        enforces = spec.network.policy is not False and not spec.k3s.settings.get("disable-network-policy")
        return parts | {"policy"} if enforces else parts

    def unlisted_images(self) -> Iterator[Problem]:
        remedy = "Add `config.services.k3s.package.airgap-images` to `services.k3s.images` on each node."
        yield Problem("k3s' own images are not listed", remedy, warning=True)

    def brings(self, preset: Preset) -> bool:
        return preset.in_k3s is not None

    def founder(self, nodes: Sequence[Node], lock: Lock | None) -> str | None:
        """Choose it only once. It stays the founder after it has left, so that no other starts a cluster."""
        return (lock and lock.founder) or next((node.name for node in nodes if node.is_control_plane), None)

    def password_secret(self, node: str) -> str:
        return f"{node}.node-password.k3s"

    def own_keys_entry(self, shared: Mapping[str, bytes]) -> bytes:
        password = shared["server-token"].strip().rpartition(b":")[2]
        return f"/bootstrap/{hashlib.sha256(password).hexdigest()[:12]}".encode()

    def refusal(self, cluster: Cluster, command: Command) -> KubegenError:
        if command == "keys import":
            remedy = "Use `distribution: kubernetes`."
            return KubegenError("k3s cannot take over another cluster's keys", remedy)
        if command == "keys rotate":
            remedy = "Use `k3s certificate rotate-ca` and `k3s secrets-encrypt rotate-keys` on a server."
            return KubegenError("k3s keeps its keys in its own datastore", remedy)
        return KubegenError("this command is not for k3s, which runs its own etcd", self.to_defragment)


def _disabled(spec: Spec) -> list[str]:
    off = {*spec.k3s.disable, *([] if spec.addons.coredns else ["coredns"])}
    if spec.addons.local_storage.enable is False:
        off.add("local-storage")
    if spec.addons.load_balancer is False or presets.has_address_pool(spec):
        off.add("servicelb")
    for preset in presets.every(spec).values():
        if preset.in_k3s and not (preset.in_k3s.runs_unasked if preset.enable is None else preset.enable):
            off.add(preset.release.name)
    return sorted(off)


def _flannel_backend(spec: Spec) -> str | None:
    return "wireguard-native" if (spec.cni, spec.network.tunnel) == ("flannel", "wireguard") else None


def _helm_chart_config(name: str, values: Json) -> Verbatim:
    return Verbatim(
        apiVersion="helm.cattle.io/v1",
        kind="HelmChartConfig",
        metadata={"name": name, "namespace": "kube-system"},
        spec={"valuesContent": json.dumps(values, sort_keys=True, ensure_ascii=False)},
    )


def _settings(cluster: Cluster) -> Verbatim:
    spec, network = cluster.spec, cluster.network
    sizes = zip(network.families, network.node_masks, strict=True)
    masks = [f"node-cidr-mask-size-ipv{family}={mask}" for family, mask in sizes]
    mode = spec.kube_proxy.settings.get("mode")
    proxy = [f"proxy-mode={mode}"] if mode else []
    arguments = {"kube-controller-manager-arg": masks, "kube-proxy-arg": proxy}
    ours = {
        "tls-san": sorted(map(str, cluster.api_names)),
        "disable-kube-proxy": not spec.kube_proxy.enable,
        "disable-network-policy": spec.network.policy is False,
        "flannel-backend": _flannel_backend(spec),
    }
    settings = Verbatim(pruned(ours) | spec.k3s.settings)
    for key, values in pruned(arguments).items():
        settings[key] = values + as_list(settings.get(key) or [])
    return settings


def _check_cluster(inventory: Inventory, version: Version) -> None:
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
        ("kubeProxy", "settings"): (spec.kube_proxy.settings.keys() - {"mode"}, _ONLY_MODE),
    }
    for at, (given, remedy) in refusals.items():
        if given:
            source.error(at, _UNSUPPORTED, remedy)


def _check_settings(inventory: Inventory) -> None:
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


def _check_presets(inventory: Inventory) -> None:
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


def _check_own_parts(inventory: Inventory) -> None:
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


def _check_node(inventory: Inventory, node: ListedNode) -> None:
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
