"""With `keys.recipients`, real age keeps the store and each node's keys in the repository."""

import os
import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kubegen.pki import archive
from tests.site import Site, changed, described, snapshot
from tests.toolbox import program


def ssh_key(file):
    """Writes a private key, and gives its public one."""
    key, form = Ed25519PrivateKey.generate(), serialization
    file.write_bytes(key.private_bytes(form.Encoding.PEM, form.PrivateFormat.OpenSSH, form.NoEncryption()))
    return key.public_key().public_bytes(form.Encoding.OpenSSH, form.PublicFormat.OpenSSH).decode()


def opened(sealed, identity):
    result = subprocess.run(
        [program("age"), "--decrypt", "--identity", identity, sealed], capture_output=True
    )
    return None if result.returncode else archive.unpack(result.stdout)


class Team:
    def __init__(self, home):
        self.home = home
        subprocess.run([program("age-keygen"), "-o", home / "first"], check=True, capture_output=True)
        self.keys = {name: ssh_key(home / name) for name in ("second", "cp1", "w1")}
        self.keys["first"] = (home / "first").read_text().split("public key: ")[1].split()[0]
        (home / "ssh_config").write_text(f"UserKnownHostsFile {home}/known_hosts\n")
        (home / "known_hosts").write_text(f"[192.0.2.21]:2222 {self.keys['w1']}\n")
        self.site = self.operator("first")

    def operator(self, name):
        site = Site(self.home / f"{name}-home")
        folders = dict.fromkeys(str(program(each).parent) for each in ("age", "ssh", "ssh-keygen"))
        site.environment |= {
            "KUBEGEN_IDENTITY": str(self.home / name),
            "NIX_SSHOPTS": f"-F {self.home}/ssh_config",
            "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        }
        return site

    def inventory(self, *recipients):
        return described(
            f"keys: {{ recipients: {[self.keys[name] for name in recipients]} }}",
            f"cp1: {{ role: control-plane, address: 192.0.2.11, ssh: {{ hostKey: {self.keys['cp1']} }} }}",
            "w1: { address: 192.0.2.21, ssh: { port: 2222 } }",
        )

    def clone(self, name):
        site = self.operator(name)
        shutil.copytree(self.site.folder, site.folder, dirs_exist_ok=True)
        return site


@pytest.fixture
def team(tmp_path):
    team = Team(tmp_path)
    team.site.write(team.inventory("first", "second")).render()
    return team


def test_no_plain_key_is_written_anywhere_and_a_second_render_changes_no_byte(team):
    before = snapshot(team.site.home)
    assert {"cluster/keys.age", "cluster/hosts/cp1/keys.age", "cluster/hosts/w1/keys.age"} <= before.keys()
    assert not [path for path, content in before.items() if b"-----BEGIN" in content]
    team.site.render()
    team.site.render("--check")
    team.site.run("kubeconfig")
    assert snapshot(team.site.home) == before


def test_each_node_opens_its_own_files_and_nothing_else(team):
    site, store = team.site, opened(team.site / "keys.age", team.home / "second")
    for node, other in (("cp1", "w1"), ("w1", "cp1")):
        files = opened(site / f"hosts/{node}/keys.age", team.home / node)
        del files[".sums"]
        assert files == {
            path.split("/", 2)[2]: data for path, data in store.items() if path.startswith(f"hosts/{node}/")
        }
        assert opened(site / f"hosts/{other}/keys.age", team.home / node) is None
        assert opened(site / "keys.age", team.home / node) is None


def test_a_teammate_needs_only_a_clone_and_an_identity(team):
    (team.home / "known_hosts").unlink()
    clone = team.clone("second")
    assert "no file changed" in clone.render()
    assert snapshot(clone.folder) == snapshot(team.site.folder)
    assert clone.run("kubeconfig").stdout == team.site.run("kubeconfig").stdout

    stranger = team.clone("w1")
    assert "cannot decrypt" in stranger.refuses("render")
    assert "no file changed" in stranger.render("--no-keys")


def test_only_the_ciphertexts_of_changed_keys_change(team):
    site, before = team.site, snapshot(team.site.folder)
    assert "hosts/cp1/kube/apiserver.pem" in site.edit(
        "nodes:", "apiServer: { extraSANs: a.example }\nnodes:"
    ).refuses("render", "--check")
    site.render()
    assert {path for path in changed(before, snapshot(site.folder)) if ".age" in path} == {
        "keys.age",
        "hosts/cp1/keys.age",
    }

    old = opened(site / "hosts/w1/keys.age", team.home / "w1")
    site.run("keys", "renew")
    new = opened(site / "hosts/w1/keys.age", team.home / "w1")
    assert changed(old, new) >= {"epoch", "kube/kubelet-client.pem"}

    (site / "hosts/w1/keys.age").write_text("damaged")
    site.refuses("render", "--check")
    site.render()
    assert opened(site / "hosts/w1/keys.age", team.home / "w1") == new
    site.edit("  w1:", "  # w1:").render()
    assert not (site / "hosts/w1/keys.age").exists()


def test_a_node_without_a_known_host_key_is_named(team):
    output = team.site.edit("nodes:", "nodes:\n  w2: { address: 192.0.2.22 }").render()
    assert "w2 has no known ed25519 or RSA host key" in output
    assert not (team.site / "hosts/w2/keys.age").exists()


def test_removing_a_recipient_warns_of_history_and_nobody_removes_themselves(team):
    assert "cannot decrypt" in team.site.write(team.inventory("second")).refuses("render")
    output = team.site.write(team.inventory("first")).render()
    assert f"{team.keys['second']} is no longer a recipient" in output
    assert "git's history" in output and "kubegen keys rotate" in output
    assert opened(team.site / "keys.age", team.home / "second") is None


def test_moving_between_the_kinds_of_store_keeps_every_key(team):
    site = team.site
    fingerprints, kubeconfig = site.lock["fingerprints"], site.run("kubeconfig").stdout
    for recipients in ((), ("first",), ()):
        assert "Reissued" not in site.write(team.inventory(*recipients)).render()
        assert len(list(site.folder.rglob("*.age"))) == 3 * len(recipients)
        assert (site.lock["fingerprints"], site.run("kubeconfig").stdout) == (fingerprints, kubeconfig)
        site.render("--check")


def test_a_missing_or_damaged_file_is_refused(team):
    file = team.site / "keys.age"
    file.write_bytes(file.read_bytes()[:-1])
    assert "cannot decrypt" in team.site.refuses("render")
    file.unlink()
    assert "there is no key store" in team.site.refuses("render")
