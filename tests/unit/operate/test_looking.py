"""`ssh`, `logs` and `support`, as far as they need no node."""

import base64
import json
import os
import subprocess
import sys
import tarfile

import pytest

from kubegen.status.censor import Censor
from tests.site import PYTHONPATH, described


def as_local(site, *words, path=""):
    """The node is this machine, so the command really runs."""
    site.write(described("defaults: { ssh: { local: true } }"))
    environment = os.environ | {"PYTHONPATH": PYTHONPATH, "SHELL": "sh", "PATH": path + os.environ["PATH"]}
    command = [sys.executable, "-m", "kubegen", *words]
    return subprocess.run(command, cwd=site.folder, env=environment, capture_output=True, text=True)


def test_a_command_keeps_its_own_options_and_its_status(site):
    assert as_local(site, "ssh", "cp1", "ls", "-d", "cluster.yaml").stdout == "cluster.yaml\n"
    assert as_local(site, "ssh", "-i", ".", "cp1", "--", "exit 7").returncode == 7
    assert "Put -i before NODE" in as_local(site, "ssh", "cp1", "-i", "cluster.yaml").stderr
    assert "Did you mean cp1?" in as_local(site, "ssh", "cp11").stderr


def test_a_unit_and_a_time_stay_text(site):
    for name, text in {"journalctl": 'printf "%s\\n" "$@"', "sudo": 'shift; exec "$@"'}.items():
        (site.home / name).write_text(f"#!/bin/sh\n{text}\n")
        (site.home / name).chmod(0o755)
    said = as_local(
        site, "logs", "cp1", "a; echo $HOME", "--since", "2 days ago", path=f"{site.home}:"
    ).stdout
    assert {"--unit=a; echo $HOME", "--since=2 days ago", "--lines=all"} <= set(said.splitlines())


def test_an_archive_names_what_it_lacks_and_replaces_no_file(site, fleet):
    fleet["w1"].reachable = False
    for name in ("cp1", "cp2"):
        fleet[name].etcd_up = False
    output = site.run("support").output
    assert "Left out: cannot reach w1" in output and "Secrets could not be read" in output
    [file] = site.folder.glob("demo-support-*.tar.gz")
    assert file.stat().st_mode & 0o077 == 0
    with tarfile.open(file) as archive:
        assert f"{file.name.removesuffix('.tar.gz')}/nodes/w1/error.txt" in archive.getnames()
    assert "exists" in site.refuses("support", "--output", file)


def secret(kind="Opaque", **values):
    return {"type": kind, "data": {k: base64.b64encode(v.encode()).decode() for k, v in values.items()}}


FILE = 'user: app\npassword: "pa\\ss wörd of the app"\n'


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("a sesame b c2VzYW1l", "a # b #"),
        ("open sesame street", "#"),
        (json.dumps(FILE, ensure_ascii=False), '"#\\n"'),
        (f"x: {FILE.splitlines()[1]}", "x: #"),
        ("a -----BEGIN EC PRIVATE KEY-----\n12:00 b\n12:00 -----END EC PRIVATE KEY----- c", "a # c"),
        (f"a: {'Zz' * 32}\ncontainer {'0e' * 32}\n", f"a: #\ncontainer {'0e' * 32}\n"),
        ("it is abc123.0123456789abcdef.", "it is #."),
        ("Authorization: Bearer abcdefghijk", "Authorization: Bearer #"),
        ("http://me:word@proxy.example.org:3128/a@b", "http://#@proxy.example.org:3128/a@b"),
        ("K10ab::server:" + "0f" * 20, "K10ab::server:#"),
        ("true in kube-system, by kubectl.kubernetes.io", "true in kube-system, by kubectl.kubernetes.io"),
    ],
)
def test_secrets_are_taken_out_of_a_text(text, left):
    censor = Censor()
    censor.learn_keys({"token": b"0f" * 20})
    account = secret("kubernetes.io/service-account-token", namespace="kube-system", token="long-enough")
    own = secret(a="sesame", b="open sesame", c="sesame street", flag="true", file=FILE)
    censor.learn_secrets([own, account, {"type": "Opaque"}])
    assert censor(text) == left.replace("#", "[removed]")
