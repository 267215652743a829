"""Installs, upgrades and removes Helm releases. A label on each release tells what it was made from."""

import hashlib
import json
from collections.abc import Mapping
from graphlib import TopologicalSorter

import yaml

import crds
import releases
import sources
from api import Api, ApiError, Json
from helm import Failed, Helm, read
from record import HeldRecord, Record

_DIGEST = "kubegen.io/digest"


def converge(api: Api, record: HeldRecord, charts: Mapping[str, Json]) -> dict[str, str]:
    """Returns the problem of each chart that has one. It holds up only the charts that need it."""
    installer, problems = _Installer(api, record), {}
    known: Json = record.get("charts", {})

    for name, before in list(known.items()):
        if name in charts and (before["once"] or before["namespace"] == charts[name]["namespace"]):
            continue
        try:
            if not before["once"]:
                installer.uninstall(name, before["namespace"])
        except Failed as error:
            problems[name] = str(error)
        else:
            del known[name]
            record.write(charts=known)

    # The pod network goes first: no other chart's hooks can run without it.
    graph = {name: charts[name]["needs"] for name in sorted(charts, key=lambda name: name != "cilium")}
    for name in TopologicalSorter(graph).static_order():
        if (chart := charts.get(name)) is None or name in problems:
            continue
        if chart["once"] and known.get(name, {}).get("once"):
            continue
        if waiting := [needed for needed in chart["needs"] if needed in problems]:
            problems[name] = f"it needs {waiting[0]}"
            continue
        if chart["crdsOnly"]:
            try:
                installer.apply_crds(name, chart)
            except (Failed, ApiError) as error:
                problems[name] = str(error)
            continue
        record.write(charts=(known := known | {name: {"namespace": chart["namespace"], "once": False}}))
        try:
            installer.install(name, chart, wait=any(name in needs for needs in graph.values()))
        except Failed as error:
            problems[name] = str(error)
        else:
            known[name]["once"] = chart["once"]
            record.write(charts=known)
    return {f"chart {name}": problem for name, problem in problems.items()}


def change(api: Api, name: str, chart: Json) -> str | None:
    """What a pass would do to this release."""
    if chart["crdsOnly"]:
        return None if crds.are_current(api, Record(api), name, _digest(chart)) else "install"
    if not (found := releases.revisions(api, name, chart["namespace"])):
        return "install"
    return None if _is_current(found[0]["labels"], chart, _digest(chart)) else "upgrade"


def _digest(chart: Json) -> str:
    host_values = read(chart["valuesFile"]) if chart["valuesFile"] else b""
    source = [chart[key] for key in ("chart", "repository", "version", "path", "values")]
    return hashlib.sha256(json.dumps(source).encode() + host_values).hexdigest()[:32]


def _is_current(labels: Mapping[str, str], chart: Json, digest: str) -> bool:
    return labels.get("status") == "deployed" and (chart["once"] or labels.get(_DIGEST) == digest)


class _Installer:
    def __init__(self, api: Api, record: HeldRecord):
        self.api = api
        self.record = record
        self.helm = Helm(record.keep)

    def install(self, name: str, chart: Json, *, wait: bool) -> None:
        digest, namespace = _digest(chart), chart["namespace"]
        if _is_current(before := self.latest(name, namespace), chart, digest):
            return

        print(f"Installing the chart {name}.")
        flags = [
            *("--create-namespace", "--reset-values", "--history-max=5"),
            *(f"--labels={_DIGEST}={digest}", f"--timeout={chart['timeout']}s"),
            *(["--wait"] if wait else []),
        ]
        try:
            self.helm.upgrade(name, chart, *flags)
        except Failed as error:
            if before or f'namespaces "{namespace}" already exists' not in str(error):
                raise
            self.hand_namespace_to(name, namespace)
            self.helm.upgrade(name, chart, *flags)

    def hand_namespace_to(self, name: str, namespace: str) -> None:
        """Helm has just made it, and then found it among the chart's objects too.

        The failed revision goes, or the next try would be an upgrade and skip the installation's hooks.
        """
        path = f"/api/v1/namespaces/{namespace}"
        self.api.request("PATCH", path, {"metadata": releases.marks(name, namespace)}, "merge-patch+json")
        for metadata in releases.revisions(self.api, name, namespace):
            self.api.delete(f"{path}/secrets/{metadata['name']}")

    def uninstall(self, name: str, namespace: str) -> None:
        self.helm.run("uninstall", name, f"--namespace={namespace}", "--ignore-not-found")

    def apply_crds(self, name: str, chart: Json) -> None:
        if not crds.are_current(self.api, self.record, name, digest := _digest(chart)):
            print(f"Applying the CRDs of the chart {name}.")
            version = self.api.request("GET", "/version")["gitVersion"]
            text = self.helm.template(name, chart, "--include-crds", f"--kube-version={version}")
            try:
                items = sources.parse(text)
            except (yaml.YAMLError, TypeError, ValueError):
                raise Failed("it renders something other than Kubernetes objects") from None
            crds.apply(self.api, self.record, name, digest, items)

    def latest(self, name: str, namespace: str) -> dict[str, str]:
        """The labels of the release's newest revision."""
        folder = f"/api/v1/namespaces/{namespace}/secrets"
        for metadata in releases.revisions(self.api, name, namespace):
            labels = metadata["labels"]
            if not (labels["status"].startswith("pending") and _DIGEST in labels):
                return dict(labels)
            # We hold the lease, so the Helm of ours that began this is gone. No other would ever go on.
            self.api.request("DELETE", f"{folder}/{metadata['name']}")
        return {}
