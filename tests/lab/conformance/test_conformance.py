"""Upstream's `[Conformance]` specs, all of them, on what kubegen makes of a plain inventory."""

import json
import subprocess

import pytest
import yaml

from tests.lab.cluster import Cluster
from tests.lab.network import OUTSIDE
from tests.lab.registry import registry
from tests.toolbox import go
from tests.toolbox.sources import CACHE, progress

from .images import images

pytestmark = pytest.mark.conformance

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
ALONE = r"\[Serial\]|\[Disruptive\]"


@pytest.fixture
def cluster():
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


def test_every_conformance_spec_passes(cluster):
    listed = yaml.safe_load(
        (go.CONFORMANCE.code() / "test/conformance/testdata/conformance.yaml").read_text()
    )
    states = specs(cluster, "parallel", "--procs=10", r"--focus=\[Conformance\]", f"--skip={ALONE}")
    states |= specs(cluster, "serial", rf"--focus=({ALONE}).*\[Conformance\]|\[Conformance\].*({ALONE})")
    failed = sorted(name for name, state in states.items() if state != "passed")
    progress(f"{len(states) - len(failed)} of {len(listed)} conformance specs passed.")
    assert failed == []
    assert len(states) == len(listed)
