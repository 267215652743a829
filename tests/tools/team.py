"""Operators who keep their keys in the repository, with real age."""

import os
import shutil
import subprocess

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from kubegen.pki.store import archive
from tests.site import Site, described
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
        folders = dict.fromkeys(str(program(each).parent) for each in ("age", "sops", "ssh", "ssh-keygen"))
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
