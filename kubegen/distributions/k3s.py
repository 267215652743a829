"""Runs k3s, one program that holds etcd, the control plane and the kubelet."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence

from kubegen.cluster import Cluster, Lock, Node, presets
from kubegen.cluster.distribution import Command, Distribution, PlacedFlags
from kubegen.cluster.presets import Preset
from kubegen.cluster.values import Verbatim, pruned
from kubegen.distributions import k3s_checks
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.values import as_list
from kubegen.support.tables import CONSTANTS
from kubegen_node.versions import Version

_PACKAGED_PARTS = {"servicelb": "load-balancer", "local-storage": "storage"}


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
        k3s_checks.check(inventory, version)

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
        return "::1" if is_ipv6 else "127.0.0.1", k3s_checks.BALANCER_PORT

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
        return Version(3, 6) if Version(1, 34) <= kubernetes <= k3s_checks.VERSIONS[1] else None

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
    arguments = {
        "kube-controller-manager-arg": masks,
        "kube-proxy-arg": [f"proxy-mode={mode}"] if mode else [],
    }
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
