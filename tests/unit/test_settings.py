"""Flags and settings are checked by line. tests/lab/settings shows that the real programs agree."""

import json
import subprocess
import sys

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kubegen.errors import KubegenError
from kubegen.inventory.programs import checking, table
from kubegen.loading import json_schema
from tests.site import CP, ROOT, W1, cluster_of, described

K3S = "distribution: k3s\n"
PLANES = [f"cp{n}: {{ role: control-plane, address: 192.0.2.1{n} }}" for n in (1, 2, 3)]


def kubelet(settings):
    return f"defaults: {{ kubelet: {{ settings: {{ {settings} }} }} }}"


def api(flags):
    return f"apiServer: {{ extraArgs: {{ {flags} }} }}"


def containerd(settings):
    return f"defaults: {{ containerd: {{ settings: {{ {settings} }} }} }}"


def cri(settings):
    return containerd(f"plugins: {{ io.containerd.grpc.v1.cri: {{ {settings} }} }}")


def problems(top, *nodes):
    try:
        return cluster_of(described(top, *(nodes or [*PLANES, W1]))).warnings
    except KubegenError as error:
        return error.problems


ERRORS = {
    # A name or a type that the program lacks
    "etcd: { extraArgs: { quota-backend-byes: 8589934592 } }": "Did you mean quota-backend-bytes?",
    "etcd: { extraArgs: { quota-backend-bytes: 8Gi } }": "no unit: 8589934592",
    api("feature-gates: UserNamespacesPodSecurityStandards=true"): "1.36 has no feature gate",
    kubelet("featureGates: { UserNamespacesPodSecurityStandards: true }"): "1.36 has no feature gate",
    "apiServer: { extraArgs: { insecure-port: 0 } }": "Remove it. If an earlier version had it",
    "etcd: { extraArgs: { disable-pprof: true } }": "Remove it. If an earlier version had it",
    "apiServer: { extraArgs: { tls-max-version: x } }": "Remove it. If an earlier version had it",
    "featureGates: { ContainerStopSignal: true }": "Did you mean ContainerStopSignals?",
    "featureGates: { CPUManagerPolicyOptions: false }": "always on",
    "featureGates: { GracefulNodeShutdown: false }": "needs the feature gate GracefulNodeShutdown",
    kubelet("maxPods: -5"): "must not be negative",
    kubelet("serializeImagePulls: true, maxParallelImagePulls: 4"): "Set `serializeImagePulls: false`",
    kubelet("cgroupDriver: sytemd"): "Did you mean systemd?",
    kubelet("failSwapOn: no"): "not the text 'no'",
    "scheduler: { settings: { percentageOfNodesToscore: 5 } }": "Did you mean percentageOfNodesToScore?",
    "apiServer: { admission: [PodSecurty] }": "Did you mean PodSecurity?",
    "apiServer: { admission: { enable: Priority, disable: Priority } }": "both turned on and off",
    "apiServer: { admission: Priority, extraArgs: [--disable-admission-plugins=Priority] }": "both",
    "apiServer: { auditPolicy: { rules: [{ level: metadata }] } }": "Did you mean Metadata?",
    'apiServer: { oidc: { issuer: "https://id.example.org", clientID: "" } }': "the API server stops",
    K3S + "k3s: { settings: { kubelet-arg: [v=2, max-pod=5] } }": "Did you mean max-pods?",
    # Without its companion
    kubelet("cpuManagerPolicy: static"): "needs reserved CPU",
    "apiServer: { admission: EventRateLimit }": "without settings",
    "defaults: { kubelet: { settings: { protectKernelDefaults: true } }, sysctls: { kernel.panic: 1 } }": (
        "the kubelet needs this to be 10"
    ),
    # It would cut the cluster's own connections
    "apiServer: { admission: { enable: [AlwaysPullImages] } }": "`addons.coredns: false`",
    api("enable-admission-plugins: 'Priority,AlwaysPullImages'"): "no registry has",
    api("bind-address: 192.0.2.11"): "loopback",
    api("authorization-mode: RBAC"): "rights from Node",
    api("runtime-config: apps/v1=false"): "needs apps/v1",
    "keys: { kubelets: bootstrap }\n" + api("enable-bootstrap-token-auth: false"): "needs this",
    "controllerManager: { extraArgs: { use-service-account-credentials: false } }": "permissions",
    kubelet("address: 127.0.0.1"): "could not reach the kubelet",
    kubelet("authentication: null"): "would take away authentication.x509",
    kubelet("kind: null"): "cannot read its settings",
    kubelet("healthzPort: 10249"): "would both listen on port 10249",
    kubelet("port: 22"): "ssh and kubelet",
    "scheduler: { extraArgs: { secure-port: 10257 } }": "kube-controller-manager and kube-scheduler",
    'etcd: { extraArgs: { listen-metrics-urls: "http://127.0.0.1:2379" } }': "port 2379",
    "addons: { metricsServer: { values: { hostNetwork: { enabled: true } } } }": "port 10250",
    "defaults: { sysctls: { net.ipv4.ip_forward: 0 } }": "the pod network needs",
    K3S + "k3s: { settings: { bind-address: 192.0.2.11 } }": "belongs to one machine",
    K3S + "k3s: { settings: { node-external-ip: 198.51.100.7 } }": "belongs to one machine",
    K3S + "k3s: { settings: { with-node-id: true } }": "would not have the names",
    K3S + "k3s: { settings: { rootless: true } }": "in a home folder",
    K3S + "k3s: { settings: { cluster-reset-restore-path: /a } }": "would not start",
    K3S + "network: { cni: cilium }\nk3s: { settings: { disable-apiserver-lb: true } }": "that balancer",
    K3S + "k3s: { settings: { https-listen-port: 7443 } }": "expect port 6443",
    K3S + "k3s: { settings: { kube-apiserver-arg: secure-port=1 } }": "set --secure-port themselves",
    # Nix would fail
    containerd("version: 3"): "version 2",
    "registries: { docker.io: {} }\n" + cri("registry: { config_path: /etc/hosts.d }"): "`registries`",
    cri("cni: { conf_dir: /etc/cni/net.d }"): "`network.cni`",
    "kubeProxy: { settings: { clientConnection: null } }": "would take away clientConnection.kubeconfig",
    # Plainly harmful
    "defaults: { kubelet: { extraMounts: [{ source: /srv, target: /etc }] } }": "would hide",
    "defaults: { kubelet: { extraMounts: [{ source: /srv, target: /var/lib/kubegen }] } }": "would hide",
    "defaults: { keyDir: /var/lib/etcd }": "a folder of their own",
    "defaults: { keyDir: /var/lib }": "/var/lib/etcd is in use",
    "defaults: { kubelet: { extraArgs: { max-pods: 500 } } }": "addresses for 253 pods",
    # The keys around them
    "proxy: http://me:secret@proxy.example.org": "would enter the Nix store",
    "proxy: { except: [.example.org] }": "no proxy to use",
    "sysctls: { vm.max_map_count: 1 }": "Move it under `defaults`",
    "defaults: { storage: zfs }": "Choose from: longhorn, nfs",
    "defaults: { firewall: { allow: [{ port: 1, from: pod }] } }": "Did you mean pods?",
    K3S + "network: { mtu: 1400 }": "does not reach",
}
WARNINGS = {
    kubelet("maxpods: 200"): "Did you mean maxPods?",
    "kubeProxy: { settings: { conntrack: { Min: 1 } } }": "Did you mean min?",
    "apiServer: { auditPolicy: { rules: [{ level: None, user: [a] }] } }": "Did you mean users?",
    "scheduler: { extraArgs: { kube-api-qps: 100 } }": "ignores this",
    "network: { nodePorts: 80-32767 }": "2379 (etcd-client), 2380 (etcd-peer), 6443 (api), 10250 (kubelet)",
    api("service-node-port-range: 1-100"): "22 (ssh)",
    containerd("root: /data/containerd"): "only /var/lib/containerd",
    api("audit-log-path: /srv/audit.log"): "under /var/log",
    "defaults: { kubelet: { extraArgs: { eviction-hard: { memory.available: 1Gi } } } }": "every threshold",
    api("no-such-flag: 1") + "\nkubernetesVersion: 1.37": "not checked for Kubernetes 1.37",
    "defaults: { kubelet: { package: old, settings: { maxPods: x } } }": "not checked",
    "pools: { p: { etcd: true, count: 1, firstAddress: 192.0.2.50 } }": "does not make its workers etcd",
}


@pytest.mark.parametrize(("top", "words"), [*ERRORS.items(), *WARNINGS.items()], ids=lambda text: text[-50:])
def test_a_problem_has_its_line_its_weight_and_its_remedy(top, words):
    reported = problems(top)
    assert {(problem.line, problem.warning) for problem in reported} == {
        (2 + top.count("\n"), top in WARNINGS)
    }
    assert words in "\n".join(map(str, reported))
    assert all(problem.remedy for problem in reported)


@pytest.mark.parametrize(
    "top",
    [
        "apiServer: { vip: 192.0.2.10, extraArgs: { anonymous-auth: false } }",
        api("authorization-config: /etc/kubernetes/authz.yaml"),
        api("disable-admission-plugins: NodeRestriction, a-flag-that-is-gone: null"),
        "addons: { coredns: false }\napiServer: { admission: AlwaysPullImages }",
        K3S + "apiServer: { admission: AlwaysPullImages }",
        "hardening: cis\napiServer: { admission: EventRateLimit }",
        "defaults: { kubelet: { kubeReserved: { cpu: 1 }, settings: { cpuManagerPolicy: static } } }",
        kubelet("shutdownGracePeriod: 5s, port: 0, evictionHard: { memory.available: 300Mi }"),
        containerd("version: 2"),
        "kubernetesVersion: 1.37",
        *(
            f"apiServer: {{ oidc: {{ issuer: 'https://a.example', clientID: k }}, extraArgs: [{flag}] }}"
            for flag in ("--oidc-required-claim=a=b", "--oidc-signing-algs=ES256")
        ),
        "defaults: { etcd: true, kubelet: { extraMounts: [{ source: /srv, target: /var/lib/kubelet }] } }",
    ],
)
def test_what_works_passes_in_silence(top):
    assert problems(top) == ()


def test_a_problem_is_reported_once_on_the_level_and_line_that_has_it():
    top = """
        defaults:
          kubelet:
            settings: { podsPerCore: -1, maxPods: 5 }
            extraArgs:
              - --v=2
              - { name: max-podz, value: 5 }
        pools:
          p:
            count: 2
            firstAddress: 192.0.2.50
            kubelet: { settings: { eventBurst: x } }
    """
    reported = problems(top, CP, "p-1: { kubelet: { extraArgs: { --max-pods: -1 } } }")
    assert [problem.line for problem in reported] == [4, 7, 12, 15]


def test_a_plug_in_is_reported_on_its_own_line():
    top = """
        apiServer:
          extraArgs:
            enable-admission-plugins: NoSuchOne
          admission:
            enable:
              - Priority
              - PodSecurty
              - EventRateLimit
            disable:
              - NoSuchOther
    """
    assert [problem.line for problem in problems(top)] == [4, 8, 9, 11]


def test_raising_the_version_names_all_that_the_new_one_lacks(site):
    old, new = (table.of("kubelet", version).table["gates"] for version in ("1.35", "1.36"))
    gone = {name: old[name]["default"] for name in old.keys() - new.keys()}
    assert len(gone) > 1
    site.write(described(f"kubernetesVersion: 1.35\nfeatureGates: {json.dumps(gone)}")).render("--no-keys")
    output = site.edit("1.35", "1.36").refuses("render", "--no-keys")
    assert output.count("Only 1.35 has it") == len(gone)
    assert all(f"1.36 has no feature gate {name}\n" in output for name in gone)


def test_a_flag_of_a_later_version_is_named_as_such():
    [problem] = problems("kubernetesVersion: 1.35\n" + api("tls-curve-preferences: 29"))
    assert "kube-apiserver 1.35 has no flag" in problem.message
    assert "Only 1.36 has it" in problem.remedy


def test_strict_fails_on_a_warning(site):
    site.write(described(kubelet("maxpods: 5"))).run("validate")
    assert "warning: defaults.kubelet.settings.maxpods" in site.refuses("validate", "--strict")
    assert json.loads(site.refuses("validate", "--strict", "--json"))["valid"] is False
    site.edit("maxpods", "maxPods").run("validate", "--strict")


def test_flags_may_be_written_as_kubeadm_does_and_a_value_as_a_map():
    written = "[{ name: v, value: 2 }, { name: feature-gates, value: { MemoryQoS: true } }, --profiling]"
    spec = cluster_of(described(f"controllerManager: {{ extraArgs: {written} }}")).spec
    assert spec.controller_manager.extra_args == {
        "v": ("2",),
        "feature-gates": ("MemoryQoS=true",),
        "profiling": ("true",),
    }
    spec = cluster_of(described(api("feature-gates: { MemoryQoS: true, ContainerStopSignals: false }"))).spec
    assert spec.api_server.extra_args == {"feature-gates": ("MemoryQoS=true,ContainerStopSignals=false",)}


def test_a_worker_may_be_a_member_of_etcd(site):
    nodes = (
        *PLANES[:2],
        "w1: { role: worker, etcd: true, address: 192.0.2.21 }",
        "w2: { address: 192.0.2.22 }",
    )
    assert "warning" not in site.write(described("", *nodes)).render()
    assert list(site.lock["etcdMembers"]) == ["cp1", "cp2", "w1"]
    keys = {path.name for path in (site.store / "hosts/w1").glob("*/*.pem")}
    assert {"peer.pem", "kubelet-client.pem"} <= keys and "super-admin.pem" not in keys
    assert "k3s server runs etcd" in str(problems(K3S, *nodes))


def test_only_one_node_is_this_machine():
    [problem] = problems("defaults: { ssh: { local: true } }", CP, W1)
    assert "cp1 and w1 cannot both be this machine" in problem.message


def test_advice_on_quotes_is_for_what_looks_like_an_address():
    assert "IPv6" not in problems("defaults: { domain: { a: b } }")[0].remedy
    assert "IPv6" in problems("apiServer: { endpoint: [fd00::1] }")[0].remedy


def test_the_schema_lets_an_editor_complete_and_check_settings():
    schema = json_schema()
    kubelets = schema["$defs"]["Kubelet"]["properties"]
    assert kubelets["settings"]["properties"].keys() >= table.of("kubelet", "1.36").fields.keys()
    assert "max-pods" in kubelets["extraArgs"]["properties"]
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    assert is_valid(yaml.safe_load(described(kubelet("maxPods: 5, newer: 1, logging: { format: null }"))))
    assert not is_valid(yaml.safe_load(described(kubelet("authorization: { mode: [] }"))))


def test_no_table_is_read_without_free_form_settings():
    loaded = "[name for name in sys.modules if 'inventory.programs' in name]"
    program = (
        f"import sys, pathlib, kubegen as k; k.derive(k.load(pathlib.Path(sys.argv[1]))); print({loaded})"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, ROOT / "examples/ha.yaml"], cwd=ROOT)
        == b"[]\n"
    )


SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text("0159-.,=:<%smGi", max_size=6)
)


def shaped(shape):
    """Draw data that is mostly of this shape, with anything at all here and there."""
    anything = st.recursive(
        SCALARS, lambda x: st.lists(x, max_size=2) | st.dictionaries(st.just("a"), x), max_leaves=2
    )
    if isinstance(shape, list):
        return anything | st.lists(shaped(shape[0]), max_size=2)
    if isinstance(shape, dict):
        entry = st.sampled_from(sorted(shape)).flatmap(
            lambda key: st.tuples(st.just(key), shaped(shape[key]))
        )
        return anything | st.lists(entry, max_size=8).map(dict)
    return anything


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name", ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"]
)
@given(data=st.data())
def test_no_value_breaks_the_checks(name, data):
    program = table.of(name, table.versions(name)[-1])
    texts = st.none() | st.lists(SCALARS.map(str), min_size=1, max_size=2).map(tuple)
    flags = data.draw(st.dictionaries(st.sampled_from(sorted(program.flags)), texts, max_size=25))
    files = program.table.get("files", {})
    shape = {"audit": files["audit"], "admission": files} if name == "kube-apiserver" else program.fields
    settings = data.draw(shaped(shape)) if shape else {}
    settings = settings if isinstance(settings, dict) else {}
    if name == "kube-apiserver":
        settings = {key: value for key, value in settings.items() if isinstance(value, dict)}
    for finding in checking.check(program, flags, settings, {}):
        assert finding.at and finding.message and finding.remedy
