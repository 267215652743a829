"""How another tool's snapshot is told from ours, and judged. The lab converts real ones."""

import base64
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from kubegen.errors import KubegenError
from kubegen.migrate.data import conversion, fit, folders, leftovers
from kubegen.migrate.data.conversion import Conversion
from kubegen.migrate.data.objects import Objects, name
from kubegen.pki.encryption import Mark
from kubegen.project import Project
from kubegen.snapshots.contents import ROOT_CA, Contents
from tests.site import cluster_of, described

KEY = bytes(range(32))
SPELT = base64.b64encode(KEY).decode()
SECRET = b"/registry/secrets/default/a"


@pytest.fixture
def authority(site):
    site.write(described()).render()
    return Project.open(site.folder, keys=site.store).keys().authority


def contents(marks, root_ca=b""):
    return Contents(Path("old.db"), 1, {ROOT_CA: None, **marks}, root_ca)


def test_a_snapshot_of_ours_is_never_converted(authority):
    (ours,) = (Mark("secretbox", key) for key in authority.secrets_keys())
    assert conversion.is_foreign(contents({}), authority)
    assert conversion.is_foreign(contents({SECRET: Mark("secretbox", "key2")}), authority)
    assert not conversion.is_foreign(contents({SECRET: ours}), authority)
    assert not conversion.is_foreign(contents({b"/registry/configmaps/kube-system/kubegen": None}), authority)


@pytest.mark.parametrize(
    ("text", "marks"),
    [
        (
            f"secrets: {{ secretboxencryptionsecret: {SPELT}, aescbcencryptionsecret: {SPELT} }}",
            [Mark("secretbox", "key2"), Mark("aescbc", "key1")],
        ),
        (
            "\ufeffkind: EncryptionConfiguration\r\nresources:\r\n- providers:\r\n  - identity: {}\r\n"
            f"  - aesgcm: {{ keys: [{{ name: 1, secret: {SPELT} }}, {{ name: b, secret: {SPELT} }}] }}\r\n",
            [Mark("aesgcm", "1")],
        ),
    ],
)
def test_the_old_keys_that_are_needed_come_from_either_kind_of_file(authority, tmp_path, text, marks):
    (file := tmp_path / "keys").write_text(text)
    held = contents({SECRET + bytes([index]): mark for index, mark in enumerate(marks)})
    assert Conversion.prepare(held, authority, file).old_keys == [(mark, KEY) for mark in marks]


@pytest.mark.parametrize(
    ("mark", "text", "message"),
    [
        (
            Mark("aescbc", "key1"),
            None,
            "1 of its objects are encrypted with the aescbc key 'key1'\n    Add --enc",
        ),
        (Mark("kms", "vault"), None, "cannot ask a key service"),
        (Mark("aescbc", "key1"), f"secrets: {{ secretboxencryptionsecret: {SPELT} }}", "keys lacks"),
        (None, "kind: ConfigMap", "this is no EncryptionConfiguration"),
        (
            None,
            "secrets:\n  secretboxencryptionsecret: c2hvcnQ=",
            "keys:2: error: the secretbox key 'key2' has the wrong",
        ),
        (
            None,
            "secrets:\n  aescbcencryptionsecret: ${KEY}",
            "keys:2: error: `aescbcencryptionsecret` is not base64",
        ),
    ],
)
def test_missing_keys_are_named_before_any_machine_is_asked(authority, tmp_path, mark, text, message):
    (file := tmp_path / "keys").write_text(text or "")
    with pytest.raises(KubegenError) as refusal:
        Conversion.prepare(contents({SECRET: mark}), authority, file if text else None)
    assert message in str(refusal.value) and SPELT not in str(refusal.value)


def test_a_cluster_whose_keys_were_not_imported_is_refused(authority):
    with pytest.raises(KubegenError, match=r"another CA\n.*keys import"):
        Conversion.prepare(contents({}, authority.cas["etcd-ca"].pem), authority, None)


def item(kind, full_name, **fields):
    namespace, _, own = full_name.rpartition("/")
    metadata = {"name": own, "uid": f"{kind} {own}", **({"namespace": namespace} if namespace else {})}
    return {"kind": kind, "metadata": metadata | fields.pop("metadata", {}), **fields}


def node(version, **labels):
    return item("Node", "a", status={"nodeInfo": {"kubeletVersion": version}}, metadata={"labels": labels})


def service(full_name, address):
    return item("Service", full_name, spec={"clusterIPs": [address]})


def daemons(full_name, path="/lib/modules"):
    return item(
        "DaemonSet", full_name, spec={"template": {"spec": {"volumes": [{"hostPath": {"path": path}}]}}}
    )


def api_server(issuer):
    containers = [{"command": ["kube-apiserver", f"--service-account-issuer={issuer}"]}]
    mirror = {"annotations": {"kubernetes.io/config.mirror": "0"}}
    return item("Pod", "kube-system/kube-apiserver-a", spec={"containers": containers}, metadata=mirror)


TALOS = "https://192.0.2.10:6443"


@pytest.mark.parametrize(
    ("top", "old", "said"),
    [
        ("", node("v1.36.9+k0s", **{"node.k0sproject.io/role": "a", "kubernetes.io/os": "linux"}), None),
        ("", node("v1.35.0"), None),
        ("", node("v1.37.0"), "error: the old cluster runs Kubernetes 1.37"),
        ("", node("v1.34.0"), "warning: from 1.34 to 1.36 skips"),
        (
            "",
            node("v1.36.0", disk="fast"),
            "warning: no new node has these labels of the old ones: disk=fast",
        ),
        ("defaults: { labels: { disk: fast } }", node("v1.36.0", disk="fast"), None),
        ("", service("default/kubernetes", "10.96.0.1"), None),
        (
            "",
            service("default/kubernetes", "10.233.0.1"),
            "error: the old service range starts at 10.233",
        ),
        ("", service("kube-system/kube-dns", "10.96.0.10"), None),
        (
            "",
            service("shop/db", "10.96.0.10"),
            "error: CoreDNS needs 10.96.0.10, which the Service shop/db has",
        ),
        ("addons: { coredns: false }", service("shop/db", "10.96.0.10"), None),
        ("", daemons("kube-system/cilium", "/etc/cni/net.d"), "error: the old pod network would run beside"),
        ("network: { cni: none }", daemons("kube-system/cilium", "/etc/cni/net.d"), None),
        ("network: { cni: cilium }", daemons("kube-system/cilium", "/etc/cni/net.d"), None),
        ("", api_server("https://kubernetes.default.svc.cluster.local"), None),
        ("", api_server(TALOS), f"warning: tokens of the old issuer {TALOS} will be refused"),
        (f"apiServer: {{ extraArgs: {{ service-account-issuer: '{TALOS}' }} }}", api_server(TALOS), None),
    ],
)
def test_the_old_objects_are_held_against_the_inventory(top, old, said):
    cluster, objects = cluster_of(described(f"kubernetesVersion: '1.36'\n{top}")), Objects([old], [])
    found = [str(problem) for problem in (*fit.obstacles(cluster, objects), *fit.warnings(cluster, objects))]
    assert [text[: len(said or "")] for text in found] == ([said] if said else [])


def test_a_service_range_of_another_size_is_refused():
    cluster = cluster_of(described("network: { services: 10.96.0.0/16 }"))
    assert not list(fit.obstacles(cluster, Objects([], ["10.96.0.0/16"])))
    (problem,) = fit.obstacles(cluster, Objects([], ["10.96.0.0/12"]))
    assert "10.96.0.0/12" in problem.message


@pytest.mark.parametrize(
    ("top", "left_out"),
    [
        ("", {"coredns", "coredns-1", "dns-autoscaler", "nodelocaldns", "kube-proxy", "konnectivity-agent"}),
        (
            "addons: { coredns: false }\nkubeProxy: { enable: false }\nnetwork: { cni: none }",
            {"konnectivity-agent"},
        ),
    ],
)
def test_only_what_kubegen_provides_itself_is_left_out(top, left_out):
    owned = {"ownerReferences": [{"uid": "Deployment coredns"}]}
    old = [
        *(item("Deployment", f"kube-system/{app}") for app in ("coredns", "dns-autoscaler", "metrics")),
        *(daemons(f"kube-system/{app}") for app in ("nodelocaldns", "kube-proxy", "konnectivity-agent")),
        item("ReplicaSet", "kube-system/coredns-1", metadata=owned),
        item("ReplicaSet", "kube-system/metrics-1"),
        daemons("shop/node-local-dns"),
    ]
    found = leftovers.find(cluster_of(described(top)), Objects(old, []))
    assert {name(entry) for _, items in found for entry in items} == left_out


def test_other_encrypted_resources_are_stored_in_plain_only_if_that_is_asked_for(authority, tmp_path):
    (file := tmp_path / "keys").write_text(f"secrets: {{ secretboxencryptionsecret: {SPELT} }}")
    held = contents({b"/registry/configmaps/default/a": Mark("secretbox", "key2")})
    with pytest.raises(KubegenError, match=r"(?s)encrypts configmaps too.*--allow-plain"):
        Conversion.prepare(held, authority, file)
    assert Conversion.prepare(held, authority, file, allow_plain=True).old_keys


@pytest.mark.parametrize(
    ("owner", "path", "mount", "is_missed"),
    [
        ("ReplicaSet", "absent", {}, True),
        ("ReplicaSet", "", {}, False),
        ("ReplicaSet", "absent", {"readOnly": True}, False),
        ("DaemonSet", "absent", {}, False),
    ],
)
def test_no_pod_starts_on_a_folder_that_has_not_been_copied(owner, path, mount, is_missed):
    def run(text, *words):
        return subprocess.check_output(["bash", "-c", text, "bash", *words])

    operation = SimpleNamespace(cluster=cluster_of(described()), host=lambda _: SimpleNamespace(run=run))
    spec = {"containers": [{"volumeMounts": [{"name": "a"} | mount]}]}
    spec["volumes"] = [{"name": "a", "hostPath": {"path": f"/etc/{path}"}}]
    pod = item("Pod", "shop/db", spec=spec, metadata={"ownerReferences": [{"kind": owner}]})
    found = [problem.message for problem in folders.check_host_paths(operation, Objects([pod], []))]
    assert found == ["the pod shop/db would start on an empty /etc/absent, which no node has"] * is_missed
