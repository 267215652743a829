"""What k3s' source asks of a host, on really evaluated hosts."""

import json

import pytest

from tests.site import described

from . import flakes

TOP = """
    distribution: k3s
    network: { cni: cilium }
    k3s: { settings: { embedded-registry: true, airgap-extra-registry: registry.example.org } }
    etcd: { quota: 3GiB }
    defaults: { persistence: /nix/persist, modules: [disks.nix] }
"""
NODES = ('cp1: { role: control-plane, address: "2001:db8::11" }', 'w1: { address: "2001:db8::21" }')
DISKS = '{ fileSystems."/nix" = { device = "/dev/vdb"; fsType = "ext4"; neededForBoot = true; }; }'
FACTS = """
  builtins.mapAttrs (_: host: with host.config; {
    configuration = builtins.fromJSON
      (builtins.unsafeDiscardStringContext environment.etc."rancher/k3s/config.yaml".source.text);
    inherit (systemd.services.k3s.serviceConfig) ExecStartPre ExecCondition;
    inherit (kubegen.operations) facts;
    inherit (kubegen.manifests) charts;
    inherit (kubegen.cluster) nodes;
    firewall = networking.firewall.extraCommands;
    kept = map (each: each.directory) environment.persistence."/nix/persist".directories;
  }) hosts
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return flakes.rendered(tmp_path_factory, described(TOP, *NODES), {"disks.nix": DISKS})


@pytest.fixture(scope="module")
def hosts(site):
    return flakes.evaluate(site.folder, FACTS)


def test_commands_that_are_run_by_hand_find_the_tokens_and_no_server(site, hosts):
    wanted = {"cp1": {"token-file": "server", "agent-token-file": "agent"}, "w1": {"token-file": "agent"}}
    for name, host in hosts.items():
        settings = host["configuration"]
        assert {key: file for key, file in settings.items() if "token" in key} == {
            key: f"/nix/persist/keys/k3s/{kind}-token" for key, kind in wanted[name].items()
        }
        assert all((site.store / f"hosts/{name}/k3s/{kind}-token").exists() for kind in wanted[name].values())
        assert not {"server", "cluster-init"} & settings.keys()
        assert host["ExecCondition"][-1].endswith("/k3s-prepare check")


def test_volumes_are_released_and_a_server_remembers_that_it_was_a_member(hosts):
    for host in hosts.values():
        assert "/var/lib/kubelet" in host["kept"]
        assert any(step.endswith("/kubelet-own-peer-group") for step in host["ExecStartPre"])
    assert "/var/lib/kubegen-etcd" in hosts["cp1"]["kept"]


def test_cilium_finds_the_api_where_k3s_listens(hosts):
    values = hosts["cp1"]["charts"]["cilium"]["values"]
    assert (values["k8sServiceHost"], values["k8sServicePort"]) == ("::1", 6444)


def test_an_agent_serves_the_embedded_registry(hosts):
    rules = hosts["w1"]["firewall"]
    assert all(f"--dport {port} -j kubegen-nodes\n" in rules for port in (5001, 6443))
    assert "-A kubegen-nodes -j ACCEPT -s 2001:db8::11," in rules
    assert hosts["w1"]["configuration"]["airgap-extra-registry"] == "registry.example.org"


def test_a_server_has_the_label_that_k3s_selects_and_tells_its_quota(hosts):
    assert hosts["cp1"]["nodes"]["cp1"]["labels"] == {"node-role.kubernetes.io/control-plane": "true"}
    assert hosts["cp1"]["facts"]["ETCD_QUOTA"] == str(3 * 2**30)


def test_another_runtime_must_run(site):
    alone = "kubegen.k3s.settings.embedded-registry = hosts.w1.lib.mkForce false;"
    endpoint = 'kubegen.k3s.settings.container-runtime-endpoint = "unix:///run/containerd/containerd.sock";'
    modules = {
        f"{alone} {endpoint}": "the host's containerd, which does not run",
        f"{alone} kubegen.k3s.settings.docker = true;": "the host's docker, which does not run",
        f"{endpoint} virtualisation.containerd.enable = true;": "works only with its own containerd",
        f"{alone} {endpoint} virtualisation.containerd.enable = true;": None,
    }
    listed = " ".join(f"(failures (extended hosts.w1 {{ {module} }}))" for module in modules)
    for found, wanted in zip(flakes.evaluate(site.folder, f"[ {listed} ]"), modules.values(), strict=True):
        assert len(found) == bool(wanted) and all(wanted in message for message in found), json.dumps(found)
