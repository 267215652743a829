"""The presets, the hosts' extras and k3s evaluate with real nixpkgs, and set what they need."""

import argparse
import json
import shlex
import tomllib

import pytest

from kubegen import loading
from kubegen.cluster import derive, ports
from tests.site import described, example

from . import flakes

EVERYTHING = """
name: all
network: { cni: cilium }
kubeProxy: { enable: false }
apiServer:
  oidc: { issuer: "https://id.example.org", clientID: k, adminGroups: admins }
addons: { traefik: true, dashboard: { host: ui.example.org }, metricsServer: true, coredns: false }
tailscale: { authKeyFile: /run/secrets/tailscale }
defaults: { persistence: /disk }
nodes:
  cp1:
    role: control-plane
    address: 100.64.0.1
    storage: longhorn
    gpu: nvidia
    containerd: { settings: { debug: { level: warn } } }
"""


def opened(site, node):
    cluster = derive(loading.load(site / "cluster.yaml"))
    return {opening.name for opening in ports.opened(cluster, cluster.node(node))}


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    site = flakes.rendered(tmp_path_factory, EVERYTHING)
    return site, flakes.evaluate(
        site.folder,
        """with hosts.cp1.config; system hosts.cp1 // {
          inherit (kubegen.manifests) charts objects;
          inherit (kubegen.firewall) open;
          inherit (networking.firewall) checkReversePath;
          inherit (boot) kernelModules supportedFilesystems;
          containerd = virtualisation.containerd.settings;
          units = builtins.attrNames systemd.services;
          after = map (name: systemd.services.${name}.after) [ "etcd" "kube-apiserver" "kubelet" ];
          login = systemd.services.tailscaled-autoconnect.script;
          kept = map (entry: entry.directory) environment.persistence."/disk".directories;
          iscsi = services.openiscsi.name;
          links = systemd.tmpfiles.settings.kubegen-longhorn;
          sysctls = environment.etc."sysctl.d/60-nixos.conf".text;
          tailscaled = unit hosts.cp1 "tailscaled.service";
        }""",
    )


def test_the_presets_become_charts_and_open_their_ports(everything):
    site, host = everything
    assert set(host["charts"]) == {"cilium", "traefik", "headlamp", "metrics-server"}
    assert host["charts"]["cilium"]["values"]["kubeProxyReplacement"] is True
    assert host["charts"]["cilium"]["values"]["sysctlfix"] == {"enabled": False}
    assert {"http", "https", "vxlan", "tailscale"} <= set(host["open"]) == opened(site, "cp1")
    assert host["objects"]["kubegen-oidc"][0]["subjects"] == [{"kind": "Group", "name": "oidc:admins"}]


def test_cilium_gets_a_prepared_host_and_no_rivals(everything):
    _, host = everything
    cni = host["containerd"]["plugins"]["io.containerd.grpc.v1.cri"]["cni"]
    assert cni == {"bin_dir": "/opt/cni/bin", "conf_dir": "/etc/cni/net.d"}
    assert host["checkReversePath"] is False
    assert {"br_netfilter", "overlay", "vxlan"} <= set(host["kernelModules"])
    assert not {"kube-proxy", "kubegen-routes-ipv4", "kubegen-masquerade"} & set(host["units"])
    assert "kubegen-coredns" not in host["objects"]


def test_storage_gpu_and_tailscale(everything):
    _, host = everything
    assert host["iscsi"].endswith(":all.cp1")
    assert host["supportedFilesystems"]["nfs"]
    assert "/usr/local/sbin" in host["links"]
    assert {"/var/lib/longhorn", "/var/lib/tailscale"} <= set(host["kept"])
    runtimes = host["containerd"]["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["runtimes"]
    assert runtimes["nvidia"]["options"]["BinaryName"].endswith("/nvidia-container-runtime.cdi")
    assert host["objects"]["kubegen-nvidia"][0]["handler"] == "nvidia"
    assert host["containerd"]["debug"] == {"level": "warn"}
    assert "/run/secrets/tailscale" in host["login"]
    assert all("tailscaled-autoconnect.service" in after for after in host["after"])


def gpu_names(host):
    """Return the kinds of name that the host's own script has nvidia-ctk give to each GPU."""
    script = flakes.texts(host["derivation"], "nvidia-cdi-generator")["nvidia-cdi-generator"]
    [command] = [line for line in script.replace("\\\n", "").splitlines() if "cdi generate" in line]
    parser = argparse.ArgumentParser()
    parser.add_argument("--device-name-strategy", action="append")
    return parser.parse_known_args(shlex.split(command))[0].device_name_strategy


def test_a_gpu_has_its_uuid_as_a_name_beside_its_index(everything):
    assert gpu_names(everything[1]) == ["index", "uuid"]


def test_tailscale_cannot_make_the_kernel_drop_what_cilium_marks(everything):
    site, host = everything
    assert "net.ipv4.conf.all.src_valid_mark=0" in host["sysctls"].splitlines()
    assert "ReadOnlyPaths=/proc/sys/net/ipv4/conf/all/src_valid_mark" in host["tailscaled"].splitlines()
    without_cilium = """
      with (extended hosts.cp1 ({ lib, ... }: { kubegen.cluster.network.cni = lib.mkForce "none"; })).config;
      [ (boot.kernel.sysctl ? "net.ipv4.conf.all.src_valid_mark")
        (systemd.services.tailscaled.serviceConfig ? ReadOnlyPaths) ]
    """
    assert flakes.evaluate(site.folder, without_cilium) == [False, False]


def test_a_gpu_and_tailscale_under_k3s(tmp_path_factory):
    top = """
        distribution: k3s
        network: { cni: cilium }
        tailscale: { authKeyFile: /run/secrets/tailscale }
        defaults: { gpu: nvidia }
    """
    host = flakes.evaluate(
        flakes.rendered(tmp_path_factory, described(top)).folder,
        """let
          file = "nvidia-container-runtime/config.toml";
          own = (extended hosts.cp1 {
            environment.etc.${file}.text = "theirs";
            hardware.nvidia-container-toolkit.device-name-strategy = "uuid";
          }).config;
        in with hosts.cp1.config; system hosts.cp1 // {
          runtime = environment.etc.${file}.text;
          path = systemd.services.k3s.environment.PATH;
          tools = hardware.nvidia-container-toolkit.package.tools.outPath;
          readOnly = systemd.services.tailscaled.serviceConfig.ReadOnlyPaths;
          own = [ own.environment.etc.${file}.text own.hardware.nvidia-container-toolkit.extraArgs ];
        }""",
    )
    assert tomllib.loads(host["runtime"]) == {"nvidia-container-runtime": {"mode": "cdi"}}
    assert f"{host['tools']}/bin" in host["path"].split(":")
    assert gpu_names(host) == ["index", "uuid"]
    assert host["own"] == ["theirs", []]
    assert host["readOnly"] == ["/proc/sys/net/ipv4/conf/all/src_valid_mark"]


def test_the_vm_test_of_such_a_cluster_evaluates(everything):
    site, _ = everything
    assert "vm-test-run" in flakes.evaluate(site.folder, "hosts.x86_64-linux.cluster.drvPath", "checks")


K3S = """
  builtins.mapAttrs (_: host: with host.config; system host // {
    inherit (services.k3s) role disable extraKubeletConfig;
    inherit (services.k3s.package) version;
    inherit (kubegen.firewall) open;
    configuration = builtins.fromJSON
      (builtins.unsafeDiscardStringContext environment.etc."rancher/k3s/config.yaml".source.text);
    start = systemd.services.k3s.serviceConfig.ExecStart;
    keys = builtins.concatLists (builtins.attrValues kubegen.keys.consumers);
    units = builtins.attrNames systemd.services;
    kept = builtins.attrNames kubegen.persistence.directories;
  }) (removeAttrs hosts [ "server-2" ])
"""


def test_k3s_with_several_servers(tmp_path_factory):
    more = "  agent: { address: 192.0.2.21, taints: [a=b:NoSchedule], kubelet: { settings: { maxPods: 9 } } }"
    text = (
        example("k3s")
        .replace("  agent: { address: 192.0.2.21 }", more)
        .replace("true }\npools", "true, snapshotter: native }\npools")
    )
    site = flakes.rendered(tmp_path_factory, text)
    hosts = flakes.evaluate(site.folder, K3S)
    first, second, agent = hosts["server-0"], hosts["server-1"], hosts["agent"]

    assert first["version"].startswith("1.35.")
    assert [host["role"] for host in (first, second, agent)] == ["server", "server", "agent"]
    differing = {
        key for key, value in first["configuration"].items() if second["configuration"][key] != value
    }
    assert differing == {"node-name", "node-ip", "advertise-address"}
    assert first["configuration"]["tls-san"] == ["192.0.2.10"]
    assert first["disable"] == ["local-storage"]
    assert agent["configuration"] == {
        "node-name": "agent",
        "node-ip": "192.0.2.21",
        "node-taint": ["a=b:NoSchedule"],
        "snapshotter": "native",
        "token-file": "/var/lib/kubegen/keys/k3s/agent-token",
    }
    assert (agent["disable"], agent["extraKubeletConfig"]) == ([], {"maxPods": 9})
    assert "--token-file /run/credentials/k3s.service/k3s-agent-token" in agent["start"]
    for name, host in hosts.items():
        assert set(host["open"]) == opened(site, name)
        assert all((site.store / "hosts" / name / file).is_file() for file in host["keys"])
        assert not {"etcd", "kubelet", "containerd"} & set(host["units"])
        assert {"/var/lib/rancher", "/etc/rancher/node"} <= set(host["kept"])

    assert [flakes.settings(host["derivation"], "k3s")["is_founder"] for host in (first, second)] == [
        False,
        False,
    ]


def test_k3s_on_one_node_with_cilium_and_oidc(tmp_path_factory):
    top = """
        distribution: k3s
        network: { cni: cilium }
        apiServer: { oidc: { issuer: "https://id.example.org", clientID: k } }
        controllerManager: { extraArgs: { v: 2 } }
        registries: { docker.io: { mirrors: "https://mirror.example.org" } }
    """
    (host,) = flakes.evaluate(flakes.rendered(tmp_path_factory, described(top)).folder, K3S).values()
    configuration = host["configuration"]
    assert host["disable"] == ["traefik"]
    assert "node-taint" not in configuration
    assert (configuration["flannel-backend"], configuration["disable-network-policy"]) == ("none", True)
    assert "oidc-issuer-url=https://id.example.org" in configuration["kube-apiserver-arg"]
    assert configuration["kube-controller-manager-arg"] == ["v=2", "node-cidr-mask-size-ipv4=24"]
    assert configuration["private-registry"].startswith("/run/")
    state = json.loads(flakes.texts(host["derivation"], r"cluster-state\.json")["cluster-state.json"])
    assert state["charts"]["cilium"]["values"]["k8sServicePort"] == 6444
    assert state["objects"]["kubegen-rbac"][0]["subjects"][0]["name"] == "kubeadm:cluster-admins"
