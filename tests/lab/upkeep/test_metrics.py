"""A real Prometheus finds and scrapes the programs on the hosts."""

import json
import shutil
import socket
from urllib.parse import quote

import pytest

from tests.lab.waiting import eventually
from tests.lab.workloads import manifest, pod_spec, ready_pods
from tests.site import ROOT
from tests.toolbox.sources import PROMETHEUS
from tests.unit.test_docs import blocks

pytestmark = pytest.mark.long

# For each program: its port, where it runs, and a series that it alone has.
EXPECTED = {
    "etcd": (2381, {"cp1", "cp2", "e1"}, "etcd_mvcc_db_total_size_in_bytes"),
    "kube-controller-manager": (10257, {"cp1", "cp2"}, 'leader_election_master_status{name=~".*manager"}'),
    "kube-scheduler": (10259, {"cp1", "cp2"}, "scheduler_pending_pods"),
    "kube-proxy": (10249, {"cp1", "cp2", "w1"}, "kubeproxy_sync_proxy_rules_duration_seconds_count"),
}


def prometheus(site):
    """With the manual's configuration, and no more rights than that names."""
    [configuration] = blocks(ROOT / "docs/monitoring.md", "yaml title=prometheus.yml")
    shutil.copy(PROMETHEUS.require() / "usr/bin/prometheus", site["w1"].path("/var/prometheus"))
    site["w1"].path("/var/prometheus.yml").write_text(f"global: {{ scrape_interval: 2s }}\n{configuration}")
    libraries = "$(echo /host/usr/lib/*-linux-gnu)"
    loader = f"{libraries}/ld-linux* --library-path {libraries}"
    pod = pod_spec(f"exec {loader} /host/var/prometheus --config.file=/host/var/prometheus.yml")
    read = {"resources": ["services", "pods", "endpointslices"], "verbs": ["list", "watch"]}
    rules = [
        read | {"apiGroups": ["", "discovery.k8s.io"]},
        {"nonResourceURLs": ["/metrics"], "verbs": ["get"]},
    ]
    rbac, name = "rbac.authorization.k8s.io/v1", "prometheus"
    account = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    site.apply(
        manifest("v1", "ServiceAccount", name),
        manifest(rbac, "ClusterRole", name, rules=rules),
        manifest(
            rbac,
            "ClusterRoleBinding",
            name,
            roleRef={"kind": "ClusterRole", "name": name},
            subjects=[account],
        ),
        manifest("v1", "Pod", name, spec=pod | {"nodeName": "w1", "serviceAccountName": name}),
    )
    return ready_pods(site, name, 1)[0]


def test_prometheus_scrapes_all_four_and_the_outside_cannot(site):
    pod = prometheus(site)

    def ask(path):
        return json.loads(pod.run(f"wget -q -O - 'http://127.0.0.1:9090/api/v1/{path}'"))["data"]

    def scraped():
        targets = ask("targets")["activeTargets"]
        assert [(each["scrapeUrl"], each["lastError"]) for each in targets if each["health"] != "up"] == []
        for program, (port, names, series) in EXPECTED.items():
            found = {
                (x["metric"]["job"], x["metric"]["instance"])
                for x in ask(f"query?query={quote(series)}")["result"]
            }
            assert found == {(program, f"{site[name].addresses[0]}:{port}") for name in names}
        return len(targets) == 10

    eventually(scraped, "every target to be scraped", 120, interval=3)
    site.kubectl("delete", "pod/prometheus")

    with site.outside():
        socket.create_connection((site["cp1"].addresses[0], 6443), 2).close()
        for port, names, _ in EXPECTED.values():
            for name in names:
                with pytest.raises(TimeoutError):
                    socket.create_connection((site[name].addresses[0], port), 1)
    # Nor can another node, and the two that check a token want one.
    assert site["w1"].execute("/usr/bin/curl --silent --max-time 2 http://10.0.0.11:2381/metrics")[0] == 28
    for port in (10257, 10259):
        assert "Forbidden" in site["cp1"].succeed(f"/usr/bin/curl -sk https://10.0.0.11:{port}/metrics")
