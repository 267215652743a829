"""Each command once, on a small and a large cluster of one real control plane and simulated workers."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks import deploying, preparing
from benchmarks.measuring import KUBEGEN
from tests.lab.site import Site
from tests.toolbox import nix

SIZES = ((5, 20, 2), (1000, 2000, 30))  # nodes, objects and charts
# Each has the call that does the same in the library, if that is public.
COMMANDS = {
    "validate": "project.cluster()",
    "show": "",
    "render": "project.render()",
    "check": "",
    "kubeconfig": "",
    "keys status": "",
    "keys export cp --tar -": "",
    "keys push": "",
    "status": "status(project)",
    "deploy --dry-run": "plan(project, options)",
    "deploy": "deploy(project, options)",
    "rollback cp --dry-run": "",
    "reboot --if-needed --dry-run": "",
    "prune --dry-run": "",
    "ssh cp -- true": "",
    "logs cp": "",
    "support": "",
    "bootstrap": "",
    "keys rotate --dry-run": "",
    "etcd snapshot ../snapshot.db": "",
    "etcd list": "",
    "etcd defragment": "",
    "etcd restore ../snapshot.db --yes": "",
    "remove real --yes": "",
    "reset real --yes": "",
    "keys renew": "",
}
_IN_THE_LIBRARY = """
import pathlib, sys, time
from kubegen import Project
from kubegen.deploy import DeployOptions, deploy, plan
from kubegen.status import status
options, started = DeployOptions(nix_flags=sys.argv[1:]), time.perf_counter()
project = Project.open(pathlib.Path.cwd())
{}
print(time.perf_counter() - started)
"""


def rows(parent: Path) -> Iterator[str]:
    cells = defaultdict[str, list[str]](list)
    with deploying.crowded(whole=False) as (site, crowd):
        for nodes, objects, charts in SIZES:
            for command, cost in preparing.costs(parent, nodes):
                cells[command].append(f"{cost.seconds:.3g} s")
            site.inventory["nodes"]["real"] = {"address": "10.0.0.13"}
            crowd.grow(nodes - 2)
            site.machines("real")
            deploying.deployment(site, "cp", "real")
            _fill(site, objects, charts)
            deploying.deployment(site, "cp")
            for command, call in COMMANDS.items():
                cell = _on_the_command_line(site, command)
                cells[command].append(f"{cell} ({_in_the_library(site, call)})" if call else cell)
            site.forget("real")
            (site.home / "../snapshot.db").unlink()
    return (f"| `{command}` | {' | '.join(own)} |" for command, own in cells.items())


def _fill(site: Site, objects: int, charts: int) -> None:
    def item(name: str) -> str:
        return json.dumps(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "b"}}
        )

    (site.home / "many.yaml").write_text("\n---\n".join(item(f"c{number}") for number in range(objects)))
    (site.home / "chart/templates").mkdir(parents=True, exist_ok=True)
    (site.home / "chart/Chart.yaml").write_text("{apiVersion: v2, name: own, version: 1.0.0}")
    (site.home / "chart/templates/one.yaml").write_text(item("{{ .Release.Name }}"))
    site.inventory["manifests"] = {"many": "many.yaml"}
    site.inventory["charts"] = {f"r{number}": {"path": "chart"} for number in range(charts)}
    site.render()


def _on_the_command_line(site: Site, command: str) -> str:
    words = command.split() + ["--", *nix.overrides("nixpkgs")] * command.startswith(("check", "deploy"))
    words += ["--output", site.folder] * (command == "support")
    started = time.perf_counter()
    result = site.run(
        *KUBEGEN, *words, cwd=site.home, env=site.environment, timeout=1500, check=False, errors="replace"
    )
    # `status` finds that the simulated workers' Nodes are not Ready.
    assert result.returncode == (command == "status"), f"{command}: {result.stdout[-2000:]}{result.stderr}"
    return f"{time.perf_counter() - started:.3g} s"


def _in_the_library(site: Site, call: str) -> str:
    command = (sys.executable, "-c", _IN_THE_LIBRARY.format(call), *nix.overrides("nixpkgs"))
    return f"{float(site.run(*command, cwd=site.home, env=site.environment, timeout=1500).stdout):.3g} s"
