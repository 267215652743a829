"""Each kind of mistake is refused with its line, its value and a remedy, and nothing is written."""

import re
import time

import pytest

from tests.site import CP, W1, described

SIX = 'cp1: { role: control-plane, address: "2001:db8::a" }'
DUAL = 'cp1: { role: control-plane, address: [192.0.2.11, "2001:db8::a"] }'
K3S = "distribution: k3s\n"


def top(text, *words, line=2):
    return pytest.param(described(text), line + text.count("\n"), words, id=text[-60:])


def node(text, *words, above="", first=CP):
    return pytest.param(described(above, first, text), 5 + above.count("\n"), words, id=text[-60:])


def worker(settings, *words, above=""):
    return node(f"w1: {{ address: 192.0.2.21, {settings} }}", *words, above=above)


def whole(text, line, *words):
    return pytest.param(text, line, words, id=words[0])


CASES = [
    # The document
    whole("name: demo\nnodes:\n\tcp1: {}\n", 3, "tab"),
    whole(described().replace("name: ", "name:\xa0"), 1, "no-break space"),
    whole(f"```yaml\n{described()}```\n", 1, "Markdown"),
    whole("", 1, "empty"),
    whole("- a\n", 1, "a list"),
    whole(described() + "---\nname: other\n", 6, "second YAML document"),
    whole(f"nodes:\n  {CP}\n", 1, "name", "required"),
    whole(f"name: null\nnodes:\n  {CP}\n", 1, "name: this key is required"),
    top("network: *nowhere", "names nothing"),
    top("x-loop: &a [*a]", "names nothing"),
    top("flake: !env FLAKE", "unknown tag"),
    top('flake: "a\\0b"', "NUL"),
    top("flake: a\x07", "control character"),
    top("network:\n  pods: fd00::", "quotes"),
    top("network: { upstreamDNS: [fd00::] }", "quotes"),
    top("apiServer: { endpoint: [fd00::1] }", "quotes"),
    node("cp1: { address: 192.0.2.12 }", "'cp1' is given twice", "line 4"),
    worker("labels: { a: b, a: c }", "'a' is given twice"),
    # Keys
    node("w1: { adress: 192.0.2.21 }", "adress", "Did you mean address?"),
    worker(
        "kubelet: { extraMounts: [{ source: /a, target: /b, propogation: x }] }", "Did you mean propagation?"
    ),
    top("apiserver: {}", "Did you mean apiServer?"),
    top("labels: { a: b }", "under `defaults`"),
    top("defaults: { address: 192.0.2.1 }", "only a node"),
    top("kubeProxy: { extraArgs: { proxy-mode: ipvs } }", "ignores flags", "settings"),
    top("kubeProxy: { settings: { mode: nft } }", "'nft'", "nftables"),
    top("kubeProxy: { enable: maybe }", "'maybe'"),
    top("kubernetesVersion: 1.3", "1.3 is not supported"),
    top("kubernetesVersion: latest", "'latest'"),
    top("keys: { leafDays: 0 }", "'0'"),
    top("flake: ..", "no flake.nix"),
    # Names and roles
    node("Worker1: { address: 192.0.2.21 }", "Worker1", "worker1"),
    node("w1.example.org: { address: 192.0.2.21 }", "domain: example.org"),
    node("../w1: { address: 192.0.2.21 }", "../w1"),
    node("w1: {}", "no address"),
    worker("role: wroker", "Did you mean worker?"),
    worker("role: etcd, etcd: false", "contradicts"),
    worker("schedulable: false", "taints"),
    worker("role: etcd, labels: { a: b }", "no kubelet"),
    worker("flakeAttr: cp1", "cp1 and w1"),
    worker("pool: storge", "Did you mean storage?", above="pools: { storage: {} }"),
    whole(described("", W1), 3, "role: control-plane"),
    whole(described("", CP.replace("role", "etcd: false, role")), 3, "no node runs etcd"),
    top("pools: { p: { count: 2 } }", "firstAddress"),
    top("pools: { p: { count: 9, firstAddress: 192.0.2.250/24 } }", "only 5 addresses"),
    # Addresses and ranges
    node('w1: { address: "fe80::1%eth0" }', "fe80::1%eth0"),
    node('w1: { address: "fe80::1" }', "link-local"),
    node("w1: { address: 192.0.2.021 }", "leading zeros"),
    node("w1: { address: 3221226005 }", "not an IP address"),
    node("w1: { address: [192.0.2.21, 192.0.2.22] }", "both IPv4"),
    node('w1: { address: "2001:0DB8:0:0::000A" }', "2001:db8::a", "cp1 (line 4)", first=SIX),
    node(W1, "w1 has no IPv6 address", first=DUAL),
    node("w1: { address: 10.244.0.5 }", "10.244.0.5", "10.244.0.0/16"),
    node("w1: { address: 10.96.0.5 }", "10.96.0.0/16"),
    node("w1: { address: 198.51.100.21 }", "192.0.2.0/24", "tunnel", first=CP.replace(".11", ".11/24")),
    top("apiServer: { vip: 192.0.2.11 }", "cp1 (line 4)"),
    top("apiServer: { vip: 10.96.0.5 }", "service range"),
    top('apiServer: { vip: "2001:db8::1" }', "no such address"),
    top("apiServer: { endpoint: http://api.example.org }", "https://host:port"),
    top("network: { pods: 10.244.1.0/16 }", "Did you mean 10.244.0.0/16?"),
    top("network: { pods: 10.64.0.0/10, services: 10.96.0.0/16 }", "10.64.0.0/10", "10.96.0.0/16"),
    top("network: { pods: [10.1.0.0/16, 10.2.0.0/16] }", "both IPv4"),
    top('network: { pods: [10.1.0.0/16, "fd00::/56"], services: ["fd01::/112", 10.2.0.0/16] }', "order"),
    top("network: { pods: 10.244.0.0/25 }", "smaller than one node's /24"),
    top('network: { pods: "fd00::/40" }', "16 bits"),
    top('network: { services: "fd00::/64" }', "too large", "/112"),
    top("network: { services: 10.0.0.0/11 }", "too large", "/16"),
    top("network: { services: 10.96.0.0/29 }", "too small"),
    top("network: { nodeMask: { ipv4: 26 } }", "61 pods", "110"),
    top("network: { nodePorts: 32767-30000 }", "backwards"),
    top("network: { upstreamDNS: 127.0.0.53 }", "127.0.0.53", "loopback"),
    top("network: { upstreamDNS: 10.96.0.10 }", "itself"),
    whole(
        described("network: { pods: 10.244.0.0/24 }", CP, W1), 2, "10.244.0.0/24 holds 1 ranges", "2 nodes"
    ),
    # Node settings
    worker('taints: ["gpu=true:NoSchedul"]', "Did you mean NoSchedule?"),
    worker("taints: { gpu: true }", "value:effect"),
    worker('labels: { "a b": c }', "'a b'"),
    worker("labels: { a: -b }", "'-b'"),
    worker("labels: [a=b, a=c]", "both 'b' and 'c'"),
    worker("kubelet: { systemReserved: { memory: 500MB } }", "500MB", "500Mi"),
    worker("kubelet: { kubeReserved: { memory: 500m } }", "'500m'"),
    worker("kubelet: { clusterDNS: 192.0.2.53 }", "outside the service range"),
    worker("kubelet: { settings: { maxPods: 300 } }", "253 pods"),
    worker("kubelet: { settings: { serverTLSBootstrap: true } }", "keys.kubelets"),
    worker("kubelet: { settings: { a: { _type: override } } }", "_type"),
    worker("kubelet: { settings: { a: .inf } }", "a number that Nix cannot hold"),
    worker("kubelet: { extraArgs: [--hostname_override=x] }", "hostname_override"),
    worker("kubelet: { extraArgs: { v: } }", "empty"),
    worker('kubelet: { package: "a; b" }', "attribute of nixpkgs"),
    worker("keyDir: /run/keys", "/run/keys"),
    worker("keyDir: /my keys", "has a space"),
    top("keys: { recipients: AGE-SECRET-KEY-X }", "this is not a public key"),
    worker("keyDir: //tmp/./keys", "/tmp/keys"),
    worker("keyDir: /var/../run/keys", "`..`"),
    worker("persistence: /nix/store/x", "/nix/store/x"),
    worker("modules: absent.nix", "absent.nix"),
    worker("firewall: { allow: 70000 }", "'70000'"),
    top("apiServer: { extraArgs: { client-ca-file: /x } }", "client-ca-file"),
    top("etcd: { extraArgs: { initial-cluster-state: new } }", "initial-cluster-state"),
    top("apiServer: { auditPolicy: absent.yaml }", "absent.yaml"),
    top("apiServer: { auditPolicy: { kind: Policy } }", "rules"),
    # What runs in the cluster
    top(
        "manifests: { s: { apiVersion: v1, kind: Secret, metadata: { name: s }, data: { a: Yg== } } }",
        "sops or age",
    ),
    top(
        'manifests: { s: "{ kind: List, items: [{ apiVersion: v1, kind: Secret, metadata: { name: s }, '
        'stringData: { a: b } }] }" }',
        "Nix store",
    ),
    top("manifests: { m: { kind: ConfigMap } }", "apiVersion"),
    top("manifests: { m: absent.yaml }", "absent.yaml"),
    top("manifests: { kubegen-x: [] }", "kubegen's own"),
    top('charts: { c: { repository: "https://charts.example.org" } }', "not pinned"),
    top('charts: { c: { repository: "https://charts.example.org", version: ^1.2 } }', "'^1.2'"),
    top("charts: { c: { version: 1.0.0 } }", "one source"),
    top("charts: { c: { path: . } }", "Chart.yaml"),
    top('charts: { c: { chart: "oci://r.example.org/c", version: 1.0.0, needs: d } }', "no chart d"),
    top('charts: { c: { chart: "oci://r.example.org/c", version: 1.0.0, needs: c } }', "c needs c"),
    top("addons: { cilium: true }", "network.cni"),
    top("network: { cni: flannel }", "does not have flannel"),
    top('apiServer: { oidc: { issuer: "http://id.example.org", clientID: k } }', "https://"),
    top("registries: { docker.io: { password: x } }", "credentialsFile"),
    top("registries: { docker.io: { ca: cluster.yaml } }", "no certificate"),
    top("tailscale: { authKey: x, authKeyFile: /k }", "authKeyFile"),
    top("k3s: { disable: traefik }", "distribution: k3s"),
    top(K3S + "network: { cni: routed }", "flannel"),
    top(K3S + "kubernetesVersion: 1.31", "no k3s 1.31"),
    top(K3S + "keys: { kubelets: bootstrap }", "k3s"),
    top(K3S + "k3s: { settings: { token: x } }", "token"),
    top(K3S + "kubeProxy: { settings: { conntrack: {} } }", "kube-proxy-arg"),
    worker("role: etcd", "k3s server", above=K3S.strip()),
    worker("kubelet: { cgroupDriver: systemd }", "k3s", above=K3S.strip()),
]


@pytest.mark.parametrize(("text", "line", "words"), CASES)
def test_refused(site, text, line, words):
    output = site.write(text).refuses("render")
    problems = re.findall(rf"^cluster\.yaml:{line}: error: .+\n    \S.*", output, re.MULTILINE)
    assert any(all(word in problem for word in words) for problem in problems), output


def test_one_run_reports_every_problem_once_and_invents_none(site):
    site.write(
        described(
            "network: { services: 10.244.0.0/16, domian: x }\ndefaults: { labels: { a: '!' } }",
            "cp1: { role: contrl-plane, address: 192.0.2.11 }",
            "w1: { address: 192.0.2.11 }",
            "w2: { adress: 192.0.2.22 }",
            "w2: { address: 192.0.2.23 }",
        )
    )
    lines = re.findall(r"^cluster\.yaml:(\d+): error", site.refuses("validate"), re.MULTILINE)
    assert lines == ["2", "2", "3", "5", "6", "7", "8"]


def test_a_refusal_does_not_make_the_output_folder(site):
    site.write(described("", W1)).refuses("render", "--out", "new")
    assert not (site / "new").exists()


LAUGHS = "x-0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 8)}]\n" for n in range(1, 20)
)
LIMITS = {
    "larger than 8 MiB": "#" * 9_000_000,
    "nested more than": "a: " + "[" * 100 + "]" * 100,
    " nest": "a: " + "[" * 100_000,
    "48 deep": "x-0: &a0 []\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000)),
    "aliases expanded": LAUGHS,
    "5,000 nodes": described("pools: { a: &p { count: 5000, firstAddress: 172.16.0.1 }, b: *p }"),
}


@pytest.mark.parametrize("words", LIMITS)
def test_past_a_limit_the_refusal_is_quick(site, words):
    site.write(LIMITS[words])
    started = time.process_time()
    assert words in site.refuses("render")
    assert time.process_time() - started < 2
