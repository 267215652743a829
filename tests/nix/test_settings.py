"""Tests what a setting brings along on the host, and how the host as it is changes kubegen's defaults."""

import json
import re

import pytest

from kubegen.cluster import ports
from tests.site import cluster_of, described

from . import flakes

MOVED = """
name: moved
featureGates: { ContainerStopSignals: true }
network: { cni: cilium, mtu: 1400 }
apiServer:
  extraArgs: { authorization-config: /etc/kubernetes/authz.yaml, feature-gates: { MemoryQoS: true } }
controllerManager: { extraArgs: { bind-address: 0.0.0.0 } }
scheduler: { extraArgs: { bind-address: 0.0.0.0, secure-port: 10260 } }
etcd: { extraArgs: { listen-metrics-urls: "http://127.0.0.1:2382,http://[::]:2381" } }
kubeProxy: { settings: { metricsBindAddress: "0.0.0.0:10249", mode: ipvs, ipvs: { scheduler: lc } } }
addons:
  cilium: { values: { encryption: { enabled: true, type: wireguard }, prometheus: { enabled: true } } }
  traefik: { values: { ports: { web: { hostPort: 8080 } } } }
defaults:
  sysctls: { vm.max_map_count: 1048576, net.core.rmem_max: 7500000, net.ipv4.tcp_rmem: 1 2 3 }
  kernelModules: rbd
  firewall: { allow: [{ port: 9100, from: [pods, 203.0.113.0/24] }] }
  kubelet:
    extraArgs: { port: 10251 }
    settings:
      evictionHard: { memory.available: 300Mi }
      protectKernelDefaults: true
      shutdownGracePeriod: 1.5m
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
  w1: { address: 192.0.2.21 }
"""
HOSTS = """
name: hosts
nodes:
  cp1: { role: control-plane, address: 192.0.2.11, interface: eth0, modules: host.nix }
"""
HOST = """{
  networking.interfaces.eth0.mtu = 1400;
  networking.proxy = { default = "http://proxy.example.org:3128"; noProxy = "localhost,.example.org"; };
  boot.supportedFilesystems.zfs = true;
  networking.hostId = "0badcafe";
}"""
DATASET = """{
  fileSystems."/var/lib/containerd/io.containerd.snapshotter.v1.zfs" =
    { device = "tank/images"; fsType = "zfs"; };
}"""
K3S = """
name: small
distribution: k3s
hardening: cis
featureGates: { ContainerStopSignals: true }
proxy: { http: "http://proxy.example.org:3128", except: ["*.example.org"] }
k3s:
  settings:
    flannel-backend: wireguard-native
    etcd-expose-metrics: true
    protect-kernel-defaults: true
    kube-scheduler-arg: [bind-address=0.0.0.0]
    kube-proxy-arg: metrics-bind-address=0.0.0.0
defaults: { kubelet: { settings: { shutdownGracePeriod: 6s } } }
nodes:
  cp1: { role: control-plane, address: 192.0.2.11 }
"""
COMMON = """
  inherit (networking.firewall) extraCommands;
  sysctls = boot.kernel.sysctl;
  environments = builtins.mapAttrs (_: service: service.environment)
    (builtins.intersectAttrs
      { containerd = 1; kubegen-apply = 1; kube-apiserver = 1; k3s = 1; } systemd.services);
  flags = builtins.mapAttrs (_: program: program.flags) kubegen.programs;
  namespaces = kubegen.manifests.objects.kubegen-namespaces or [ ];
"""


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    return flakes.evaluate(
        flakes.rendered(tmp_path_factory, MOVED).folder,
        f"""with hosts.cp1.config; {{ {COMMON}
          inherit (boot) kernelModules;
          kubelet = kubegen.kubelet.settings;
          proxy = kubegen.kube-proxy.settings;
          cilium = kubegen.manifests.charts.cilium.values;
          logind = services.logind.settings.Login.InhibitDelayMaxSec;
          worker = hosts.w1.config.networking.firewall.extraCommands;
        }}""",
    )


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return flakes.evaluate(
        flakes.rendered(tmp_path_factory, HOSTS, {"host.nix": HOST}).folder,
        f"""let snapshotter = host: host.config.virtualisation.containerd.settings
          .plugins."io.containerd.grpc.v1.cri".containerd.snapshotter;
        in with hosts.cp1.config; {{ {COMMON}
          snapshotters = map snapshotter [ hosts.cp1 (extended hosts.cp1 {DATASET}) ];
          containerd = unit hosts.cp1 "containerd.service";
          inherit (kubegen.pod-network) mtu;
          coredns = kubegen.manifests.objects.kubegen-coredns;
        }}""",
    )


@pytest.fixture(scope="module")
def k3s(tmp_path_factory):
    return flakes.evaluate(
        flakes.rendered(tmp_path_factory, K3S).folder,
        f"""with hosts.cp1.config; {{ {COMMON}
          configuration = environment.etc."rancher/k3s/config.yaml".source.text;
          inherit (services.k3s) extraKubeletConfig gracefulNodeShutdown;
          inherit (networking.proxy) envVars;
        }}""",
    )


def openings(commands):
    """Return each protocol and port, with its sources."""
    found = {}
    for protocol, port, chain, sources in re.findall(
        r"-p (\w+) --dport (\d+) -j (\S+)(?: -s (\S+))?", commands
    ):
        found.setdefault((protocol, int(port)), []).append("nodes" if chain == "kubegen-nodes" else sources)
    return {opening: ",".join(sources) for opening, sources in found.items()}


def for_providers(inventory, name):
    cluster = cluster_of(inventory)
    return {(listener.protocol, listener.ports[0]) for listener in ports.opened(cluster, cluster.node(name))}


def test_the_firewall_follows_every_port_that_a_setting_moves(moved):
    plane, worker = openings(moved["extraCommands"]), openings(moved["worker"])
    pods = "10.244.0.0/16,nodes"
    assert "-A kubegen-nodes -j ACCEPT -s 192.0.2.11,192.0.2.21\n" in moved["extraCommands"]
    assert {plane["tcp", port] for port in (10257, 10260, 2381, 10249, 9962)} == {pods}
    assert worker["udp", 51871] == "nodes"
    assert worker["tcp", 9100] == "10.244.0.0/16,203.0.113.0/24,nodes"
    assert {port for _, port in worker} == {10251, 10249, 51871, 8472, 4240, 4244, 9962, 8080, 443, 9100}
    assert not {10250, 10259, 2382} & {port for _, port in plane}
    for name, opened in (("cp1", plane), ("w1", worker)):
        assert for_providers(MOVED, name) == opened.keys() - {("tcp", 9100)}


def test_nothing_more_is_open_without_settings(host):
    assert {port for _, port in openings(host["extraCommands"])} == {6443, 2379, 2380, 10250}


def test_the_firewall_follows_k3s_settings(k3s):
    opened = openings(k3s["extraCommands"])
    assert opened.keys() >= {("udp", 51820), ("tcp", 2381), ("tcp", 10259), ("tcp", 10249)}
    assert for_providers(K3S, "cp1") == opened.keys()


def test_a_default_gives_way(moved, k3s):
    assert moved["flags"]["kube-apiserver"]["authorization-mode"] is None
    periods = k3s["gracefulNodeShutdown"]
    assert (periods["shutdownGracePeriod"], periods["shutdownGracePeriodCriticalPods"]) == ("6s", "2s")


def test_a_setting_brings_its_companions(moved, k3s):
    assert moved["kubelet"]["mergeDefaultEvictionSettings"] is True
    assert moved["logind"] == 90
    assert {"rbd", "ip_vs_lc"} <= set(moved["kernelModules"])
    for host in (moved, k3s):
        assert (host["sysctls"]["kernel.panic"], host["sysctls"]["vm.overcommit_memory"]) == (10, 1)


def test_sysctls_win_over_those_of_nixos(moved):
    names = ("vm.max_map_count", "net.core.rmem_max", "net.ipv4.tcp_rmem")
    assert [moved["sysctls"][name] for name in names] == [1048576, 7500000, "1 2 3"]


def test_a_gate_reaches_every_program_but_etcd(moved, k3s):
    gate = "ContainerStopSignals"
    assert {name: flags.get("feature-gates") for name, flags in moved["flags"].items()} == {
        "kube-apiserver": f"{gate}=true,MemoryQoS=true",
        **dict.fromkeys(("kube-controller-manager", "kube-scheduler"), f"{gate}=true"),
        **dict.fromkeys(("etcd", "kubelet", "kube-proxy")),
    }
    for settings in (moved["kubelet"], moved["proxy"], k3s["extraKubeletConfig"]):
        assert settings["featureGates"] == {gate: True}
    configuration = json.loads(k3s["configuration"])
    for name in ("apiserver", "controller-manager", "scheduler", "proxy"):
        assert f"feature-gates={gate}=true" in configuration[f"kube-{name}-arg"]


def test_k3s_is_hardened_but_keeps_its_own_authentication(k3s):
    arguments = dict(
        argument.split("=", 1) for argument in json.loads(k3s["configuration"])["kube-apiserver-arg"]
    )
    assert arguments["service-account-extend-token-expiration"] == "false"
    assert "EventRateLimit" in arguments["enable-admission-plugins"]
    assert not arguments.keys() & {"anonymous-auth", "authentication-config"}
    assert k3s["extraKubeletConfig"]["seccompDefault"] is True


def test_zfs_takes_the_images_only_with_a_dataset_for_them(host):
    assert host["snapshotters"] == ["overlayfs", "zfs"]


def test_pods_get_many_open_files_and_the_uplinks_mtu(host, moved):
    assert "LimitNOFILE=1048576\n" in host["containerd"]
    assert host["mtu"] == moved["cilium"]["MTU"] == 1400


def test_containerd_and_helm_follow_the_hosts_proxy_and_the_api_server_does_not(host):
    for unit in ("containerd", "kubegen-apply"):
        environment = host["environments"][unit]
        assert environment["https_proxy"] == "http://proxy.example.org:3128"
        ours = {"127.0.0.1", "192.0.2.11", "10.244.0.0/16", "10.96.0.0/16", ".cluster.local"}
        assert set(environment["no_proxy"].split(",")) > {".example.org", *ours}
    assert not any("proxy" in name.lower() for name in host["environments"]["kube-apiserver"])


def test_the_inventorys_proxy_reaches_the_host_and_the_containerd_in_k3s(k3s):
    unit = k3s["environments"]["k3s"]
    assert unit["CONTAINERD_HTTPS_PROXY"] == k3s["envVars"]["https_proxy"] == "http://proxy.example.org:3128"
    assert {".example.org", "192.0.2.11"} < set(unit["CONTAINERD_NO_PROXY"].split(","))
    assert not {"http_proxy", "HTTP_PROXY"} & unit.keys()


def test_coredns_has_a_seccomp_profile(host):
    pod = host["coredns"][-1]["spec"]["template"]["spec"]
    assert pod["securityContext"] == {"seccompProfile": {"type": "RuntimeDefault"}}


def test_presets_label_the_namespaces_in_which_they_use_the_host(moved, k3s, host):
    def labelled(host):
        label = "pod-security.kubernetes.io/enforce"
        return {item["metadata"]["name"]: item["metadata"]["labels"][label] for item in host["namespaces"]}

    assert labelled(moved) == {"kube-system": "privileged", "traefik": "privileged"}
    assert (labelled(k3s), labelled(host)) == ({"kube-system": "privileged"}, {})


def test_a_namespace_of_the_users_gets_the_label_and_is_not_applied_twice(site):
    own = "{ apiVersion: v1, kind: Namespace, metadata: { name: traefik, labels: { team: web } } }"
    site.write(described(f"addons: {{ traefik: true }}\nmanifests: {{ own: {own} }}")).render("--no-keys")
    objects = flakes.evaluate(site.folder, "hosts.cp1.config.kubegen.manifests.objects")
    assert "kubegen-namespaces" not in objects
    assert objects["own"][0]["metadata"]["labels"].keys() == {"team", "pod-security.kubernetes.io/enforce"}
