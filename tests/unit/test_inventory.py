"""What people type keeps the meaning that they see."""

import json
from ipaddress import ip_address, ip_network

import jsonschema
import pytest
import yaml

import kubegen
from kubegen.loading import json_schema
from tests.site import CP, ROOT, W1, Site, cluster_of, described, example, snapshot
from tests.unit.machines.inventories import KEY

AS_TYPED = (ROOT / "tests/fixtures/as-typed.yaml").read_text()


def test_text_stays_as_typed():
    cluster = cluster_of(AS_TYPED)
    assert [node.name for node in cluster.nodes] == ["007", "no"]
    bond, no = cluster.nodes
    assert no.address == ip_address("2001::1")
    assert (
        no.labels.items() >= {"backup": "no", "release": "1.10", "rack": "010", "since": "2024-01-01"}.items()
    )
    assert bond.labels == {"node-role.kubernetes.io/worker": ""}
    assert bond.taints == (("spot", "true", "PreferNoSchedule"),)
    assert cluster.server == "https://api.typed.example.org:6443"


@pytest.mark.parametrize(("written", "minor"), [("1.30", 30), ("v1.36.4", 36), ("v1.35.6+k3s1", 35)])
def test_versions(written, minor):
    assert cluster_of(described(f"kubernetesVersion: {written}")).version == (1, minor)


def test_settings_follow_yaml_1_2():
    written = "{ a: no, b: 010, c: 0o10, d: 1.10, e: 2024-01-01, f: 12:34, g: True, h: '1', i: 1e3, j: ~ }"
    settings = cluster_of(described(f"kubeProxy: {{ settings: {written} }}")).spec.kube_proxy.settings
    assert (
        json.dumps(list(settings.values()))
        == '["no", 10, 8, 1.1, "2024-01-01", "12:34", true, "1", 1000.0, null]'
    )


def test_a_manifests_mode_is_octal_as_for_kubectl():
    cluster = cluster_of(
        described("manifests: { m: { apiVersion: v1, kind: X, metadata: { name: x }, mode: 0644 } }")
    )
    assert cluster.inventory.attachments.manifests["m"][0]["mode"] == 0o644


@pytest.mark.parametrize(
    ("written", "role"),
    [(word, "control-plane") for word in ("controlplane", "Master", "SERVER", "Control-Plane")]
    + [("agent", "worker"), ("Etcd", "etcd")],
)
def test_roles(written, role):
    assert (
        cluster_of(described("", CP, f"n: {{ role: {written}, address: 192.0.2.5 }}")).node("n").role == role
    )


HA = example("ha") + "x-note: grüße 🚀\n"
AS_JSON = json.dumps(yaml.safe_load(HA), indent="\t")
SAVED = {
    "bom": b"\xef\xbb\xbf" + HA.encode(),
    "crlf": HA.replace("\n", "\r\n").encode(),
    "utf-16": HA.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": b"\xfe\xff" + HA.encode("utf-16-be"),
    "json": AS_JSON.encode(),
    "document markers": f"---\n{HA}...\n".encode(),
    "reordered": yaml.safe_dump(
        {
            key: dict(reversed(v.items())) if isinstance(v, dict) else v
            for key, v in reversed(yaml.safe_load(HA).items())
        },
        sort_keys=False,
    ).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_however_it_is_saved_the_output_is_the_same(site, form):
    site.write(HA).render("--no-keys")
    other = Site(site.home, "other")
    (other / "cluster.yaml").write_bytes(SAVED[form])
    other.render("--no-keys")
    assert snapshot(other.folder) | {"cluster.yaml": b""} == snapshot(site.folder) | {"cluster.yaml": b""}


def test_later_levels_win_maps_merge_lists_replace_and_null_removes():
    cluster = cluster_of(
        described(
            """
            defaults:
              labels: [a=1, b=1, c=1]
              taints: { t: NoSchedule, u: "v:NoExecute" }
              persistence: /disk
              firewall: { allow: [80, 443] }
              kubelet:
                systemReserved: { cpu: 1, memory: 1Gi }
                kubeReserved: { cpu: 1 }
                extraArgs: [--v=2, --vmodule=a=1, --vmodule=b=2, --seccomp-default]
                settings: { unread: { a: 1, b: 1 } }
            pools:
              p:
                labels: { b: 2, c: null }
                taints: [t:NoExecute, t:PreferNoSchedule]
                firewall: { allow: 22 }
                kubelet: { systemReserved: { memory: 2Gi }, settings: { unread: { b: 2 } } }
            """,
            CP,
            "w1: { pool: p, address: 192.0.2.21, persistence: null, taints: { u: null }, labels: ,"
            " kubelet: { kubeReserved: null, extraArgs: { v: null } } }",
        )
    )
    node = cluster.node("w1")
    kubelet = node.settings.kubelet
    assert node.labels == {"a": "1", "b": "2"}
    assert node.taints == (("t", "", "NoExecute"), ("t", "", "PreferNoSchedule"))
    assert [opening.port for opening in node.settings.firewall.allow] == [(22, 22)]
    assert (kubelet.system_reserved.cpu, kubelet.system_reserved.memory) == ("1", "2Gi")
    assert kubelet.kube_reserved.cpu is None
    assert kubelet.extra_args == {"v": None, "vmodule": ("a=1", "b=2"), "seccomp-default": ("true",)}
    assert kubelet.settings == {"unread": {"a": 1, "b": 2}}
    assert (node.key_dir, cluster.node("cp1").key_dir) == ("/var/lib/kubegen/keys", "/disk/keys")


def test_a_merge_key_yields_to_the_maps_own_keys():
    text = described(
        "x-a: &a { role: master, domain: a.example }", "n: { domain: b.example, <<: *a, address: 192.0.2.1 }"
    )
    (node,) = cluster_of(text).nodes
    assert (node.role, node.settings.domain) == ("control-plane", "b.example")


def test_a_pool_counts_up_and_an_entry_adds_to_one_of_its_nodes():
    pools = 'pools: { p: { role: master, count: 3, firstAddress: ["2001:db8::ff/64", 192.0.2.9] } }'
    cluster = cluster_of(described(pools, "p-1: { labels: { a: b } }"))
    assert [str(node.address) for node in cluster.nodes] == ["2001:db8::ff", "2001:db8::100", "2001:db8::101"]
    assert ["a" in node.labels for node in cluster.nodes] == [False, True, False]
    assert cluster.network.pods == (ip_network("fd00:10:244::/56"), ip_network("10.244.0.0/16"))


@pytest.mark.parametrize(
    ("top", "nodes", "tainted"),
    [("", [CP], False), ("", [CP, W1], True), ("defaults: { schedulable: yes }", [CP, W1], False)],
)
def test_a_control_plane_runs_pods_only_without_workers_unless_told(top, nodes, tainted):
    assert bool(cluster_of(described(top, *nodes)).node("cp1").taints) == tainted


@pytest.mark.parametrize(
    ("api", "server"),
    [
        ("{}", "https://192.0.2.11:6443"),
        ("{ vip: 192.0.2.10 }", "https://192.0.2.10:6443"),
        ("{ vip: 192.0.2.10, endpoint: 'api.example.org:443' }", "https://api.example.org:443"),
        ("{ endpoint: '2001:db8::1' }", "https://[2001:db8::1]:6443"),
        ("{ endpoint: 'https://[2001:db8::1]:8443/' }", "https://[2001:db8::1]:8443"),
    ],
)
def test_the_server_for_people(api, server):
    assert cluster_of(described(f"apiServer: {api}")).server == server


def test_an_even_number_of_members_is_only_a_warning(site):
    site.write(described("", CP, "cp2: { role: control-plane, address: 192.0.2.12 }"))
    assert "cluster.yaml:3: warning: nodes: 2 etcd members" in site.run("validate").output


def test_the_json_schema_takes_the_examples_and_no_misspelling():
    validator = jsonschema.Draft202012Validator(json_schema())
    validator.check_schema(validator.schema)
    for file in (ROOT / "examples").glob("*.yaml"):
        validator.validate(yaml.safe_load(file.read_text()))
    validator.validate(
        yaml.safe_load(described("x-a: 1\ndefaults: { labels: [a=b], firewall: { allow: 80 } }"))
    )
    assert not validator.is_valid(yaml.safe_load(described("defaults: { lables: {} }")))
    assert not validator.is_valid(yaml.safe_load(described("network: { cni: weave }")))


def replaced(defaults, pool, node=""):
    top = f"defaults: {{ {defaults} }}\npools:\n  web: {{ {pool} }}"
    return cluster_of(
        described(top, CP.replace(".11", ".11/24"), f"w1: {{ address: 192.0.2.21/24, pool: web, {node} }}")
    )


def test_a_list_that_drops_inherited_entries_keeps_its_meaning_and_says_so():
    inherited = "firewall: { allow: [9100, 443, { port: 53-54, protocol: udp, from: pods }] }"
    cluster = replaced(inherited, "firewall: { allow: [80, { port: 443 }] }")
    assert [opening.port for opening in cluster.node("w1").settings.firewall.allow] == [(80, 80), (443, 443)]
    assert list(map(str, cluster.warnings)) == [
        "cluster.yaml:4: warning: pools.web.firewall.allow: this list replaces the one under `defaults` "
        "(line 2), and so drops 9100/tcp, 53-54/udp from pods\n    Repeat here what you want to keep. "
        "If you mean to drop it, add `replaces: [firewall.allow]` under `web`."
    ]


@pytest.mark.parametrize(
    ("defaults", "pool", "node", "words"),
    [
        ("storage: nfs", "", "storage: longhorn", "under `defaults` (line 2), and so drops nfs"),
        (
            "kernelModules: a",
            "kernelModules: [a, b]",
            "kernelModules: a",
            "`pools.web` (line 4), and so drops b",
        ),
        (
            "kubelet: { extraMounts: { source: /a, target: /mnt/a } }",
            "kubelet: { extraMounts: { source: /b, target: /mnt/b } }",
            "",
            "drops the mount at /mnt/a",
        ),
        (
            f"machine: {{}}, gateway: 192.0.2.1, ssh: {{ authorizedKeys: {KEY} a }}",
            f"ssh: {{ authorizedKeys: {KEY} b }}",
            "",
            "the key on line 2",
        ),
        ("storage: nfs", "storage: [longhorn, nfs]", "", None),
        ("storage: nfs", "storage: []", "storage: longhorn", None),
        ("firewall: { allow: 1 }", "firewall: null", "firewall: { allow: 2 }", None),
        ("storage: nfs", "storage: longhorn, replaces: storage", "", None),
        ("storage: nfs, replaces: [storage]", "replaces: modules", "storage: longhorn", None),
        ("storage: nfs", "storage: longhorn, replaces: modules", "", "drops nfs"),
    ],
)
def test_each_list_that_reads_like_an_addition_warns_unless_that_is_meant(defaults, pool, node, words):
    messages = [
        warning.message
        for warning in replaced(defaults, pool, node).warnings
        if "replaces" in warning.message
    ]
    assert [words in message for message in messages] == ([True] if words else [])


def test_no_is_false_in_values_and_still_a_name_in_the_inventory():
    chart = (
        "charts: { a: { chart: 'oci://example.org/a', version: 1.0.0, values: { enabled: no, on: 1_000 } } }"
    )
    cluster = cluster_of(
        described(chart, "no: { role: control-plane, address: 192.0.2.11, labels: { y: off } }")
    )
    assert cluster.charts["a"].values == {"enabled": False, "true": 1000}
    assert (cluster.nodes[0].name, cluster.nodes[0].labels["y"]) == ("no", "off")


def test_two_keys_that_are_one_to_helm_are_refused(site):
    site.write(described("addons: { traefik: { values: { yes: 1, on: 2 } } }"))
    assert "on and another key here both mean true" in site.refuses("validate")


@pytest.mark.parametrize("content", ["", "# nothing\n", "---\n---\n", "null"])
@pytest.mark.parametrize("named", ["apps/a.yaml", "apps"])
def test_a_manifest_file_that_has_become_empty_is_refused(site, content, named):
    (site / "apps").mkdir()
    (site / "apps/a.yaml").write_text(content)
    (site / "apps/b.yaml").write_text("{ apiVersion: v1, kind: Namespace, metadata: { name: b } }")
    assert "holds no object" in site.write(described(f"manifests: {{ apps: {named} }}")).refuses("validate")


def test_a_wrong_lock_does_not_spoil_the_inventory_for_the_next_call(site):
    site.write(described()).render("--no-keys")
    project = kubegen.Project.open(site.folder)
    with pytest.raises(kubegen.KubegenError):
        kubegen.derive(project.inventory, project.lock().model_copy(update={"name": "other"}))
    assert kubegen.derive(project.inventory, project.lock()).name == "demo"
