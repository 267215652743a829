"""From an installed machine to a cluster of one, by each of the ways in."""

import os
import shutil
import time

import pytest

from kubegen.cluster import machines
from kubegen.operation import delivery
from kubegen.pki.store import archive
from kubegen.project import Project
from kubegen.ssh import host as ssh
from tests.toolbox import nix

from .cluster import conditions
from .node import NAMESPACES, PATH
from .site import CONFIGURATION, LONGEST_PAUSE, PUBLIC_KEY, Site, host_key
from .writer import Writer

pytestmark = pytest.mark.long

INVENTORY = """
name: adopted
defaults:
  keyDir: /var/lib/$my;keys
  ssh: {user: admin, connectionTimeout: 5s, retryTimeout: 60s}
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  cp2: {address: 10.0.0.12, role: etcd}
"""
OWN_INVENTORY = """
name: own
flake: ..
nodes:
  solo: {address: "fd00::11", role: control-plane, flakeAttr: homelab}
"""
OWN_FLAKE = """{
  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";
  outputs = { nixpkgs, ... }: {
    nixosConfigurations.homelab = nixpkgs.lib.nixosSystem {
      system = "%s-linux";
      modules = [ ./configuration.nix (import ./cluster/hosts { }).nixosModules.solo ];
    };
  };
}"""
KEYS = "'/var/lib/$my;keys'"


def test_a_first_deploy_from_the_users_own_flake():
    flake = OWN_FLAKE % os.uname().machine
    with Site(OWN_INVENTORY, {"flake.nix": flake, "configuration.nix": CONFIGURATION}, "cluster") as site:
        site.machines("solo")
        (site.flake / "flake.nix").write_text(
            flake.replace("(import ./cluster/hosts { }).nixosModules.solo", "")
        )
        assert "homelab does not take the role of solo" in site.refusal(*site.deploy_words())
        (site.flake / "flake.nix").write_text(flake)
        with Writer(site) as writer:
            site.deploy()
            writer.wait_for_writes()
        assert conditions(site.get("node/solo"))["Ready"] == "True"
        assert not writer.lost() and writer.longest_pause() <= LONGEST_PAUSE
        site.kubegen("status")
        assert "no API server would be left" in site.refusal("remove", "solo", "--yes")


@pytest.fixture
def site():
    with Site(INVENTORY) as site:
        site.machines("cp2", "cp1")
        yield site


def test_hardware_adopts_the_machines_configuration_unless_it_would_lock_out(site):
    node, file = site["cp2"], site.home / "hosts/cp2/configuration.nix"
    file.unlink()
    site.kubegen("render")
    placeholder = file.read_text()
    hardware = ("hardware", "cp2", "--", *nix.overrides("nixpkgs"))
    assert "has no /etc/nixos/configuration.nix" in site.refusal(*hardware)

    node.succeed("mkdir /etc/nixos; echo '{ imports = [ ./base.nix ]; }' >/etc/nixos/configuration.nix")
    node.succeed("umask 077; echo hunter2 >/etc/nixos/password")
    node.succeed("cat >/etc/nixos/base.nix", stdin=CONFIGURATION.replace(PUBLIC_KEY[-8:], "AnotherK"))
    assert "none of the keys that admin has now" in site.refusal(*hardware)
    assert file.read_text() == placeholder and not (file.parent / "machine").exists()

    node.succeed("cat >/etc/nixos/base.nix", stdin=CONFIGURATION)
    assert "Left /etc/nixos/password on the machine cp2" in site.kubegen(*hardware).stdout
    assert {path.name for path in file.parent.glob("machine/*")} == {"base.nix", "configuration.nix"}
    base = file.parent / "machine/base.nix"
    base.write_text(CONFIGURATION.replace("enable = true", "enable = false"))
    assert "it runs no sshd" in site.refusal(*site.deploy_words("cp2"))
    base.write_text(CONFIGURATION)


def test_host_keys_are_verified_by_known_hosts_or_the_inventory(site):
    known = site.folder / "known_hosts"
    accepted = known.read_text()
    push = ("keys", "push", "cp2", "--dry-run")
    environment = site.environment | {"XDG_CACHE_HOME": str(site.folder / "a cache")}
    known.write_text("")
    started = time.monotonic()
    assert "Host key verification failed" in site.refusal(*push)
    assert time.monotonic() - started < 50, "another attempt would not have helped"
    site.inventory["nodes"]["cp2"]["ssh"] = {"hostKey": host_key(site["cp2"])}
    site.render()
    site.kubegen(*push, env=environment)
    known.write_text(accepted)
    site.inventory["nodes"]["cp2"]["ssh"] = {"hostKey": host_key(site["cp1"])}
    site.render()
    assert "Host key verification failed" in site.refusal(*push, env=environment)


def test_two_nodes_cannot_be_one_machine(site):
    site.inventory["nodes"]["cp1"]["ssh"] = {"host": "10.0.0.12"}
    site.render()
    assert "one machine answers for both cp1 and cp2" in site.refusal("keys", "push")


def test_a_private_node_is_reached_through_a_public_one(site, monkeypatch):
    cluster = Project.open(site.home).cluster()
    monkeypatch.setattr(machines, "ssh_jump", lambda _, n: cluster.node("cp1") if n.name == "cp2" else None)
    for name in ("PATH", "NIX_SSHOPTS"):
        monkeypatch.setenv(name, site.environment[name])
    with site.outside():
        connection = ssh.Host.for_node(cluster, cluster.node("cp2")).run('echo "$SSH_CONNECTION"')
    assert connection.split()[::2] == [b"10.0.0.11", b"10.0.0.12"]


def test_a_local_node_needs_no_ssh(site, tmp_path):
    """The only `bash` that this kubegen finds is the node's."""
    pid = site["cp2"].path("").parent.name
    enter = f"{shutil.which('nsenter')} --target={pid} {' '.join(NAMESPACES)}"
    (tmp_path / "bash").write_text(f'#!/bin/sh\nexec {enter} /usr/bin/env -i PATH={PATH} /bin/bash "$@"\n')
    (tmp_path / "bash").chmod(0o755)
    environment = site.environment | {"PATH": f"{tmp_path}{os.pathsep}{site.environment['PATH']}"}
    site.inventory["nodes"]["cp2"]["ssh"] = {"local": True}
    site["cp2"].succeed("systemctl stop sshd")
    site.render()
    site.kubegen("keys", "push", "cp2", env=environment)
    site["cp2"].succeed(f"test -s {KEYS}/etcd/peer-key.pem")


def test_a_machine_that_is_still_booting_is_tried_again(site):
    site["cp2"].succeed(
        "systemctl stop sshd",
        "systemd-run --on-active=8 --timer-property=AccuracySec=1 systemctl start sshd",
    )
    assert "cp2: push keys" in site.kubegen("keys", "push", "cp2", "--dry-run").stdout


def test_a_push_is_whole_or_nothing_and_keeps_what_is_not_kubegens(site):
    node = site["cp2"]
    node.succeed(f"mkdir -p {KEYS}/etcd; cd {KEYS}; echo old >etcd/peer.pem; echo 1 >etcd/mine; echo 2 >also")
    listing = f"cd {KEYS}; find -L * -type f -exec sha256sum {{}} + | sort"
    for _ in range(2):
        site.kubegen("keys", "push", "cp2")
        assert node.succeed(f"cd {KEYS}; cat etcd/mine also; grep -c BEGIN etcd/peer.pem") == "1\n2\n1\n"

    before = node.succeed(listing)
    whole = archive.key_set({"etcd/peer.pem": b"new", "etcd/peer-key.pem": b"new"})
    for end in range(0, whole.rindex(b"new") + 1, 256):
        text = ssh.program(delivery.INSTALL, (KEYS.strip("'"),)) + whole[:end]
        assert node.execute("bash -s", stdin=text.decode())[0] != 0, end
        assert node.succeed(listing) == before


def test_keys_push_and_bootstrap_serve_a_deployment_tool_of_ones_own(site):
    assert "no member is ready" in site.refusal("bootstrap")
    site.kubegen("keys", "push")
    for name, system in site.systems("cp1", "cp2").items():
        site[name].switch(system)
    assert "etcd is bootstrapped, with cp1, cp2" in site.kubegen("bootstrap").stdout
    assert "bootstrapped already" in site.kubegen("bootstrap", "--force").stdout
    assert set(site.voters()) == {"cp1", "cp2"}
