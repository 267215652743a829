"""Real Helm renders each preset's values against the real chart, and the real API server takes the result."""

import json
from pathlib import Path

import pytest
import yaml

from kubegen.cluster import derive
from kubegen.inventory import loading
from tests.toolbox import nix, program

ONE = "{ a: { role: control-plane, address: 192.0.2.11 } }"
SIX = '{ a: { role: master, address: "2001:db8::1" }, b: { role: master, address: "2001:db8::2" } }'


def rendered(cluster, name, settings, nodes=ONE):
    """The release's objects, by kind and name, once the API server has accepted them."""
    text = f"name: presets\nnodes: {nodes}\n{settings}"
    release = derive(loading.parse(text.encode(), Path("cluster.yaml"))).charts[name]
    chart = nix.INPUTS / "charts" / f"{name}-{release.version}"
    if not chart.is_dir():
        pytest.skip(f"no chart at {chart}")
    defaults = yaml.safe_load((chart / "values.yaml").read_text())
    assert release.values.keys() <= defaults.keys()

    options = [f"--namespace={release.namespace}", "--values=-", "--kube-version=1.36.0", "--include-crds"]
    values = json.dumps(release.values)
    objects = cluster.run(program("helm"), "template", name, chart, *options, input=values).stdout
    items = [item for item in yaml.load_all(objects, yaml.CBaseLoader) if item]
    namespaces = {release.namespace, *(item["metadata"].get("namespace") for item in items)} - {None}
    cluster.apply(*({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}} for n in namespaces))
    cluster.kubectl("apply", "--server-side", "--dry-run=server", "--validate=strict", "-f-", stdin=objects)
    return {(item["kind"], item["metadata"]["name"]): item for item in items}


def container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def api_of(agent):
    environment = {each["name"]: each.get("value") for each in container(agent)["env"]}
    return environment["KUBERNETES_SERVICE_HOST"], environment["KUBERNETES_SERVICE_PORT"]


def test_cilium_beside_kube_proxy(cluster):
    objects = rendered(cluster, "cilium", "network: { cni: cilium }")
    config, agent = objects["ConfigMap", "cilium-config"]["data"], objects["DaemonSet", "cilium"]
    assert (config["ipam"], config["kube-proxy-replacement"]) == ("kubernetes", "false")
    assert (config["cni-chaining-mode"], config["enable-ipv6"]) == ("portmap", "false")
    assert api_of(agent) == ("192.0.2.11", "6443")
    assert objects["Deployment", "cilium-operator"]["spec"]["replicas"] == "1"
    starters = {each["name"] for each in agent["spec"]["template"]["spec"]["initContainers"]}
    assert "install-cni-binaries" in starters
    assert not starters & {"mount-cgroup", "apply-sysctl-overwrites"}


def test_cilium_in_place_of_kube_proxy_on_ipv6(cluster):
    objects = rendered(cluster, "cilium", "network: { cni: cilium }\nkubeProxy: { enable: false }", SIX)
    config = objects["ConfigMap", "cilium-config"]["data"]
    assert (config["kube-proxy-replacement"], config["underlay-protocol"]) == ("true", "ipv6")
    assert (config["enable-ipv4"], config["enable-ipv6"]) == ("false", "true")
    assert api_of(objects["DaemonSet", "cilium"]) == ("127.0.0.1", "7445")


def test_traefik_takes_80_and_443_on_each_node(cluster):
    objects = rendered(cluster, "traefik", "addons: { traefik: true }")
    ports = container(objects["DaemonSet", "traefik"])["ports"]
    assert {each["hostPort"] for each in ports if "hostPort" in each} == {"80", "443"}
    assert objects["Service", "traefik"]["spec"]["type"] == "ClusterIP"
    annotations = objects["IngressClass", "traefik"]["metadata"]["annotations"]
    assert annotations["ingressclass.kubernetes.io/is-default-class"] == "true"


def test_headlamp_has_an_ingress_and_no_rights_of_its_own(cluster):
    objects = rendered(cluster, "headlamp", "addons: { dashboard: { host: ui.example.org } }")
    assert objects["Ingress", "headlamp"]["spec"]["rules"][0]["host"] == "ui.example.org"
    assert "ClusterRoleBinding" not in {kind for kind, _ in objects}


def test_metrics_server_verifies_the_kubelets(cluster):
    objects = rendered(cluster, "metrics-server", "addons: { metricsServer: { values: { replicas: 2 } } }")
    deployment = objects["Deployment", "metrics-server"]
    assert deployment["spec"]["replicas"] == "2"
    assert "--kubelet-insecure-tls" not in container(deployment)["args"]
    assert ("APIService", "v1beta1.metrics.k8s.io") in objects
