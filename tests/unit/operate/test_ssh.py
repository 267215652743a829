"""What OpenSSH makes of kubegen's options. `ssh -G` connects to nothing."""

import os
import subprocess

import pytest

from kubegen.errors import KubegenError
from kubegen.operation.kubectl import Api
from kubegen.ssh import host as ssh
from kubegen.ssh.host import Host
from kubegen.support import process
from tests.site import cluster_of, described
from tests.toolbox import program

HOST_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHostKeyHostKeyHostKey"


@pytest.fixture
def resolved(tmp_path, monkeypatch):
    def resolve(settings, config=""):
        (tmp_path / "config").write_text(config)
        monkeypatch.setenv("NIX_SSHOPTS", f"-F {tmp_path}/config -o StrictHostKeyChecking=no")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        cluster = cluster_of(described(f"defaults: {{ssh: {settings}}}"))
        host = Host.for_node(cluster, cluster.nodes[0])
        command = [program("ssh"), "-G", *host.options, host.destination]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        return dict(line.split(" ", 1) for line in lines)

    return resolve


def test_the_users_config_fills_the_gaps_but_cannot_turn_verification_off(resolved):
    found = resolved("{host: box}", "Host box\nHostName 192.0.2.99\nPort 2200\nStrictHostKeyChecking no\n")
    assert (found["hostname"], found["port"], found["user"]) == ("192.0.2.99", "2200", "root")
    assert found["stricthostkeychecking"] == "true"


def test_the_inventory_wins_over_the_users_config(resolved):
    settings = (
        """{user: admin, port: 2022, connectionTimeout: 1m1500ms, identityFile: '/keys/my "own" key'}"""
    )
    found = resolved(settings, "Port 2200\nUser other\n")
    assert (found["user"], found["port"], found["connecttimeout"]) == ("admin", "2022", "62")
    assert found["identityfile"] == '/keys/my "own" key'


def test_a_given_host_key_is_the_only_one_known(resolved):
    found = resolved(f"{{hostKey: {HOST_KEY} root@box}}")
    with open(found["userknownhostsfile"]) as file:  # noqa: PTH123
        assert file.read() == f"{found['hostkeyalias']} {HOST_KEY}\n"
    assert found["globalknownhostsfile"] == "/dev/null"


def test_a_host_key_that_is_none_is_refused(site):
    site.write(described("defaults: {ssh: {hostKey: 'SHA256:abc'}}"))
    assert "not a host's public key" in site.refuses("validate")


def test_a_script_gets_its_arguments_as_text_and_the_rest_of_the_input_as_it_is():
    words, payload = ("it's", "$(false) `false`", "two\nlines", ""), bytes(range(256)) * 100
    text = ssh.program("printf '%s|' \"$@\"; cat", words) + payload
    result = subprocess.run(["bash", "-s"], input=text, capture_output=True, check=True)
    assert result.stdout == "|".join([*words, ""]).encode() + payload


@pytest.fixture
def talkative(tmp_path, monkeypatch):
    """A host whose login script prints something. Its `ssh` runs the script here."""
    programs = {
        "ssh": "printf 'Last backup already done\\nno end of line'; exec bash -s",
        "kubegen-kubectl": """[ "$2" != nodes ] || echo '{"items": []}'""",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    cluster = cluster_of(described())
    return Host.for_node(cluster, cluster.nodes[0])


def test_a_login_scripts_words_enter_no_answer(talkative, tmp_path):
    payload = bytes(range(256)) * 4000 + b"kubegen: connected\n"
    assert talkative.run("cat", stdin=payload) == payload
    with (tmp_path / "snapshot").open("wb") as file:
        talkative.run("cat", stdin=payload, into=file)
    assert (tmp_path / "snapshot").read_bytes() == payload
    assert Api([talkative]).nodes() == {}


def test_a_script_that_takes_too_long_names_the_node_and_not_the_ssh_command(talkative, monkeypatch):
    feed = process.stream
    monkeypatch.setattr(process, "stream", lambda *given, **named: feed(*given, **named | {"timeout": 0.1}))
    with pytest.raises(KubegenError, match=r"no answer in 35 s from cp1\n +Try `kubegen ssh cp1`"):
        talkative.run("exec sleep 5", timeout=5)
