"""A node's own programs, with real age and tar, on a folder that stands for its `keyDir`."""

import json
import shlex
import shutil
import subprocess
import sys

import pytest

from kubegen.pki.store import archive
from tests.site import PYTHONPATH, ROOT
from tests.tools.team import opened


class Node:
    def __init__(self, team):
        self.team, self.keys, self.programs = team, team.home / "node/keys", team.home / "node/bin"
        self.programs.mkdir(parents=True)
        self.environment = {
            "PATH": f"{self.programs}:{team.site.environment['PATH']}",
            "PYTHONPATH": PYTHONPATH,
        }
        install = (ROOT / "modules/keys/install.sh").read_text().replace("/run/", f"{self.programs}/")
        for name, text in {
            "kubegen-keys-install": install,
            "kubegen-epoch": f'{shlex.join(self.command("epoch"))} "$@"',
        }.items():
            (self.programs / name).write_text(f"#!{shutil.which('bash')}\nset -euo pipefail\n{text}")
            (self.programs / name).chmod(0o755)

    def command(self, name, **settings):
        settings |= {"key_dir": self.keys, "marks": self.team.home / "node/marks"}
        (file := self.programs / f"{name}.json").write_text(json.dumps(settings, default=str))
        return sys.executable, "-m", "kubegen_node", name, str(file)

    def run(self, *command, stdin=b""):
        result = subprocess.run(command, env=self.environment, input=stdin, capture_output=True)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    def switch(self, site):
        return self.run(
            *self.command("unseal", source=site / "hosts/w1/keys.age", identities=[self.team.home / "w1"])
        )

    def has(self, site):
        wanted = opened(site / "hosts/w1/keys.age", self.team.home / "w1")["kube/kubelet-client.pem"]
        return (self.keys / "kube/kubelet-client.pem").read_bytes() == wanted

    def push(self, contents):
        self.run("kubegen-keys-install", self.keys, stdin=archive.key_set(contents))


@pytest.fixture
def node(team):
    return Node(team)


def test_the_later_of_two_branches_wins_and_the_earlier_is_refused_aloud(team, node):
    first, second = team.site, team.clone("second")
    for site in (first, second):
        site.run("keys", "renew")
        assert node.switch(site) == ""
        assert node.has(site)
    assert "Not installing" in node.switch(first)
    assert node.has(second)


def test_another_set_of_the_same_revision_is_told_by_its_content(team, node):
    files = opened(team.site / "hosts/w1/keys.age", team.home / "w1")
    del files[".sums"]
    node.push(files | {"kube/kubelet-client.pem": b"of another branch"})
    node.switch(team.site)
    assert node.has(team.site)
    installed = (node.keys / ".current").readlink()
    node.switch(team.site)
    assert (node.keys / ".current").readlink() == installed


def test_a_node_that_leaves_and_returns_takes_its_new_keys(team, node):
    team.site.run("keys", "renew")
    node.switch(team.site)
    team.site.edit("  w1:", "  # w1:").render()
    team.site.edit("  # w1:", "  w1:").render()
    node.switch(team.site)
    assert node.has(team.site)


def test_a_users_file_stays_when_its_folder_leaves_the_set(node):
    node.push({"etcd/ca.pem": b"ours", "kube/ca.pem": b"ours"})
    (node.keys / "etcd/mine").write_text("mine")
    node.push({"kube/ca.pem": b"ours"})
    assert [path.name for path in (node.keys / "etcd").iterdir()] == ["mine"]
