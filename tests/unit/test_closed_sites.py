"""Tests mirrors for charts and images, the list of what to mirror, and manifests from folders."""

import json
import tomllib

import pytest

from kubegen.project import Project, images
from kubegen_node.containers.registries import Settings
from kubegen_node.containers.registries import main as write_registries
from tests.lab.addons.servers import CA
from tests.site import described


def config_map(name):
    return f"{{ apiVersion: v1, kind: ConfigMap, metadata: {{ name: {name} }} }}\n"


@pytest.fixture
def apps(site):
    files = {"b.yaml": "b", "a.YML": "a", "deep/c.yaml": "c", ".#a.yaml": "hidden", ".git/d.yaml": "hidden"}
    for path, name in files.items():
        (site / f"my apps/{path}").parent.mkdir(parents=True, exist_ok=True)
        (site / f"my apps/{path}").write_text(config_map(name))
    (site / "my apps/README.md").write_text("# Not a manifest")
    (site / "my apps/deep/up").symlink_to("..")
    (site / "top.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": []}))
    (site / "top.yaml").write_text(config_map("top"))
    return site


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("my apps", "abc"),
        ("./my apps/", "abc"),
        ("'my apps/*.yaml'", "b"),
        ("'my*/de*/*.yaml'", "c"),
        ("'*.yaml'", ["top"]),
        ("[top.yaml, my apps/deep/c.yaml]", ["top", "c"]),
    ],
)
def test_a_folder_or_a_pattern_stands_for_its_files_in_order(apps, written, names):
    apps.write(described(f"manifests: {{ apps: {written} }}"))
    objects = Project.open(apps.folder).inventory.attachments.manifests["apps"]
    assert [item["metadata"]["name"] for item in objects] == list(names)


def test_a_new_file_in_the_folder_is_a_change(apps):
    apps.write(described("manifests: { apps: my apps }")).render()
    (apps / "my apps/new.yaml").write_text(config_map("new"))
    apps.run("render", "--check", status=1)


@pytest.mark.parametrize(
    ("written", "file", "complaint"),
    [
        ("'my apps/*.jsn'", None, "my apps/*.jsn has no .yaml, .yml or .json file"),
        ("my apps", "values.yaml", "my apps/values.yaml: a map is not a Kubernetes object"),
        ("my apps", "kustomization.yaml", "kubectl kustomize"),
    ],
)
def test_what_is_wrong_with_a_folder_is_named(apps, written, file, complaint):
    if file:
        (apps / "my apps" / file).write_text("replicas: 2")
    assert complaint in apps.write(described(f"manifests: {{ apps: {written} }}")).refuses("render")


def test_a_preset_comes_from_another_repository_with_that_registrys_login(site):
    (site / "ca.pem").write_bytes(CA.pem)
    top = """
        addons: { traefik: { gateway: true, repository: "oci://registry.example.org/charts/" } }
        charts: { own: { repository: "https://registry.example.org", version: 1.0.0 } }
        registries: { registry.example.org: { ca: ca.pem, credentialsFile: /run/pull } }
    """
    charts = Project.open(site.write(described(top)).folder).cluster().charts
    assert list(charts).index("traefik-crds") < list(charts).index("traefik")
    for name in ("traefik-crds", "traefik"):
        assert charts[name].source(name) == (f"oci://registry.example.org/charts/{name}", None)
        assert (charts[name].ca, charts[name].credentials_file) == ("ca.pem", "/run/pull")
    assert (charts["own"].ca, charts["own"].credentials_file) == (None, None)


def test_the_mirror_for_all_also_serves_a_registry_that_has_only_a_login(tmp_path):
    (tmp_path / "pull").write_text("me:secret")
    plain = {"mirrors": [], "ca": None, "credentialsFile": None}
    registries = {
        "*": plain | {"mirrors": ["https://mirror.example.org"], "ca": "/ca.pem"},
        "ghcr.io": plain | {"credentialsFile": str(tmp_path / "pull")},
        "own-ca.example.org": plain | {"ca": "/other.pem"},
        "quay.io": plain | {"mirrors": ["https://other.example.org"]},
    }
    write_registries(Settings(registries, tmp_path))
    hosts = {path.parent.name: tomllib.loads(path.read_text())["host"] for path in tmp_path.glob("hosts/*/*")}
    assert hosts["_default"] == hosts["own-ca.example.org"]
    assert hosts["ghcr.io"] == {}
    assert hosts["_default"]["https://mirror.example.org"]["ca"] == "/ca.pem"
    assert list(hosts["quay.io"]) == ["https://other.example.org"]
    k3s = json.loads((tmp_path / "k3s.json").read_text())
    assert k3s["mirrors"]["*"] == {"endpoint": ["https://mirror.example.org"]}
    assert "*" not in k3s["configs"]


@pytest.mark.parametrize(
    ("written", "whole"),
    [
        ("nginx", "docker.io/library/nginx:latest"),
        ("docker.io/traefik:v3", "docker.io/library/traefik:v3"),
        ("team/app@sha256:00", "docker.io/team/app@sha256:00"),
        ("localhost:5000/app", "localhost:5000/app:latest"),
    ],
)
def test_an_images_whole_name(written, whole):
    assert images.in_full(written) == whole


def test_the_images_of_presets_and_manifests_are_listed_without_helm(site):
    top = """
        addons: { localStorage: true, metricsServer: true }
        manifests:
          secret: { hostFile: /run/more.yaml }
          job:
            apiVersion: batch/v1
            kind: Job
            metadata: { name: job }
            spec:
              template: { spec: { initContainers: [{ image: alpine }], containers: [{ image: a.org/b:1 }] } }
    """
    site.environment["PATH"] = ""
    result = site.write(described(top)).run("show", "--images")
    assert result.stdout.split() == [
        "a.org/b:1",
        "docker.io/library/alpine:latest",
        "docker.io/library/busybox:1.37.0",
        "docker.io/rancher/local-path-provisioner:v0.0.37",
        "registry.k8s.io/metrics-server/metrics-server:v0.8.1",
    ]
    assert "also the chart metrics-server 3.13.1" in result.stderr and "/run/more.yaml" in result.stderr
    site.edit("metricsServer: true", "metricsServer: { version: 3.12.0 }")
    assert "chart metrics-server: helm is not on the PATH" in site.run("show", "--images", status=1).stderr
