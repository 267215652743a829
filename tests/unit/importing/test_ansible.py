"""Ansible decides which of kubespray's variables win, and runs nothing of the user's while it does."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

INI = "kubespray/inventory.ini"


def put(file, text, mode=0o644):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(mode)


def script(marker):
    return f"#!/bin/sh\n# [kube_control_plane]\ntouch {marker}\necho {{}}\n"


def plug_in(marker):
    return f"open({str(marker)!r}, 'w').close()\n"


def beside_the_inventory(old, marker, monkeypatch):
    put(old.site / "kubespray/vars_plugins/own.py", plug_in(marker))
    return "--playbook-dir=kubespray"


def in_the_home_folder(old, marker, monkeypatch):
    put(old.site.home / ".ansible/plugins/vars/own.py", plug_in(marker))


def in_ansible_cfg(old, marker, monkeypatch):
    put(password := old.site.home / "password.sh", script(marker), 0o755)
    for file in (
        old.site / "ansible.cfg",
        old.site / "kubespray/ansible.cfg",
        old.site.home / ".ansible.cfg",
    ):
        put(file, f"[defaults]\nvault_password_file = {password}\n")


def in_the_environment(old, marker, monkeypatch):
    put(password := old.site.home / "password.sh", script(marker), 0o755)
    monkeypatch.setenv("ANSIBLE_VAULT_PASSWORD_FILE", str(password))


def plain_ansible(old, program, *words):
    command = [Path(sysconfig.get_path("scripts"), program), *filter(None, words)]
    environment = os.environ | {"HOME": str(old.site.home), "LC_ALL": "C.UTF-8"}
    subprocess.run(command, input=b"", cwd=old.site.folder, env=environment, capture_output=True)


@pytest.mark.parametrize(
    "plant", [beside_the_inventory, in_the_home_folder, in_ansible_cfg, in_the_environment]
)
def test_code_that_ansible_would_run_is_not_run(old, plant, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(old.site.home))
    option = plant(old, marker := tmp_path / "marker", monkeypatch)
    assert "It is valid." in old.run(INI)
    assert not marker.exists()
    plain_ansible(old, "ansible-inventory", "--list", f"--inventory={INI}", option)
    assert marker.exists()


def test_an_inventory_script_is_not_run(old, tmp_path):
    put(old.site / "dynamic", script(marker := tmp_path / "marker"), 0o755)
    assert "dynamic:3: error" in old.site.refuses("import", "dynamic")
    assert not marker.exists()
    plain_ansible(old, "ansible-inventory", "--list", "--inventory=dynamic")
    assert marker.exists()


@pytest.mark.parametrize(
    ("file", "line"),
    [(INI, "kube_proxy_mode={}"), ("kubespray/group_vars/all/all.yml", 'kube_proxy_mode: "{}"')],
)
def test_a_lookup_is_not_evaluated(old, file, line, tmp_path):
    lookup = f"{{{{ lookup('pipe', 'touch {tmp_path}/marker') }}}}"
    put(old.site / file, (old.site / file).read_text() + line.format(lookup) + "\n")
    report = old.run(INI).partition("A template")[2]
    assert f"{old.line(file, 'lookup')}: kube_proxy_mode" in report
    assert not (tmp_path / "marker").exists()


def max_pods(old, name):
    return old.cluster.node(name).settings.kubelet.settings["maxPods"]


def test_a_variable_that_loses_is_listed_with_its_line(old):
    report = old.run(INI).partition("another setting in these files wins")[2]
    assert f"{INI}:{old.line(INI, 'kubelet_max_pods')}: kubelet_max_pods" in report


def test_a_host_in_two_groups_does_not_override_itself(old):
    report = old.edit(INI, "[etcd]\n", "[etcd]\ncp1\n").run(INI)
    (entry,) = (entry for entry in report.split(" - ") if "ansible_become_password" in entry)
    assert "logs in with an SSH key" in entry


def test_a_groups_priority_counts(old):
    put(old.site / "kubespray/group_vars/a.yml", "kubelet_max_pods: 11\n")
    put(old.site / "kubespray/group_vars/b.yml", "kubelet_max_pods: 12\n")
    groups = "[a]\nstore\n[b]\nstore\n[a:vars]\nansible_group_priority=2\n[kube-node]\n"
    put(old.site / "kubespray/group_vars/k8s_cluster/cluster.yml", "kube_version: v1.36.1\n")
    old.edit(INI, "[all:vars]", f"{groups}store\n[all:vars]").run(INI)
    assert max_pods(old, "store") == 11


@pytest.mark.parametrize("file", ["k8s_cluster.yml", "k8s_cluster/x.bak/a.yml", "k8s_cluster/.old/a.yml"])
def test_a_file_that_ansible_skips_is_listed_and_not_used(old, file):
    put(old.site / "kubespray/group_vars" / file, "kube_proxy_mode: nftables\n")
    assert f"{file}:1: kube_proxy_mode" in old.run(INI).partition("a file that Ansible skips")[2]
    assert old.cluster.spec.kube_proxy.settings["mode"] == "ipvs"


def test_an_encrypted_file_is_named_and_not_read(old):
    put(old.site / "kubespray/group_vars/all/vault.yml", "$ANSIBLE_VAULT;1.1;AES256\nhush\n")
    report = old.run(INI)
    assert "Check whether kubespray/group_vars/all/vault.yml changes" in report
    assert "hush" not in report + old.text


@pytest.mark.parametrize(
    ("file", "written", "instead", "name"),
    [
        (INI, "store ansible", "store:2200 ansible", "store"),
        ("hosts.yaml", "node1: {", "node1:2200: {", "node1"),
    ],
)
def test_a_port_after_a_hosts_name(old, file, written, instead, name):
    old.edit(file, written, instead).run(file)
    assert old.cluster.node(name).settings.ssh.port == 2200


def test_an_old_group_may_hold_the_new_one(old):
    old.edit(INI, "[kube-master]", "[kube-master:children]\nkube_control_plane\n[kube_control_plane]").run(
        INI
    )
    assert old.cluster.node("cp1").role == "control-plane"


def test_a_folder_may_hold_the_samples_empty_inventory_too(old):
    put(old.site / "kubespray/sample.ini", "[kube_control_plane]\n# node1\n")
    assert "with 4 nodes" in old.run("kubespray")
