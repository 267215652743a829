"""Real Helm upgrades releases that others have touched, and fetches charts that need a login."""

import contextlib
import json

import pytest
import yaml

from tests.lab import lab, registry
from tests.lab.addons import servers
from tests.lab.addons.test_state import settled
from tests.lab.cluster import Cluster
from tests.lab.waiting import eventually
from tests.toolbox.sources import HELM, HELM_3

pytestmark = pytest.mark.long

REGISTRY = f"{servers.HOST}:{servers.REGISTRY_PORT}"
REPOSITORY = f"{servers.HOST}:{servers.CHARTS_PORT}"
INVENTORY = "{ name: helm, nodes: { box: { role: control-plane, address: 192.0.2.11 } } }"

# No node suits its pods, so nothing is pulled.
DEPLOYMENT = """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  annotations: { word: {{ .Values.word | quote }} }
spec:
  {{- with .Values.replicas }}
  replicas: {{ . }}
  {{- end }}
  selector: { matchLabels: { app: {{ .Release.Name }} } }
  template:
    metadata: { labels: { app: {{ .Release.Name }} } }
    spec:
      nodeSelector: { nowhere: "true" }
      containers: [{ name: main, image: registry.invalid/none }]
"""
MORE = """
apiVersion: v1
kind: Namespace
metadata: { name: {{ .Release.Namespace }} }
---
apiVersion: lab.test/v1
kind: Belt
metadata: { name: one, labels: { fixed: chart, word: {{ .Values.word }} } }
"""


def crd(plural, origin):
    version = {"name": "v1", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.lab.test", "labels": {"from": origin}},
        "spec": {
            "group": "lab.test",
            "scope": "Namespaced",
            "names": {"kind": plural.title()[:-1], "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    }


def chart(name, *crds):
    return {
        f"{name}/Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: 1.0.0\n",
        f"{name}/values.yaml": "{ word: one, replicas: 1 }",
        f"{name}/templates/deployment.yaml": DEPLOYMENT,
        **{f"{name}/crds/{plural}.yaml": yaml.safe_dump(crd(plural, "chart")) for plural in crds},
    }


@pytest.fixture(scope="module")
def running():
    lab.require()
    files = {"outside.pem": servers.CA.pem.decode(), **chart("app"), **chart("typed", "gears", "belts")}
    with Cluster(INVENTORY, files | {"typed/templates/more.yaml": MORE}) as cluster:
        yield cluster.up()


@pytest.fixture
def cluster(running):
    running.inventory = yaml.safe_load(INVENTORY)
    return running


def given(cluster, charts, problems=()):
    cluster.inventory["charts"] = charts
    cluster.switch(cluster["box"])
    return settled(cluster, {f"chart {name}" for name in problems})


def by_hand(cluster, source, *words, check=True):
    environment = cluster.environment | {"HOME": str(cluster.folder)}
    return cluster.run(source.require() / "bin/helm", *words, env=environment, cwd=cluster.flake, check=check)


def seen(cluster, name):
    found = cluster.get(f"deployment/{name}")
    return found["metadata"]["annotations"]["word"], found["spec"]["replicas"]


def scale(cluster, *names):
    cluster.kubectl("scale", "--replicas=3", *(f"deployment/{name}" for name in names))


def local(word, **values):
    return {"path": "app", "namespace": "default", "values": {"word": word, **values}}


def test_an_upgrade_succeeds_after_kubectl_scale_whichever_helm_made_the_release(cluster):
    assert cluster["box"].succeed(f"{on_the_units_path(cluster)} version --short").startswith("v4.")
    given(cluster, {"ours": local("one"), "auto": local("one", replicas=0)})
    by_hand(cluster, HELM_3, "install", "three", "./app")
    by_hand(cluster, HELM, "install", "four", "./app")
    scale(cluster, *(names := ("ours", "three", "four")))
    stuck = by_hand(cluster, HELM, "upgrade", "four", "./app", check=False)
    assert "conflict" in stuck.stderr, "that is what Helm 4 does when left to itself"
    cluster.kubectl("autoscale", "deployment/auto", "--min=2", "--max=4")
    eventually(lambda: seen(cluster, "auto") == ("one", 2), "the autoscaler to act")

    given(cluster, {name: local("two") for name in names} | {"auto": local("two", replicas=0)})
    assert [seen(cluster, name) for name in names] == [("two", 1)] * 3
    assert seen(cluster, "auto") == ("two", 2)

    scale(cluster, "ours")
    by_hand(cluster, HELM, "rollback", "ours")
    assert seen(cluster, "ours") == ("one", 1)
    given(cluster, {name: local("two") for name in names})
    assert seen(cluster, "ours") == ("two", 1)


def on_the_units_path(cluster):
    settings = cluster["box"].succeed("systemctl show --value --property=Environment kubegen-apply").split()
    [path] = [each for each in settings if each.startswith("PATH=")]
    return cluster["box"].succeed(f"{path} command -v helm").strip()


def test_somebody_elses_crd_and_edit_of_a_custom_resource_stay(cluster):
    cluster.apply(crd("gears", "elsewhere"))
    given(cluster, {"typed": {"path": "typed", "namespace": "typed"}})
    found = [cluster.get(f"crd/{name}.lab.test")["metadata"]["labels"]["from"] for name in ("gears", "belts")]
    assert found == ["elsewhere", "chart"]
    revisions = cluster.get("--namespace=typed", "secrets", "--selector=owner=helm")["items"]
    assert len(revisions) == 1, "a chart that holds its own Namespace is installed at the first pass"

    belt = ("--namespace=typed", "belts.lab.test/one")
    cluster.kubectl("label", "--overwrite", *belt, "fixed=edited", "word=edited")
    given(cluster, {"typed": {"path": "typed", "namespace": "typed", "values": {"word": "two"}}})
    labels = cluster.get(*belt)["metadata"]["labels"]
    assert (labels["fixed"], labels["word"]) == ("edited", "two")


def test_a_host_with_helm_3_upgrades_what_helm_4_has_installed(cluster):
    box = cluster["box"]
    by_hand(cluster, HELM, "install", "older", "./app")
    scale(cluster, "older")
    box.copy_from_host(HELM_3.require() / "bin/helm", "/var/lib/helm3/helm")
    helm = "pkgs.writeShellScriptBin \"helm\" ''exec /var/lib/helm3/helm \"$@\"''"
    cluster.add_module(box, "helm3.nix", f"{{ pkgs, ... }}: {{ kubegen.manifests.helm = {helm}; }}")
    given(cluster, {"older": local("two"), "fresh": local("two")})
    assert box.succeed(f"{on_the_units_path(cluster)} version --short").startswith("v3.")
    assert [seen(cluster, name) for name in ("older", "fresh")] == [("two", 1)] * 2


@contextlib.contextmanager
def private_servers(cluster):
    described = {"apiVersion": "v2", "name": "app", "version": "1.0.0"}
    files = registry.chart_files("charts/app", servers.archive(chart("app", "pulleys")), described)
    tls = servers.tls(cluster.folder)
    with (
        cluster.serve(registry.serving(files, servers.CREDENTIALS), tls, servers.REGISTRY_PORT),
        cluster.serve(servers.repository("plain", ["1.0.0"], servers.CREDENTIALS), tls, servers.CHARTS_PORT),
    ):
        yield


def test_charts_come_from_private_servers_and_a_wrong_login_is_named(cluster):
    box, common = cluster["box"], {"version": "1.0.0", "namespace": "default", "ca": "outside.pem"}
    sources = {
        "oci": common | {"chart": f"oci://{REGISTRY}/charts/app"},
        "http": common | {"chart": "plain", "repository": f"https://{REPOSITORY}"},
    }
    login = {"credentialsFile": "/root/login"}
    right = {kind: source | login for kind, source in sources.items()}
    right["crds"] = right["oci"] | {"crdsOnly": True}
    wrong = {f"{kind}-anonymous": dict(source) for kind, source in sources.items()}
    wrong |= {f"{kind}-untrusted": {k: v for k, v in right[kind].items() if k != "ca"} for kind in sources}
    box.succeed("umask 077; cat > /root/login", stdin="puller:mistaken\n")

    with private_servers(cluster):
        problems = given(cluster, right | wrong, right | wrong)
        for kind, host in (("oci", REGISTRY), ("http", REPOSITORY)):
            assert problems[f"chart {kind}"].startswith(f"{host} refuses the login in /root/login. Correct")
            assert problems[f"chart {kind}-anonymous"].startswith(f"{host} wants a login")
            assert problems[f"chart {kind}-untrusted"].startswith(f"the certificate of {host} is not trusted")

        box.succeed("cat > /root/login", stdin=servers.CREDENTIALS + "\n")
        settled(cluster, {f"chart {name}" for name in wrong})
    assert seen(cluster, "oci") == ("one", 1)
    assert cluster.get("configmap/http")["data"]["version"] == "1.0.0"
    assert "kubegen.io/created" in cluster.get("crd/pulleys.lab.test")["metadata"]["annotations"]
    told = json.dumps(problems) + box.succeed("journalctl --unit=kubegen-apply")
    assert "mistaken" not in told
    assert servers.CREDENTIALS.partition(":")[2] not in told
