"""A leftover is something that the old tool ran in the cluster, and that kubegen provides in its own way."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubegen.cluster import Cluster
from kubegen.inventory.types.freeform import Json
from kubegen.migrate.data.objects import SYSTEM, Objects, full_name, is_system, name, owner_uids

# Caches and autoscalers go too, since they know the old CoreDNS's address, port or replicas.
_DNS = ("coredns", "kube-dns", "kube-dns-upstream", "dns-autoscaler", "nodelocaldns", "node-local-dns")
_APPROVES_NEW_NODES = "system:certificates.k8s.io:certificatesigningrequests:nodeclient"


class Leftover(NamedTuple):
    what: str
    items: list[Json]


def find(cluster: Cluster, objects: Objects) -> Iterator[Leftover]:
    daemons, bindings = objects.of_kind("DaemonSet"), objects.of_kind("ClusterRoleBinding")
    by_program = {
        "CoreDNS": dns_objects(cluster, objects),
        "kube-proxy": _named(daemons, "kube-proxy") if cluster.spec.kube_proxy.enable else [],
        "Konnectivity": _named(daemons, "konnectivity-agent"),
        "bootstrap tokens, and what approves new nodes": [
            *objects.of_kind("Secret"),
            *(binding for binding in bindings if binding["roleRef"]["name"] == _APPROVES_NEW_NODES),
        ],
    }
    return (Leftover(what, items) for what, items in by_program.items() if items)


def dns_objects(cluster: Cluster, objects: Objects) -> list[Json]:
    if not cluster.spec.addons.coredns:
        return []
    named = _named((item for item in objects.items if item["kind"] != "Pod"), *_DNS)
    ids = {item["metadata"]["uid"] for item in named}
    return [*named, *(item for item in objects.of_kind("ReplicaSet") if owner_uids(item) & ids)]


def backup_config_maps(leftovers: Iterable[Leftover]) -> Iterator[Json]:
    """Yield a copy of each ConfigMap under another name, since people edit their Corefile."""
    for item in (item for leftover in leftovers for item in leftover.items if item["kind"] == "ConfigMap"):
        metadata = {"name": f"{name(item)}-before-kubegen", "namespace": SYSTEM}
        yield {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": item.get("data", {})}


def summary(objects: Objects, leftovers: Iterable[Leftover], kept: Iterable[Json]) -> Iterator[str]:
    yield "Its Secrets are now under this cluster's key. Left out are:"
    nodes, pods = objects.of_kind("Node"), objects.of_kind("Pod")
    yield f"- its Nodes ({len(nodes)}) and Pods ({len(pods)}): the new nodes register, and get new pods"
    for what, items in leftovers:
        listed = (f"{item['kind']} {name(item)}" for item in items if item["kind"] != "ReplicaSet")
        yield f"- {what}: {', '.join(listed)}"
    for item in kept:
        yield f"The ConfigMap {full_name(item)} keeps the old settings, which no longer apply."


def _named(items: Iterable[Json], *names: str) -> list[Json]:
    return [item for item in items if is_system(item) and name(item) in names]
