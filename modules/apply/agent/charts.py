"""Installs, upgrades and removes Helm releases. A label on each release tells what it was made from."""

import hashlib
import json
import subprocess
import time
from collections.abc import Mapping
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

import releases
from api import Api, Json
from record import HeldRecord

_DIGEST = "kubegen.io/digest"


class Failed(Exception):
    pass


def converge(api: Api, record: HeldRecord, charts: Mapping[str, Json]) -> dict[str, str]:
    """Returns the problem of each chart that has one. It holds up only the charts that need it."""
    helm, problems = _Helm(api, record), {}
    known: Json = record.get("charts", {})

    for name, before in list(known.items()):
        if name in charts and (before["once"] or before["namespace"] == charts[name]["namespace"]):
            continue
        try:
            if not before["once"]:
                helm.run("uninstall", name, f"--namespace={before['namespace']}", "--ignore-not-found")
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
        record.write(charts=(known := known | {name: {"namespace": chart["namespace"], "once": False}}))
        try:
            helm.install(name, chart, wait=any(name in needs for needs in graph.values()))
        except Failed as error:
            problems[name] = str(error)
        else:
            known[name]["once"] = chart["once"]
            record.write(charts=known)
    return {f"chart {name}": problem for name, problem in problems.items()}


def change(api: Api, name: str, chart: Json) -> str | None:
    """What a pass would do to this release."""
    if not (found := releases.revisions(api, name, chart["namespace"])):
        return "install"
    return None if _is_current(found[0]["labels"], chart, _digest(chart)) else "upgrade"


def _digest(chart: Json) -> str:
    try:
        host_values = Path(chart["valuesFile"]).read_bytes() if chart["valuesFile"] else b""
    except OSError as error:
        raise Failed(f"{chart['valuesFile']}: {error.strerror}") from None
    source = [chart[key] for key in ("chart", "repository", "version", "path", "values")]
    return hashlib.sha256(json.dumps(source).encode() + host_values).hexdigest()[:32]


def _is_current(labels: Mapping[str, str], chart: Json, digest: str) -> bool:
    return labels.get("status") == "deployed" and (chart["once"] or labels.get(_DIGEST) == digest)


class _Helm:
    def __init__(self, api: Api, record: HeldRecord):
        self.api = api
        self.record = record

    def install(self, name: str, chart: Json, *, wait: bool) -> None:
        digest = _digest(chart)
        if _is_current(self.latest(name, chart["namespace"]), chart, digest):
            return

        print(f"Installing the chart {name}.")
        with NamedTemporaryFile("w", encoding="utf-8") as values:
            json.dump(chart["values"], values, ensure_ascii=False)
            values.flush()
            options = {
                "namespace": chart["namespace"],
                "repo": chart["repository"],
                "version": chart["version"],
                "values": values.name,
                "labels": f"{_DIGEST}={digest}",
                "timeout": f"{chart['timeout']}s",
                "history-max": 5,
            }
            self.run(
                *("upgrade", "--install", "--create-namespace", "--reset-values"),
                *(f"--{option}={value}" for option, value in options.items() if value),
                *([f"--values={chart['valuesFile']}"] if chart["valuesFile"] else []),
                *(["--wait"] if wait else []),
                name,
                chart["path"] or chart["chart"],
            )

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

    def run(self, *arguments: str) -> None:
        with TemporaryFile("w+", errors="replace") as errors:
            helm = subprocess.Popen(["helm", *arguments], stdout=subprocess.DEVNULL, stderr=errors)
            try:
                while helm.poll() is None:
                    self.record.keep()
                    time.sleep(0.2)
            finally:
                helm.kill()
                helm.wait()
            errors.seek(0)
            if helm.returncode:
                text = errors.read()
                raise Failed(" ".join(text[max(text.find("Error:"), 0) :].split())[:500])
