"""What the old tool ran inside the cluster, and kubegen provides in its own way."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubegen.cluster import Cluster
from kubegen.inventory.types.freeform import Json
from kubegen.migrate.data.objects import SYSTEM, Objects, full_name, is_system, name, owners

# Caches and autoscalers too: they know the old CoreDNS's address, port or replicas.
_DNS = ("coredns", "kube-dns", "kube-dns-upstream", "dns-autoscaler", "nodelocaldns", "node-local-dns")
_APPROVES_NEW_NODES = "system:certificates.k8s.io:certificatesigningrequests:nodeclient"


class Leftover(NamedTuple):
    what: str
    items: list[Json]


def of(cluster: Cluster, objects: Objects) -> Iterator[Leftover]:
    daemons, bindings = objects.of("DaemonSet"), objects.of("ClusterRoleBinding")
    found = {
        "CoreDNS": dns(cluster, objects),
        "kube-proxy": _named(daemons, "kube-proxy") if cluster.spec.kube_proxy.enable else [],
        "Konnectivity": _named(daemons, "konnectivity-agent"),
        "bootstrap tokens, and what approves new nodes": [
            *objects.of("Secret"),
            *(each for each in bindings if each["roleRef"]["name"] == _APPROVES_NEW_NODES),
        ],
    }
    return (Leftover(what, items) for what, items in found.items() if items)


def dns(cluster: Cluster, objects: Objects) -> list[Json]:
    if not cluster.spec.addons.coredns:
        return []
    named = _named((item for item in objects.items if item["kind"] != "Pod"), *_DNS)
    ids = {item["metadata"]["uid"] for item in named}
    return [*named, *(each for each in objects.of("ReplicaSet") if owners(each) & ids)]


def copies(leftovers: Iterable[Leftover]) -> Iterator[Json]:
    """People edit their Corefile, so each ConfigMap stays under another name."""
    for item in (item for each in leftovers for item in each.items if item["kind"] == "ConfigMap"):
        metadata = {"name": f"{name(item)}-before-kubegen", "namespace": SYSTEM}
        yield {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": item.get("data", {})}


def account(objects: Objects, leftovers: Iterable[Leftover], kept: Iterable[Json]) -> Iterator[str]:
    yield "Its Secrets are now under this cluster's key. Left out are:"
    nodes, pods = objects.of("Node"), objects.of("Pod")
    yield f"- its Nodes ({len(nodes)}) and Pods ({len(pods)}): the new nodes register, and get new pods"
    for what, items in leftovers:
        listed = (f"{item['kind']} {name(item)}" for item in items if item["kind"] != "ReplicaSet")
        yield f"- {what}: {', '.join(listed)}"
    for item in kept:
        yield f"The ConfigMap {full_name(item)} keeps the old settings, which no longer apply."


def _named(items: Iterable[Json], *names: str) -> list[Json]:
    return [item for item in items if is_system(item) and name(item) in names]
