"""What each old tool's files come to."""

import re

import pytest

from tests.site import ROOT
from tests.unit.importing.origins import SETS

TALOS = "talos/talconfig.yaml"
VARIABLES = "kubespray/group_vars/k8s_cluster/cluster.yml"


def ranges(cluster):
    return [*map(str, cluster.network.pods), *map(str, cluster.network.services)]


def machines(cluster):
    return {node.name: (node.role, str(node.address), node.runs_etcd) for node in cluster.nodes}


def taints(node):
    return [(each.key, each.value, each.effect) for each in node.taints]


@pytest.mark.parametrize("name", SETS)
def test_a_whole_source_renders_and_leaves_the_workloads_alone(old, name):
    said = old.run(*SETS[name])
    assert "It is valid." in said
    old.site.run(*re.search(r"`kubegen (validate -i \S+)`", said)[1].split(), "--strict")
    old.site.render("--no-keys")
    spec = old.cluster.spec
    assert (spec.cni, spec.network.policy, spec.addons.model_fields_set) == ("none", None, set())


def test_talhelper(old):
    said = old.run(TALOS)
    cluster, api = old.cluster, old.cluster.spec.api_server
    assert (cluster.name, str(cluster.version), cluster.server) == (
        "lab",
        "1.36",
        "https://api.example.org:6443",
    )
    assert (ranges(cluster), cluster.spec.network.domain) == (
        ["10.32.0.0/16", "10.96.0.0/12"],
        "lab.example.org",
    )
    assert machines(cluster) == {
        "cp1": ("control-plane", "192.0.2.11", True),
        "w1": ("worker", "192.0.2.21", False),
    }
    assert api.extra_args == {
        "anonymous-auth": ("false",),
        "service-account-issuer": ("https://api.example.org:6443",),
        "api-audiences": ("https://api.example.org:6443",),
        "event-ttl": ("2h",),
    }
    assert (list(map(str, api.vip)), api.extra_sans) == (["192.0.2.10"], ("api.lab.example.org",))
    assert api.admission.settings["PodSecurity"]["defaults"]["enforce"] == "baseline"
    worker = cluster.node("w1")
    assert (worker.labels, taints(worker)) == ({"tier": "1.10"}, [("dedicated", "storage", "NoSchedule")])
    assert worker.settings.kubelet.settings == {"seccompDefault": True, "maxPods": 200}
    assert (worker.settings.sysctls, worker.settings.kernel_modules) == (
        {"vm.max_map_count": 262144},
        ("nvme_tcp",),
    )
    assert cluster.spec.registries["docker.io"].mirrors == ("https://mirror.example.org",)
    assert f"{old.line(TALOS, 'time.example.org')}: machine.time.servers" in said
    assert f"{old.line(TALOS, 'no-such-flag')}: cluster.apiServer.extraArgs.no-such-flag" in said
    assert "patches/registries.yaml:" in said


def test_talos_install_disk_needs_only_a_key_once_it_is_turned_on(old):
    old.run(TALOS)
    old.site.write(re.sub(r"(?m)^    # ", "    ", old.text.replace("    # Talos'", "#")))
    assert "nobody could log in" in old.site.refuses("validate")
    (old.site / "me.pub").write_text((ROOT / "examples/operator.pub").read_text())
    old.site.edit("\ndefaults:\n", "\ndefaults:\n  ssh: { authorizedKeys: me.pub }\n")
    assert old.cluster.node("cp1").settings.machine.install_disk == "/dev/sda"


@pytest.mark.parametrize(
    "patch",
    [
        "[{ op: remove, path: /cluster/apiServer/admissionControl }]",
        "cluster: { apiServer: { admissionControl: { $$patch: delete } } }",
    ],
)
def test_a_talos_patch_takes_pod_security_away(old, patch):
    old.edit(TALOS, "patches:\n", f"patches:\n  - |\n    {patch}\n").run(TALOS)
    assert old.cluster.spec.api_server.admission.settings == {}


def test_a_talos_patch_that_cannot_be_read_is_named(old):
    (old.site / "talos/patches/registries.yaml").unlink()
    assert f"Check the patch at {TALOS}:{old.line(TALOS, '@patches')}" in old.run(TALOS)


def test_k0sctl(old):
    said = old.run("k0sctl.yaml")
    cluster, spec = old.cluster, old.cluster.spec
    assert ranges(cluster) == ["10.244.0.0/16", "10.100.0.0/16"]
    assert machines(cluster) == {
        "controller-1": ("control-plane", "192.0.2.11", True),
        "w1": ("worker", "192.0.2.21", False),
    }
    for flag in ("service-account-issuer", "api-audiences"):
        assert spec.api_server.extra_args[flag] == ("https://kubernetes.default.svc",)
    oidc = spec.api_server.oidc
    assert (oidc.username_prefix, oidc.groups_claim) == ("https://login.example.org#", "")
    ssh, worker = cluster.node("controller-1").settings.ssh, cluster.node("w1")
    assert (ssh.host, ssh.user, ssh.port) == ("gate.example.org", "admin", 2222)
    assert worker.labels == {"tier": "web", "zone": "a"}
    assert worker.settings.kubelet.extra_args == {"max-pods": ("150",)}
    assert "kubelet-extra-args.root-dir" in said
    assert (spec.proxy.http, spec.proxy.https) == ("http://proxy.example.org:3128", None)
    assert {name: chart.values for name, chart in spec.charts.items()} == {
        "web": {"replicas": 2, "debug": False}
    }
    assert spec.kube_proxy.settings == {"mode": "iptables"}


def test_a_k0s_worker_gets_its_name_from_its_node_and_from_nowhere_else(old):
    said = old.edit("k0sctl.yaml", "      hostname: w1\n", "").run("k0sctl.yaml")
    assert "Replace each FILL_IN_<number>" in said
    assert "FILL_IN_2" in old.site.refuses("validate")
    (old.site / "cluster.yaml").unlink()
    old.run("k0sctl.yaml", "nodes.yaml")
    assert set(machines(old.cluster)) == {"cp1", "w1"}
    assert old.cluster.node("w1").labels == {"tier": "web", "zone": "a", "disk": "ssd"}


def test_k0s_without_etcd_has_no_snapshot_to_bring_its_pod_network(old):
    said = old.edit("k0sctl.yaml", "        network:", "        storage: { type: kine }\n        network:")
    assert "no etcd snapshot" in said.run("k0sctl.yaml")
    assert old.cluster.spec.runs_kube_router


def test_kubeadm(old):
    said = old.run("kubeadm.yaml")
    cluster, spec = old.cluster, old.cluster.spec
    assert (cluster.name, cluster.server) == ("office", "https://api.example.org:8443")
    assert ranges(cluster) == ["10.64.0.0/16", "10.96.0.0/12"]
    assert (spec.network.node_mask.ipv4, spec.network.node_ports) == (23, (20000, 22767))
    assert spec.api_server.extra_args == {
        "service-account-issuer": ("https://new.example.org", "https://old.example.org"),
        "feature-gates": ("ContainerStopSignals=true",),
    }
    assert "DenyServiceExternalIPs" in spec.api_server.admission.enable
    assert (spec.keys.algorithm, spec.keys.leaf_days, spec.etcd.quota) == ("rsa-4096", 730, 2**32)
    assert (taints(cluster.node("cp1")), taints(cluster.node("w1"))) == (
        [],
        [("dedicated", "batch", "NoExecute")],
    )
    kubelet = cluster.node("w1").settings.kubelet
    assert kubelet.configuration() == {"maxPods": 300, "systemReserved": {"cpu": "1"}}
    assert spec.kube_proxy.settings == {"mode": "ipvs"}
    for advice, flag in (
        ("LongGone", "feature-gates"),
        ("`apiServer.auditPolicy`", "audit-policy-file"),
        ("file or folder of the old host", "tracing-config-file"),
        ("follows from the nodes' names", "etcd-servers"),
    ):
        (entry,) = (each for each in said.split(" - ") if advice in each)
        assert f"{old.line('kubeadm.yaml', flag)}: apiServer.extraArgs.{flag}" in entry


def test_kubeadms_configmap_has_no_nodes(old):
    said = old.run("configmap.yaml")
    assert "do not list the cluster's nodes" in said
    assert "It is not valid" in said
    assert f"configmap.yaml:{old.line('configmap.yaml', 'imageRepository')}: imageRepository" in said
    old.site.edit("FILL_IN_1:", "cp1:").edit("address: FILL_IN", "address: 192.0.2.11")
    assert old.cluster.spec.api_server.extra_args == {"event-ttl": ("3h",)}


def test_nodes_give_roles_addresses_labels_taints_and_a_missing_version(old):
    old.edit("configmap.yaml", "v1.36.2", "stable").run("nodes.yaml", "configmap.yaml")
    cluster, worker = old.cluster, old.cluster.node("w1")
    assert str(cluster.version) == "1.36"
    assert machines(cluster) == {
        "cp1": ("control-plane", "192.0.2.11", True),
        "w1": ("worker", "192.0.2.21", False),
    }
    assert (worker.labels, taints(worker)) == ({"disk": "ssd"}, [("gpu", "", "NoSchedule")])
    assert worker.settings.system == "aarch64-linux"


@pytest.mark.parametrize("source", ["kubespray", "kubespray/inventory.ini"])
def test_kubespray_in_ini(old, source):
    said = old.run(source)
    cluster, spec = old.cluster, old.cluster.spec
    assert (cluster.name, spec.network.domain) == ("plant-example-org", "plant.example.org")
    assert (ranges(cluster), cluster.server) == (
        ["10.233.64.0/18", "10.233.0.0/18"],
        "https://api.example.org:8443",
    )
    assert machines(cluster) == {
        "cp1": ("control-plane", "192.0.2.11", False),
        "store": ("etcd", "192.0.2.31", True),
        "w01": ("worker", "192.0.2.21", False),
        "w02": ("worker", "192.0.2.22", False),
    }
    assert [cluster.node(name).settings.kubelet.settings["maxPods"] for name in ("w01", "w02")] == [70, 80]
    assert cluster.node("w02").labels == {"tier": "web"}
    assert spec.kube_proxy.settings == {"mode": "ipvs", "ipvs": {"strictARP": True}}
    assert (spec.feature_gates, spec.network.node_ports) == ({"ContainerStopSignals": True}, (31000, 32000))
    assert spec.defaults.ssh.user == "admin"
    assert [cluster.node(name).settings.sysctls for name in ("cp1", "store")] == [{"vm.swappiness": 0}, {}]
    assert "left out: bastion" in said
    assert "encrypts its Secrets" in said


def test_kubespray_in_yaml_with_both_families(old):
    old.run("hosts.yaml")
    cluster = old.cluster
    assert ranges(cluster)[1::2] == ["fd85:ee78:d8a6:8607::1:0/112", "fd85:ee78:d8a6:8607::1000/116"]
    assert (cluster.spec.network.node_mask.ipv6, cluster.spec.kube_proxy.enable) == (120, False)
    assert (taints(cluster.node("node1")), taints(cluster.node("node2"))) == (
        [],
        [("slow", "yes", "PreferNoSchedule")],
    )


@pytest.mark.parametrize(
    ("source", "file", "written", "instead", "gap"),
    [
        (TALOS, TALOS, "v1.36.1", "${VERSION}", "kubernetesVersion"),
        (TALOS, TALOS, "[10.32.0.0/16]", '["${PODS}"]', "network.pods"),
        (TALOS, TALOS, "ipAddress: 192.0.2.21", "ipAddress: w1.example.org", "nodes.w1.address"),
        (TALOS, TALOS, "api.example.org:6443", "${HOST}:6443", "apiServer.endpoint"),
        (TALOS, TALOS, "api.example.org:6443", "${HOST}:6443", "apiServer.extraArgs.service-account-issuer"),
        (TALOS, TALOS, "lab.example.org", "ENC[AES256_GCM,data:hush,type:str]", "network.domain"),
        ("k0sctl.yaml", "k0sctl.yaml", "name: shop", 'name: "+++"', "name"),
        ("kubeadm.yaml", "kubeadm.yaml", "podSubnet: 10.64.0.0/16, ", "", "network.pods"),
        ("kubespray", VARIABLES, "kube_version: v1.36.1", "", "kubernetesVersion"),
        ("kubespray", VARIABLES, '"31000-32000"', '"{{ low }}-32000"', "network.nodePorts"),
    ],
)
def test_what_the_files_do_not_tell_is_not_guessed(old, source, file, written, instead, gap):
    said = old.edit(file, written, instead).run(source)
    assert f"Fill in `{gap}`" in said
    assert "It is not valid" in said
    assert f"error: {gap}" in old.site.refuses("validate")


@pytest.mark.parametrize(
    ("version", "task"), [("1.28", "Upgrade the old cluster"), ("1.33", "would be built from source")]
)
def test_an_older_version_stays_and_gets_a_task(old, version, task):
    assert task in old.edit("kubeadm.yaml", "v1.36.2", f"v{version}.2").run("kubeadm.yaml")
    assert f'kubernetesVersion: "{version}"' in old.text
