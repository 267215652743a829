"""The report tells which of the listed workloads do not work, and what has been left behind."""

from collections.abc import Iterator
from urllib.parse import quote

from kubegen_node.agent import objects
from kubegen_node.agent.api import Api, Json
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import Cluster, Reference, has_condition
from kubegen_node.agent.record import Record
from kubegen_node.agent.releases import Release

_WORKLOADS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "Job": "batch/v1"}
_STARTING = ("ContainerCreating", "PodInitializing")


def report(api: Api, state: Json) -> Json:
    cluster, ledger, charts = Cluster(api), Ledger(Record(api)), state["charts"]
    releases = [Release(api, name, chart["namespace"]) for name, chart in charts.items() if not chart["once"]]
    left = (reference for key, reference in ledger.left_behind().items() if cluster.find(reference, key))
    entries = (_entry(cluster, workload) for workload in _workloads(cluster, ledger, releases))
    return {
        "workloads": list(filter(None, entries)),
        "leftBehind": sorted(map(str, left)),
        "changedByHand": [release.name for release in releases if release.is_changed_by_hand],
    }


def _workloads(cluster: Cluster, ledger: Ledger, releases: list[Release]) -> Iterator[Json]:
    in_manifests = objects.identities(references := ledger.references())
    for kind, version in _WORKLOADS.items():
        for item in cluster.list_all(version, kind, f"{kind.lower()}s"):
            # An operator may copy Helm's annotations to what it makes.
            is_excluded = item["metadata"].get("ownerReferences") or objects.uid(item) in ledger.orphans
            is_in_chart = not is_excluded and any(release.owns(item) for release in releases)
            if is_in_chart or Reference.to(item).identity in in_manifests:
                yield item
    pods = (cluster.get(reference) for reference in references if reference[:2] == ("v1", "Pod"))
    yield from filter(None, pods)


def _entry(cluster: Cluster, workload: Json) -> Json | None:
    if not (problem := _problem(workload)):
        return None
    pods = [pod for pod in _pods(cluster, workload) if not has_condition(pod, "Ready")]
    reasons = [reason for pod in pods for reason in _reasons(pod)]
    return {
        "name": str(Reference.to(workload)),
        "problem": f"{problem}: {reasons[0][:300]}" if reasons else problem,
        "nodes": sorted({pod["spec"].get("nodeName", "") for pod in pods}),
    }


def _problem(workload: Json) -> str | None:
    kind, spec, status = workload["kind"], workload["spec"], workload.get("status", {})
    if kind == "Job":
        has_failed = has_condition(workload, "Failed") or (status.get("active") and status.get("failed"))
        return "it has failed" if has_failed else None
    if kind == "Pod":
        works = status.get("phase") == "Succeeded" or has_condition(workload, "Ready")
        return None if works else "it is not ready"
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return "its controller has not acted yet"
    if kind == "DaemonSet":
        wanted, ready = status["desiredNumberScheduled"], status.get("numberAvailable", 0)
        updated = total = status.get("updatedNumberScheduled", 0)
    else:
        wanted, ready = spec["replicas"], status.get("availableReplicas", 0)
        updated, total = status.get("updatedReplicas", 0), status.get("replicas", 0)
    if ready < wanted:
        return f"{ready} of its {wanted} pods are ready"
    strategy = spec.get("updateStrategy", {})
    is_manual = strategy.get("type") == "OnDelete" or strategy.get("rollingUpdate", {}).get("partition")
    is_done = is_manual or spec.get("paused") or updated >= max(wanted, total)
    return None if is_done else "it still has pods of its previous version"


def _pods(cluster: Cluster, workload: Json) -> list[Json]:
    if workload["kind"] == "Pod":
        return [workload]
    spec, namespace = workload["spec"], workload["metadata"]["namespace"]
    labels = spec["selector"].get("matchLabels") or spec["template"]["metadata"].get("labels", {})
    query = quote(",".join(map("=".join, labels.items())))
    return cluster.api.items(f"/api/v1/namespaces/{namespace}/pods?labelSelector={query}")


def _reasons(pod: Json) -> Iterator[str]:
    status = pod.get("status", {})
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        waiting, ended = (container["state"].get(name, {}) for name in ("waiting", "terminated"))
        if waiting and waiting.get("reason") not in _STARTING:
            yield f"{waiting.get('reason')} ({waiting.get('message', container['name'])})"
        elif ended.get("exitCode"):
            yield f"{container['name']} has ended with status {ended['exitCode']}"
    for condition in objects.conditions(pod):
        if condition.get("reason") == "Unschedulable":
            yield condition["message"]
