"""Tells which of the listed workloads do not work, and what has been left behind."""

from collections.abc import Iterator
from urllib.parse import quote

from kubegen_node.agent import objects
from kubegen_node.agent.api import Api, Json
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import Cluster, Reference
from kubegen_node.agent.record import Record
from kubegen_node.agent.releases import Release

_WORKLOADS = (
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("batch/v1", "Job", "jobs"),
)
_STARTING = ("ContainerCreating", "PodInitializing")


def report(api: Api, state: Json) -> Json:
    cluster, ledger = Cluster(api), Ledger(Record(api))
    listed = [
        Release(api, name, chart["namespace"]) for name, chart in state["charts"].items() if not chart["once"]
    ]
    left = (
        entry
        for key, entry in ledger.loose.items()
        if entry.is_left_behind and cluster.find(entry.reference, key)
    )
    troubles = (_trouble(cluster, item) for item in _workloads(cluster, ledger, listed))
    return {
        "workloads": list(filter(None, troubles)),
        "leftBehind": sorted(str(entry.reference) for entry in left),
        "changedByHand": [release.name for release in listed if release.is_changed_by_hand],
    }


def _workloads(cluster: Cluster, ledger: Ledger, listed: list[Release]) -> Iterator[Json]:
    references = [reference for found in ledger.objects.values() for reference in found]
    own = objects.identities(references)
    for item in (item for kind in _WORKLOADS for item in cluster.every(*kind)):
        # An operator may copy Helm's marks to what it makes.
        is_of_chart = not item["metadata"].get("ownerReferences") and any(
            release.owns(item) for release in listed
        )
        if Reference.to(item).identity in own or (is_of_chart and objects.uid(item) not in ledger.loose):
            yield item
    yield from filter(
        None, (cluster.get(reference) for reference in references if reference[:2] == ("v1", "Pod"))
    )


def _trouble(cluster: Cluster, item: Json) -> Json | None:
    if not (lack := _lack(item)):
        return None
    pods = [pod for pod in _pods(cluster, item) if not _holds(pod, "Ready")]
    reasons = [reason for pod in pods for reason in _reasons(pod)]
    return {
        "name": str(Reference.to(item)),
        "problem": f"{lack}: {reasons[0][:300]}" if reasons else lack,
        "nodes": sorted({pod["spec"].get("nodeName", "") for pod in pods}),
    }


def _lack(item: Json) -> str | None:
    kind, spec, status = item["kind"], item["spec"], item.get("status", {})
    if kind == "Job":
        return (
            "it has failed"
            if _holds(item, "Failed") or (status.get("active") and status.get("failed"))
            else None
        )
    if kind == "Pod":
        return None if status.get("phase") == "Succeeded" or _holds(item, "Ready") else "it is not ready"
    if status.get("observedGeneration", 0) < item["metadata"]["generation"]:
        return "its controller has not acted yet"
    if kind == "DaemonSet":
        wanted, ready = status["desiredNumberScheduled"], status.get("numberAvailable", 0)
        new = total = status.get("updatedNumberScheduled", 0)
    else:
        wanted, ready = spec["replicas"], status.get("availableReplicas", 0)
        new, total = status.get("updatedReplicas", 0), status.get("replicas", 0)
    if ready < wanted:
        return f"{ready} of its {wanted} pods are ready"
    strategy = spec.get("updateStrategy", {})
    is_held = (
        spec.get("paused")
        or strategy.get("type") == "OnDelete"
        or strategy.get("rollingUpdate", {}).get("partition")
    )
    return None if is_held or new >= max(wanted, total) else "it still has pods of its previous version"


def _pods(cluster: Cluster, item: Json) -> list[Json]:
    if item["kind"] == "Pod":
        return [item]
    selector = item["spec"]["selector"]
    labels = selector.get("matchLabels") or item["spec"]["template"]["metadata"].get("labels", {})
    query = quote(",".join(map("=".join, labels.items())))
    return cluster.api.items(f"/api/v1/namespaces/{item['metadata']['namespace']}/pods?labelSelector={query}")


def _reasons(pod: Json) -> Iterator[str]:
    status = pod.get("status", {})
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting, ended = (container["state"].get(name, {}) for name in ("waiting", "terminated"))
        if waiting and waiting.get("reason") not in _STARTING:
            yield f"{waiting.get('reason')} ({waiting.get('message', container['name'])})"
        elif ended.get("exitCode"):
            yield f"{container['name']} has ended with status {ended['exitCode']}"
    yield from (
        found["message"] for found in status.get("conditions", ()) if found.get("reason") == "Unschedulable"
    )


def _holds(item: Json, condition: str) -> bool:
    conditions = item.get("status", {}).get("conditions", ())
    return any((found["type"], found["status"]) == (condition, "True") for found in conditions)
