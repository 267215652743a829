"""Find objects and charts that need a part which the cluster does not have. They would fail in silence."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubegen.cluster import presets
from kubegen.cluster.distribution import Distribution
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.types.freeform import Json
from kubegen.support.tables import CONSTANTS


class Part(NamedTuple):
    lack: str
    remedy: str
    charts: str
    """This pattern matches the names of other people's charts and workloads that do the job."""
    classes: tuple[str, ...] = ()
    """An object that names one of these classes asks a preset for this part."""


PARTS = {
    "policy": Part(
        "nothing enforces {}",
        "Take `network.policy: false` out, or the setting of k3s that turns it off.",
        "calico|kube-router|kube-network-policies|antrea",
    ),
    "load-balancer": Part(
        "nothing gives {} an address",
        "Turn on `addons.loadBalancer` or `addons.metallb`.",
        "metallb|kube-vip|purelb|loxilb|openelb|cloud-(controller|provider)|ccm",
    ),
    "storage": Part(
        "nothing makes a volume for {}",
        "Turn on `addons.localStorage`, or name a StorageClass of your own.",
        "longhorn|csi|ceph|openebs|provisioner|piraeus|linstor|topolvm",
    ),
    "ingress": Part(
        "nothing serves {}", "Turn on `addons.traefik`.", "ingress|traefik|haproxy|contour|kong|istio"
    ),
    "gateway": Part(
        "{} needs the Gateway API",
        "Set `addons.traefik.gateway: true`.",
        "gateway|envoy|traefik|istio|contour",
    ),
    "metallb": Part("{} needs MetalLB", "Turn on `addons.metallb`.", "metallb"),
}
# By convention, a chart makes such an object when this map of its values has `enabled: true`.
_SWITCHES = {
    "networkPolicy": "policy",
    "persistence": "storage",
    "ingress": "ingress",
    "httpRoute": "gateway",
}


def check(inventory: Inventory) -> None:
    spec, source = inventory.spec, inventory.source
    if any(map(source.lost, ("addons", "network", "distribution"))):
        return
    wanted = {name: preset.needs() for name, preset in presets.enabled(spec).items()}
    if not (spec.manifests or spec.charts or any(wanted.values())):
        return
    lacking = missing(inventory)
    asked: list[tuple[KeyPath, str]] = []
    for name, needs in wanted.items():
        asked += [(("addons", name, key), need) for key, need in needs.items()]
    for name, chart in spec.charts.items():
        asked += _of_values(chart.values, ("charts", name, "values"), set())
    for at, need in asked:
        if part := lacking.get(need):
            source.warn(at, part.lack.format("what this asks for"), part.remedy)
    for name, items in inventory.attachments.manifests.items():
        for message, remedy in unmet(items, lacking):
            source.warn(("manifests", name), message, remedy)


def missing(inventory: Inventory) -> dict[str, Part]:
    """Return the parts that neither a key gives nor, by its looks, a chart or manifest of the user's."""
    spec = inventory.spec
    objects = [item for items in inventory.attachments.manifests.values() for item in items]
    names = [f"{name} {chart.chart or chart.path}" for name, chart in spec.charts.items()]
    names += [item["metadata"]["name"] for item in objects if item["kind"] in ("DaemonSet", "Deployment")]
    names += inventory.attachments.host_manifests
    have = Distribution.of(spec).provides(spec) | presets.provided(spec)
    have.update(filter(None, map(_gives, objects)))
    have |= {"policy"} if spec.runs_kube_router else set()
    have |= {"policy", "load-balancer"} if spec.cni == "none" else set()
    have |= {need for need, part in PARTS.items() if any(re.search(part.charts, name) for name in names)}
    classes = tuple(presets.every(spec))
    return {need: part._replace(classes=classes) for need, part in PARTS.items() if need not in have}


def unmet(objects: list[Json], lacking: Mapping[str, Part]) -> Iterator[tuple[str, str]]:
    """Yield a message and a remedy for the first object that needs each of these parts."""
    for need, part in lacking.items():
        if item := next((item for item in objects if _needs(item, part.classes) == need), None):
            yield part.lack.format(f"the {item['kind']} {item['metadata']['name']}"), part.remedy


def _needs(item: Json, classes: tuple[str, ...]) -> str | None:
    match item["apiVersion"].rpartition("/")[0], item["kind"], item.get("spec"):
        case "networking.k8s.io", "NetworkPolicy", _:
            return "policy"
        case "networking.k8s.io", "Ingress", dict(spec) if spec.get("ingressClassName") in (None, *classes):
            return "ingress"
        case "", "Service", {"type": "LoadBalancer", **rest} if not rest.get("loadBalancerClass"):
            return "load-balancer"
        case "", "PersistentVolumeClaim", _ if _wants_default_class(item):
            return "storage"
        case "apps", "StatefulSet", {"volumeClaimTemplates": list(claims)}:
            return "storage" if any(map(_wants_default_class, claims)) else None
        case "gateway.networking.k8s.io", _, _:
            return "gateway"
        case "metallb.io", _, _:
            return "metallb"
    return None


def _wants_default_class(claim: object) -> bool:
    match claim:
        case {"spec": dict(spec)} if not spec.get("volumeName"):
            return spec.get("storageClassName") in (None, CONSTANTS["localStorage"]["class"])
    return False


def _gives(item: Json) -> str | None:
    match item:
        case {"kind": "PersistentVolume" | "StorageClass"}:
            return "storage"
        case {"kind": "IngressClass"}:
            return "ingress"
        case {"kind": "CustomResourceDefinition", "spec": {"group": "gateway.networking.k8s.io"}}:
            return "gateway"
    return None


def _of_values(values: Json, path: KeyPath, seen: set[int]) -> Iterator[tuple[KeyPath, str]]:
    seen.add(id(values))
    if values.get("type") == "LoadBalancer" and not values.get("loadBalancerClass"):
        yield (*path, "type"), "load-balancer"
    is_elsewhere = any(values.get(key) for key in ("storageClass", "storageClassName", "existingClaim"))
    if (need := _SWITCHES.get(str(path[-1]))) and values.get("enabled") is True and not is_elsewhere:
        yield path, need
    for name, inner in values.items():
        if isinstance(inner, dict) and id(inner) not in seen:
            yield from _of_values(inner, (*path, name), seen)
