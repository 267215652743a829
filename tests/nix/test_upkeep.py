"""The quota, the uploads and the metrics evaluate with real nixpkgs, and are off unless written."""

import json
import shutil
import subprocess

import pytest
import yaml

from tests.site import ROOT, described, example
from tests.toolbox import nix, program
from tests.unit.test_docs import blocks

from . import flakes

SEEN = """builtins.mapAttrs (_: host: with host.config; {{
  {whole}
  units = builtins.attrNames systemd.units;
  etcd = systemd.services.etcd.environment or {{ }};
  inherit (kubegen) sockets;
  objects = kubegen.manifests.objects.kubegen-metrics or [ ];
  k3s = kubegen.k3s.settings // builtins.mapAttrs (_: program: program.flags) kubegen.programs;
}}) {{ inherit (hosts) {names}; }}"""


def hosts(factory, inventory, *names, whole=False):
    site = flakes.rendered(factory, inventory, {"operator.pub": (ROOT / "examples/operator.pub").read_text()})
    expression = SEEN.format(names=" ".join(names), whole="whole = system host;" * whole)
    return list(flakes.evaluate(site.folder, expression).values())


def targets(host):
    slices = (each for each in host["objects"] if each["kind"] == "EndpointSlice")
    return {x["metadata"]["name"]: [a for each in x["endpoints"] for a in each["addresses"]] for x in slices}


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    return hosts(tmp_path_factory, example("production"), "planes-0", "rack-b-1", whole=True)


def test_the_production_example_evaluates_whole(production):
    plane, worker = production
    assert plane["whole"]["warnings"] == worker["whole"]["warnings"] == []
    assert plane["etcd"]["ETCD_QUOTA_BACKEND_BYTES"] == str(4 * 2**30)
    own = {"kubegen-defragment.timer", "kubegen-upload.service"}
    assert own <= set(plane["units"]) and own.isdisjoint(worker["units"])
    assert [len(each) for each in targets(plane).values()] == [3, 3, 7, 3]
    [script] = flakes.texts(plane["whole"]["derivation"], "kubegen-upload").values()
    assert "https_proxy=http://proxy.example.org:3128" in script


def test_without_the_keys_nothing_is_added(tmp_path_factory):
    [host] = hosts(tmp_path_factory, described(), "cp1")
    assert not [unit for unit in host["units"] if "defragment" in unit or "upload" in unit]
    assert host["objects"] == host["sockets"]["etcd-metrics"] == []
    assert host["sockets"]["kube-scheduler"] == [{"address": "127.0.0.1", "port": 10259}]
    assert "ETCD_QUOTA_BACKEND_BYTES" not in host["etcd"]


def test_k3s_on_ipv6_gets_its_own_settings(tmp_path_factory):
    top = "distribution: k3s\nmetrics: true\netcd: { quota: 3GiB }"
    nodes = ("cp1: { role: control-plane, address: '2001:db8::11' }", "w1: { address: '2001:db8::21' }")
    [host] = hosts(tmp_path_factory, described(top, *nodes), "cp1")
    assert host["k3s"]["etcd"] == {"quota-backend-bytes": 3 * 2**30}
    assert host["k3s"]["etcd-expose-metrics"] is True
    assert host["k3s"]["kube-scheduler"] == {"bind-address": "::"}
    assert host["sockets"]["kube-proxy-metrics"] == [{"address": "::", "port": 10249}]
    assert targets(host)["kube-proxy-metrics-0"] == ["2001:db8::11", "2001:db8::21"]


@pytest.mark.long
def test_a_slice_has_at_most_the_thousand_endpoints_that_the_api_takes(tmp_path_factory):
    top = "metrics: true\nnetwork: { pods: 10.128.0.0/9 }\n"
    top += "pools: { w: { count: 1000, firstAddress: 10.0.0.2/16 } }"
    [host] = hosts(tmp_path_factory, described(top, "cp1: { role: master, address: 10.0.0.1/16 }"), "cp1")
    assert [len(each) for name, each in targets(host).items() if "proxy" in name] == [1000, 1]


def test_metrics_need_the_firewall(tmp_path_factory):
    site = flakes.rendered(tmp_path_factory, described("metrics: true"))
    off = "failures (extended hosts.cp1 { networking.firewall.enable = false; })"
    [failure] = flakes.evaluate(site.folder, off)
    assert "anybody could read" in failure


def test_the_manuals_values_point_the_real_chart_at_our_services(production, tmp_path):
    [inventory] = map(yaml.safe_load, blocks(ROOT / "docs/monitoring.md", "yaml"))
    [(name, release)] = inventory["charts"].items()
    if not (source := nix.INPUTS / "charts" / f"{name}-{release['version']}").is_dir():
        pytest.skip(f"no chart at {source}")
    # Grafana and the exporters are charts of their own, and have no part in this.
    chart = shutil.copytree(source, tmp_path / name, ignore=shutil.ignore_patterns("charts", "Chart.lock"))
    (chart / "Chart.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((source / "Chart.yaml").read_text()) | {"dependencies": []})
    )
    values = release["values"] | {
        each: {"enabled": False} for each in ("grafana", "nodeExporter", "kubeStateMetrics")
    }
    command = [program("helm"), "template", name, chart, "--values=-", "--kube-version=1.36.0"]
    text = subprocess.run(
        command, input=json.dumps(values), capture_output=True, text=True, check=True
    ).stdout
    made = [item for item in yaml.load_all(text, yaml.CBaseLoader) if item]

    [prometheus] = (item for item in made if item["kind"] == "Prometheus")
    assert prometheus["spec"]["serviceDiscoveryRole"] == "EndpointSlice"
    monitors = [item["spec"] for item in made if item["kind"] == "ServiceMonitor"]
    schemes = {}
    for service in (each for each in production[0]["objects"] if each["kind"] == "Service"):
        labels = service["metadata"]["labels"]
        [monitor] = (each for each in monitors if each["selector"]["matchLabels"].items() <= labels.items())
        [endpoint] = monitor["endpoints"]
        assert monitor["namespaceSelector"]["matchNames"] == [service["metadata"]["namespace"]]
        assert endpoint["port"] == service["spec"]["ports"][0]["name"]
        schemes[labels[monitor["jobLabel"]]] = endpoint.get("tlsConfig", {}).get("insecureSkipVerify", "http")
    assert schemes == {
        "etcd": "http",
        "kube-proxy": "http",
        "kube-scheduler": "true",
        "kube-controller-manager": "true",
    }
    rules = json.dumps([item for item in made if item["kind"] == "PrometheusRule"])
    assert all(f'job=\\"{job}\\"' in rules for job in schemes if job != "etcd") and ".*etcd.*" in rules
