"""Runs upstream's end-to-end specs on a lab's cluster."""

import json
import subprocess
from contextlib import contextmanager

from tests.lab.cluster import Cluster
from tests.lab.network import OUTSIDE
from tests.lab.registry import registry
from tests.toolbox import go
from tests.toolbox.sources import CACHE, progress

from .images import images

MIRROR_PORT = 5000
INVENTORY = f"""
name: conformance
registries:
  registry.k8s.io: {{ mirrors: "http://{OUTSIDE[4]}:{MIRROR_PORT}" }}
nodes:
  cp1: {{ role: control-plane, address: 192.0.2.11 }}
  w1: {{ address: 192.0.2.21 }}
  w2: {{ address: 192.0.2.22 }}
"""
REPORTS = CACHE / "conformance-reports"


@contextmanager
def running():
    with Cluster(INVENTORY) as cluster, cluster.serve(registry(images()), port=MIRROR_PORT):
        yield cluster.up()


def specs(cluster, name, *selection):
    """Runs them. Returns the state of each that was selected, by its name."""
    report, log = REPORTS / f"{name}.json", REPORTS / f"{name}.log"
    REPORTS.mkdir(exist_ok=True)
    report.unlink(missing_ok=True)
    command = (
        *(go.CONFORMANCE.program("ginkgo"), "--no-color", "--silence-skips", "--timeout=2h", *selection),
        *(f"--output-dir={REPORTS}", f"--json-report={report.name}", go.CONFORMANCE.program("e2e.test")),
        *("--", "--provider=skeleton", "--disable-log-dump", f"--kubeconfig={cluster.kubeconfig}"),
        f"--kubectl-path={go.KUBERNETES.program('kubectl')}",
    )
    progress(f"Running the {name} specs. See {log}.")
    with log.open("w") as output:
        cluster.spawn(*command, stdout=output, stderr=subprocess.STDOUT, env=cluster.environment).wait()
    [suite] = json.loads(report.read_text())
    ran = (
        spec for spec in suite["SpecReports"] if spec["LeafNodeType"] == "It" and spec["State"] != "skipped"
    )
    return {" ".join([*spec["ContainerHierarchyTexts"], spec["LeafNodeText"]]): spec["State"] for spec in ran}
