"""From one real minor version of Kubernetes to the next, while a client writes."""

import contextlib
import json
import subprocess

import pytest

from tests.toolbox.go import KUBERNETES, PREVIOUS_KUBERNETES

from . import workloads
from .site import Site
from .working import endpoints_return_while_kube_proxy_is_down

pytestmark = pytest.mark.long

INVENTORY = f"""
name: upgraded
kubernetesVersion: "{PREVIOUS_KUBERNETES.minor}"
defaults: {{modules: [previous.nix]}}
nodes:
  cp1: {{address: 10.0.0.11, role: control-plane}}
  cp2: {{address: 10.0.0.12, role: control-plane}}
  cp3: {{address: 10.0.0.13, role: control-plane}}
  w1: {{address: 10.0.0.21}}
"""
# What a second nixpkgs input would give.
PREVIOUS = f"""{{ pkgs, ... }}: {{
  kubegen.packages.kubernetes = pkgs.kubernetes.overrideAttrs {{
    version = "{PREVIOUS_KUBERNETES.version}";
    __intentionallyOverridingVersion = true;
  }};
}}"""


@pytest.fixture
def site():
    with Site(INVENTORY, {"previous.nix": PREVIOUS}) as site:
        site.machines(*site.inventory["nodes"])
        site.deploy()
        yield site


def versions(site):
    """What the API servers and the kubelets say of themselves."""
    servers = [node.succeed("kubegen-kubectl get --raw=/version") for node in site.running("kube-apiserver")]
    kubelets = [item["status"]["nodeInfo"]["kubeletVersion"] for item in site.get("nodes")["items"]]
    return {*(json.loads(server)["gitVersion"] for server in servers), *kubelets}


def test_an_upgrade_that_is_killed_half_way_is_finished_by_the_next_run(site):
    assert versions(site) == {f"v{PREVIOUS_KUBERNETES.version}"}
    # Before 1.36, this needs modules/network/stale-chains.sh.
    endpoints_return_while_kube_proxy_is_down(site, workloads.web(site))
    pinned = workloads.pod_spec("sleep 9999") | {
        "nodeSelector": {"kubernetes.io/hostname": "w1"},
        "tolerations": [],
    }
    labels = {"app": "tenant"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pinned}}
    site.apply(workloads.manifest("apps/v1", "Deployment", "tenant", spec=spec))
    (evicted,) = workloads.ready_pods(site, "tenant", 1)

    site.inventory["kubernetesVersion"] = KUBERNETES.minor
    del site.inventory["defaults"]
    site.render()
    assert "newer than the API server on cp1" in site.refusal(*site.deploy_words("w1"))

    site.kubectl("cordon", "cp3")
    site.kubectl("create", "secret", "generic", "before", "--from-literal=word=kept")
    site.systems(*site.inventory["nodes"])
    with site.undisturbed():
        with contextlib.closing(site.following(*site.deploy_words("--except=w1"))) as first:
            assert any(line.startswith("Plan:") for line in first)
            assert "another kubegen is operating" in site.refusal("keys", "push")
            # Another operator has a copy of the key store, and so a lock file of their own.
            copy = site.folder / "copy"
            subprocess.run(["cp", "-a", next((site.folder / "data/kubegen").iterdir()), copy], check=True)
            assert "is operating on cp1" in site.refusal("keys", "push", "--keys", copy)
            switching = (line for line in first if line.endswith(": activating the configuration...\n"))
            victim = next(line.partition(":")[0] for line in switching if not line.startswith("cp3"))
        assert site.get(f"node/{victim}")["spec"]["unschedulable"]
        assert f"{victim}: an operation that drained it has not finished" in site.refusal("status")
        site[victim].wait_until_fails("systemctl is-active kubegen-trial")
        site.deploy()

    assert versions(site) == {f"v{KUBERNETES.version}"}
    assert workloads.ready_pods(site, "tenant", 1)[0].name != evicted.name
    cordoned = [
        item["metadata"]["name"] for item in site.get("nodes")["items"] if item["spec"].get("unschedulable")
    ]
    assert cordoned == ["cp3"], "only the operator's own cordon stays"
    site.kubectl("uncordon", "cp3")
    assert "no copy" not in site.kubegen("status").stdout

    # The first run has left a snapshot on the operator's machine, from before it changed anything.
    site.kubectl("delete", "secret/before")
    site.kubectl("create", "configmap", "after")
    site.kubegen(
        "etcd", "restore", min(site.folder.glob("data/kubegen/*/snapshots/*-before-deploying.db")), "--yes"
    )
    assert site.get("secret/before")["data"] == {"word": "a2VwdA=="}
    assert "after" not in site.kubectl("get", "configmaps")
    site.kubectl("uncordon", "cp3")
    site.settle()
