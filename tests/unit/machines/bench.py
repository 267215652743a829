"""The machine to install is a folder without a network, in which a stand-in `ssh` runs the real scripts."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from tests.unit.machines.inventories import Tree

MAC = "52:54:00:12:34:56"
# This is a host's `kubegen.machine.installation`.
LAYOUT: Tree = {
    "disks": {"system": {"device": "/dev/sda", "erased": True, "labels": []}},
    "labelPrefix": "disk-system-",
    "keyFiles": [],
    "asksPassphrase": False,
    "needsUefi": False,
    "script": "",
}
_BORROWED = [f"/{name}" for name in ("usr", "bin", "sbin", "lib", "lib64", "nix", "sys", "proc")]

_SSH = """
printf '%s\\0' "$@" >"$BENCH/ssh-arguments"
echo "$*" >>"$BENCH/connections"
for last; do :; done
[ "$last" != recorded ] || exit 0
exec unshare --map-root-user --mount --net sh -ec '
  for folder; do [ ! -d "$folder" ] || mount --rbind "$folder" "$BENCH/root$folder"; done
  mount --bind /dev/null "$BENCH/root/dev/null"
  PATH=/stand-ins:$PATH exec chroot "$BENCH/root" bash -s' sh {borrowed}
"""
_NIXOS_ANYWHERE = """
import json, os, shutil, subprocess, sys
bench, words = os.environ["BENCH"], sys.argv[1:]
shutil.copytree(words[words.index("--extra-files") + 1], f"{bench}/extra-files", dirs_exist_ok=True)
sent = [words[at + 2] for at, word in enumerate(words) if word == "--disk-encryption-keys"]
keys = [open(file).read() for file in sent if os.path.isfile(file)]
with open(f"{bench}/installations", "a") as log:
    print(json.dumps({"words": words, "cwd": os.getcwd(), "keys": keys}), file=log)
# The real one connects like this.
unchecked = ["-o", "UserKnownHostsFile=/dev/null", "-o", "StrictHostKeyChecking=no"]
subprocess.run(["ssh", *unchecked, words[words.index("--target-host") + 1], "recorded"], check=True)
shutil.copy(f"{bench}/ssh-arguments", f"{bench}/installer-ssh-arguments-{len(open(log.name).readlines())}")
sys.exit(int(os.environ.get("INSTALLER_STATUS", 0)))
"""
# Here a host's disks are those that its machine.nix names, and then those that a test adds.
_NIX = """
import json, re, sys
node = re.search(r"hosts\\.([\\w-]+)", sys.argv[-1])[1]
values = dict(re.findall(r' (disk|diskId) = "(.*)"', open(f"hosts/{host or node}/machine.nix").read()))
prefix = "-".join(filter(None, ("disk-system", values.get("diskId")))) + "-"
system = {"device": values.get("disk", "/dev/unknown"), "erased": True, "labels": [prefix + "root"]}
print(json.dumps(facts | {"labelPrefix": prefix, "disks": {"system": system} | facts["disks"]}))
"""


def disk(name: str, gigabytes: int, *links: str, **facts: Any) -> Tree:
    blank = dict.fromkeys(("model", "serial", "fstype", "label"))
    return (
        blank
        | {"name": f"/dev/{name}", "type": "disk", "size": gigabytes * 10**9, "ro": False, "links": links}
        | facts
    )


def partitions(*labels: str) -> list[Tree]:
    return [{"fstype": "ext4", "label": None, "partlabel": label} for label in labels]


def declared(device: str, *labels: str, erased: bool = True) -> Tree:
    """Return an entry of `disko.devices.disk`."""
    return {"device": device, "erased": erased, "labels": labels}


def link(name: str, *addresses: str, mac: str = MAC, **facts: Any) -> Tree:
    own = [{"local": address} for address in addresses]
    return {"ifname": name, "link_type": "ether", "address": mac, "mtu": 1500, "addr_info": own} | facts


@dataclass
class Bench:
    folder: Path
    host_key: str = ""

    @classmethod
    def set_up(cls, folder: Path, monkeypatch: pytest.MonkeyPatch) -> "Bench":
        isolated = ["unshare", "--map-root-user", "--mount", "--net", "true"]
        if not shutil.which("unshare") or subprocess.run(isolated, capture_output=True).returncode:
            pytest.skip("this user cannot make namespaces")
        bench = cls(folder)
        for name in _BORROWED:
            (folder / f"root{name}").mkdir(parents=True)
        bench.put("/dev/null", "")
        bench.put("/etc/resolv.conf", "nameserver 127.0.0.53\nnameserver 192.0.2.53\n")
        bench.new_host_key("/etc/ssh")
        bench.answer("uname", "x86_64")
        bench.has_disks(disk("sda", 32))
        bench.has_links(link("eth0"))
        bench.program("ssh", "/bin/sh", _SSH.format(borrowed=" ".join(_BORROWED)))
        bench.program("nixos-anywhere", sys.executable, _NIXOS_ANYWHERE)
        bench.evaluates_to()
        bench.answer("ls", "acpi efi")
        (folder / "run").mkdir()
        monkeypatch.setenv("PATH", f"{folder}/bin{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("NIX_SSHOPTS", raising=False)
        for name, path in {"BENCH": "", "XDG_RUNTIME_DIR": "run", "XDG_CACHE_HOME": "cache"}.items():
            monkeypatch.setenv(name, str(folder / path))
        return bench

    def put(self, path: str, text: str) -> Path:
        file = self.folder / f"root{path}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def program(self, name: str, interpreter: str, text: str) -> None:
        """Put a stand-in on the operator's PATH."""
        file = self.folder / "bin" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!{interpreter}\n{text}")
        file.chmod(0o755)

    def evaluates_to(self, host: str | None = None, **facts: Any) -> None:
        facts = LAYOUT | {"disks": {}} | facts
        self.program("nix", sys.executable, f"host, facts = {host!r}, {facts!r}{_NIX}")

    def answer(self, name: str, text: str, guard: str = "") -> None:
        script = f"#!/bin/sh\n{guard}\nprintf '%s\\n' {shlex.quote(text)}\n"
        self.put(f"/stand-ins/{name}", script).chmod(0o755)

    def new_host_key(self, folder: str) -> None:
        key = Ed25519PrivateKey.generate()
        private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        self.put(f"{folder}/ssh_host_ed25519_key", private.decode())
        self.host_key = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()

    def has_disks(self, *disks: Tree) -> None:
        self.answer("lsblk", json.dumps({"blockdevices": disks}))
        for device in disks:
            self.put(device["name"], "")
            for name in device["links"]:
                file = self.put(f"/dev/disk/{name}", "")
                file.unlink()
                file.symlink_to(f"../..{device['name'].removeprefix('/dev')}")

    def has_links(self, *links: Tree, default: str | None = None) -> None:
        routes = json.dumps([{"dev": default}] if default else [])
        self.answer("ip", json.dumps(links), f"case $* in *route*) echo '{routes}'; exit;; esac")

    @property
    def installations(self) -> list[Tree]:
        log = self.folder / "installations"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def ssh_settings(self, ssh: Path, recording: str) -> dict[str, str]:
        """Return what the real `ssh` makes of a recorded command line. With -G it connects to nothing."""
        words = (self.folder / recording).read_text().split("\0")[:-1]
        lines = subprocess.check_output([ssh, "-F", "none", "-T", "-G", *words], text=True).splitlines()
        return dict(line.split(" ", 1) for line in reversed(lines))
