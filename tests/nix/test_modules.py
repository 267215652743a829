"""What the modules make of their options. One evaluation of a cluster serves many tests."""

import json
import shlex
import subprocess

import pytest

from kubegen.operation import probe
from tests.site import example, snapshot
from tests.toolbox import nix

from . import flakes

INVENTORY = example("ha").replace(
    "nodes:",
    """
  admission: { enable: DenyServiceExternalIPs, settings: { PodNodeSelector: { a: b } } }
  auditPolicy: { rules: [{ level: Request }] }
  extraArgs: { audit-log-maxage: null, enable-admission-plugins: NamespaceExists }
etcd: { extraArgs: { quota-backend-bytes: 8589934592 } }
scheduler: { settings: { percentageOfNodesToScore: 30 } }
kubeProxy: { settings: { conntrack: { min: 5 } } }
defaults:
  kubelet:
    cgroupDriver: cgroupfs
    settings: { authentication: { webhook: { cacheTTL: 1m } }, shutdownGracePeriod: null }
nodes:""",
)
UNITS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"]
FACTS = """
  let inherit (hosts.cp1) config; in system hosts.cp1 // {
    units = map (name: unit hosts.cp1 "${name}.service") NAMES;
    worker = map (name: unit hosts.w1 "${name}.service") [ "kubelet" "containerd" "kube-proxy" ];
    containerd = config.virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri";
    protocol = config.kubegen.operations.facts.PROTOCOL;
    inherit (config.kubegen.keys) consumers;
    checks = map (check: check.buildCommand or "") config.system.checks;
    target = builtins.filter
      (name: builtins.elem "kubernetes.target" config.systemd.services.${name}.wantedBy)
      (builtins.attrNames config.systemd.services);
  }
""".replace("NAMES", json.dumps(UNITS).replace(",", ""))


@pytest.fixture(scope="module")
def ha(tmp_path_factory):
    return flakes.rendered(tmp_path_factory, INVENTORY)


@pytest.fixture(scope="module")
def facts(ha):
    return flakes.evaluate(ha.folder, FACTS)


@pytest.fixture(scope="module")
def files(facts):
    return flakes.texts(facts["derivation"], r"kube.*\.json", r"a(udit-policy|dmission)\.json")


def flags(facts, name):
    (line,) = (
        line for line in facts["units"][UNITS.index(name)].splitlines() if line.startswith("ExecStart=")
    )
    return dict(word[2:].split("=", 1) for word in shlex.split(line) if word.startswith("--"))


def test_one_key_merges_with_the_defaults_and_null_removes_one(files):
    kubelet = json.loads(files["kubelet.json"])
    assert kubelet["authentication"]["webhook"] == {"enabled": True, "cacheTTL": "1m"}
    assert kubelet["authentication"]["anonymous"] == {"enabled": False}
    assert "shutdownGracePeriod" not in kubelet
    assert json.loads(files["kube-scheduler.json"])["percentageOfNodesToScore"] == 30
    proxy = json.loads(files["kube-proxy.json"])
    assert (proxy["mode"], proxy["conntrack"]) == ("nftables", {"min": 5})


def test_containerd_follows_the_kubelets_cgroup_driver(facts, files):
    assert json.loads(files["kubelet.json"])["cgroupDriver"] == "cgroupfs"
    assert facts["containerd"]["containerd"]["runtimes"]["runc"]["options"] == {"SystemdCgroup": False}


def test_audit_admission_and_extra_flags(facts, files):
    api = flags(facts, "kube-apiserver")
    assert api["enable-admission-plugins"] == "NodeRestriction,DenyServiceExternalIPs,NamespaceExists"
    assert "audit-log-maxage" not in api
    assert json.loads(files["audit-policy.json"])["rules"] == [{"level": "Request"}]
    assert json.loads(files["admission.json"])["plugins"][0]["name"] == "PodNodeSelector"
    assert '"ETCD_QUOTA_BACKEND_BYTES=8589934592"' in facts["units"][0]


def test_every_unit_belongs_to_the_target(facts):
    assert {*UNITS, "containerd", "kubegen-apply", "kubegen-api-balancer", "kubegen-vip"} <= set(
        facts["target"]
    )


def test_another_worker_changes_no_unit_that_matters(tmp_path_factory, facts):
    site = flakes.rendered(tmp_path_factory, INVENTORY)
    site.edit("\nnodes:", "\nnodes:\n  a0: { address: 192.0.2.20 }").render()
    grown = flakes.evaluate(site.folder, f'removeAttrs ({FACTS}) [ "derivation" "checks" ]')
    assert (grown["units"], grown["worker"]) == (facts["units"], facts["worker"])


def test_assertions_name_the_option_and_the_remedy(ha):
    module = """{ lib, pkgs, ... }: {
      kubegen.cluster.kubernetesVersion = lib.mkForce "1.35";
      kubegen.packages.etcd = pkgs.etcd_3_5;
      kubegen.kubelet.package = pkgs.kubernetes // { version = "1.37.0"; };
      kubegen.kube-proxy.extraArgs.proxy-mode = "ipvs";
      kubegen.kube-apiserver.admission.enable = [ "AlwaysPullImages" ];
      kubegen.kubelet.settings.failSwapOn = true;
      zramSwap.enable = true;
      kubegen.persistence.enable = true;
      fileSystems."/persist" = { device = "/dev/sda"; fsType = "ext4"; };
      networking.nameservers = [ "127.0.0.1" ];
      networking.nftables = { enable = true; flushRuleset = true; };
    }"""
    messages = "\n".join(flakes.evaluate(ha.folder, f"failures (extended hosts.cp1 ({module}))"))
    for words in (
        "built from its source",
        "kubegen.etcd.version is 3.6",
        "kubegen.kubelet.package is 1.37.0",
        "kubegen.kube-proxy.extraArgs.{proxy-mode}",
        "would pull CoreDNS's image",
        "This host has swap",
        "needs impermanence",
        "neededForBoot = true",
        "network.upstreamDNS",
        "flushRuleset",
    ):
        assert words in messages


def test_a_host_names_its_protocol_and_has_each_file_that_its_services_read(ha, facts):
    assert facts["protocol"] == str(probe.PROTOCOL)
    delivered = snapshot(ha.store / "hosts/cp1").keys()
    assert {file for files in facts["consumers"].values() for file in files} <= delivered


def test_an_opening_may_name_a_group_of_nodes(ha):
    module = """{ kubegen.firewall.allow = [
      { ports = 9100; from = [ "control-planes" "203.0.113.0/24" ]; }
      { ports = 9101; from = [ "anywhere" ]; }
    ]; }"""
    rules = flakes.evaluate(
        ha.folder, f"(extended hosts.w1 {module}).config.networking.firewall.extraCommands"
    )
    assert "--dport 9100 -j nixos-fw-accept -s 192.0.2.11,192.0.2.12,192.0.2.13,203.0.113.0/24\n" in rules
    assert "--dport 9101 -j nixos-fw-accept\n" in rules


@pytest.mark.parametrize(("effect", "replicas"), [("NoSchedule", 1), ("PreferNoSchedule", 2)])
def test_dns_gets_a_second_pod_only_if_a_second_node_admits_it(tmp_path_factory, effect, replicas):
    inventory = f"""
    name: dns
    nodes:
      cp1: {{ role: control-plane, address: 192.0.2.1 }}
      etcd1: {{ role: etcd, address: 192.0.2.2 }}
      w1: {{ address: 192.0.2.3, taints: ["gpu=yes:{effect}"] }}
    """
    site = flakes.rendered(tmp_path_factory, inventory)
    assert flakes.evaluate(site.folder, "hosts.cp1.config.kubegen.coredns.replicas") == replicas


ME = """
{
  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";
  inputs.impermanence = { url = "github:nix-community/impermanence"; flake = false; };
  outputs = { nixpkgs, impermanence, ... }: {
    nixosConfigurations.old = nixpkgs.lib.nixosSystem {
      modules = [ ./modules/me.nix ./modules/flake/placeholder.nix "${impermanence}/nixos.nix" {
        nixpkgs.hostPlatform = "x86_64-linux";
        networking.hostName = "old";
        me.etcd = {
          enable = true;
          cluster_name = "token";
          internal_ip = { "2001:db8::1" = true; "192.0.2.1" = false; };
          initial_cluster = [ "old=https://[2001:db8::1]:2380" "other=https://[2001:db8::2]:2380" ];
        };
        me.kube-proxy = { enable = true; settings.mode = "iptables"; };
        me.kubelet = { enable = true; settings.maxPods = 7; };
        me.mountPersistence = true;
      } ];
    };
  };
}
"""


def test_the_me_aliases_keep_that_styles_bootstrap_ids_and_key_files(tmp_path):
    subprocess.run(["cp", "-r", nix.PROJECT / "modules", nix.PROJECT / "node", tmp_path], check=True)
    (tmp_path / "flake.nix").write_text(ME)
    found = flakes.evaluate(
        tmp_path,
        """with hosts.old.config; system hosts.old // {
          etcd = systemd.services.etcd.environment;
          start = systemd.services.etcd.serviceConfig.ExecStart;
          keys = with systemd.services;
            etcd.serviceConfig.LoadCredential ++ kube-proxy.serviceConfig.LoadCredential;
          ids = [ users.users.etcd.uid users.groups.etcd.gid ];
          settings = [ kubegen.kube-proxy.settings.mode kubegen.kubelet.settings.maxPods ];
          kept = map (each: each.directory) environment.persistence."/disk".directories;
          firewall = if networking.firewall.enable then networking.firewall.extraCommands else "";
        }""",
    )
    etcd = found["etcd"]
    assert (etcd["ETCD_INITIAL_CLUSTER_STATE"], etcd["ETCD_INITIAL_CLUSTER_TOKEN"]) == ("new", "token")
    assert etcd["ETCD_LISTEN_PEER_URLS"] == "https://[2001:db8::1]:2380"
    assert etcd["ETCD_INITIAL_CLUSTER"].endswith(",other=https://[2001:db8::2]:2380")
    assert found["start"].endswith("/bin/etcd")
    files = ("etcd/ca.pem", "etcd/kubernetes.pem", "etcd/kubernetes-key.pem", "kube/kube-proxy.kubeconfig")
    assert {each.partition(":")[2] for each in found["keys"]} == {f"/.persist/keys/{file}" for file in files}
    assert (found["ids"], found["settings"]) == ([10016, 10016], ["iptables", 7])
    assert {"/var/lib/etcd", "/var/lib/kubelet"} <= set(found["kept"])
    assert "--dport 2380 -j nixos-fw-accept -s 2001:db8::1,2001:db8::2" in found["firewall"]


def test_a_root_that_is_wiped_needs_persistence_or_other_disks(ha):
    in_memory = 'fileSystems."/" = lib.mkForce { device = "none"; fsType = "tmpfs"; };'
    own_disk = 'fileSystems."/var" = { device = "/dev/sdb"; fsType = "ext4"; };'
    modules = (
        f"(failures (extended hosts.cp1 ({{ lib, ... }}: {{ {in_memory} {more} }})))"
        for more in ("", own_disk)
    )
    [lost], kept = flakes.evaluate(ha.folder, f"[ {' '.join(modules)} ]")
    assert all(path in lost for path in ("/var/lib/etcd", "/var/lib/kubegen/keys", "`persistence`"))
    assert kept == []
