"""Real Helm renders each preset's values against the real chart, and the real API server takes the result."""

import json
import re
from pathlib import Path

import pytest
import yaml

from kubegen import loading
from kubegen.cluster import derive
from tests.lab.registry import serving
from tests.lab.waiting import eventually
from tests.toolbox import nix, program
from tests.toolbox.sources import TRAEFIK
from tests.unit.test_docs import blocks

from . import servers

ONE = "{ a: { role: control-plane, address: 192.0.2.11 } }"
SIX = '{ a: { role: master, address: "2001:db8::1" }, b: { role: master, address: "2001:db8::2" } }'


def rendered(cluster, name, settings, nodes=ONE, flags=()):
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
    trial = ("--server-side", "--dry-run=server", "--validate=strict", *flags)
    cluster.kubectl("apply", *trial, "-f-", stdin=objects)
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


def test_headlamps_pod_is_restricted_and_takes_its_login_from_the_manuals_secret(cluster):
    [manual] = [text for text in blocks(nix.PROJECT / "docs/addons.md", "yaml") if "externalSecret" in text]
    manual = manual.partition("manifests:")[0]
    objects = rendered(cluster, "headlamp", manual)
    pod = objects["Deployment", "headlamp"]["spec"]["template"]["spec"]
    assert pod["containers"][0]["envFrom"] == [{"secretRef": {"name": "login"}}]
    assert ("Secret", "login") not in objects
    wanted = re.findall(r"\$\((\w+)\)", " ".join(pod["containers"][0]["args"]))
    assert set(wanted) == {"OIDC_ISSUER_URL", "OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET", "OIDC_SCOPES"}

    cluster.kubectl("label", "namespace/headlamp", "pod-security.kubernetes.io/warn=restricted")
    rendered(cluster, "headlamp", manual, flags=["--warnings-as-errors"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("values", "plain"),
    [("{}", "404"), ("{ ingress: { tls: [] } }", "200"), ("{ ingress: { annotations: null } }", "200")],
)
def test_real_traefik_serves_headlamps_ingress_on_https_alone_unless_told(cluster, values, plain, request):
    """It runs outside with its chart's arguments. A page there stands for Headlamp's."""
    ports = {"web": 9080, "websecure": 9443, "traefik": 9081}
    own = {"global": {"checkNewVersion": False}, "ports": {name: {"port": n} for name, n in ports.items()}}
    settings = f"addons: {{ traefik: {{ values: {json.dumps(own)} }}, "
    settings += f"dashboard: {{ host: ui.example.org, values: {values} }} }}"
    arguments = container(rendered(cluster, "traefik", settings)["DaemonSet", "traefik"])["args"]
    ingress = rendered(cluster, "headlamp", settings)["Ingress", "headlamp"]
    ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"]["number"] = 80
    # The program reads a cluster's address and login from $KUBECONFIG. Its own CRDs are not installed.
    arguments = [each for each in arguments if "kubernetescrd" not in each.lower()]

    def status(scheme, port):
        where = ("--resolve", f"ui.example.org:{port}:{servers.HOST}", f"{scheme}://ui.example.org:{port}/")
        words = ("--silent", "--insecure", "--noproxy", "*", "--output", "/dev/null", "-w", "%{http_code}")
        return cluster.run(program("curl"), *words, *where, check=False).stdout

    with cluster.serve(serving({"/": ("text/html", b"page")})) as port:
        metadata = {"name": "headlamp", "namespace": "headlamp"}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
        endpoints = {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": metadata | {"labels": {"kubernetes.io/service-name": "headlamp"}},
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": port}],
            "endpoints": [{"addresses": [servers.HOST], "conditions": {"ready": True, "serving": True}}],
        }
        cluster.apply(ingress, service | {"spec": {"ports": [{"name": "http", "port": 80}]}}, endpoints)
        made = ("--namespace=headlamp", "ingress,service,endpointslice", "headlamp")
        request.addfinalizer(lambda: cluster.kubectl("delete", "--ignore-not-found", *made))
        with cluster.spawn(TRAEFIK.require() / "bin/traefik", *arguments, env=cluster.environment) as traefik:
            try:
                eventually(lambda: status("https", ports["websecure"]) == "200", "the page", 60)
                assert status("http", ports["web"]) == plain
            finally:
                traefik.kill()


def test_metrics_server_verifies_the_kubelets(cluster):
    objects = rendered(cluster, "metrics-server", "addons: { metricsServer: { values: { replicas: 2 } } }")
    deployment = objects["Deployment", "metrics-server"]
    assert deployment["spec"]["replicas"] == "2"
    assert "--kubelet-insecure-tls" not in container(deployment)["args"]
    assert ("APIService", "v1beta1.metrics.k8s.io") in objects
