"""Installed machines that run nothing but sshd, and an operator who has only SSH and kubegen."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.toolbox import nix

from . import workstation
from .cluster import Cluster, in_parallel
from .evaluate import System
from .node import Node
from .store import store
from .waiting import eventually
from .writer import Writer

# The same in every run, so that the hosts' evaluations can be kept. It opens only a lab's nodes.
KEY = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(b"the lab's operator").digest())
OPENSSH = serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
PUBLIC_KEY = KEY.public_key().public_bytes(*OPENSSH).decode()

CONFIGURATION = f"""{{
  boot.loader.grub.enable = false;
  fileSystems."/" = {{ device = "/dev/vda"; fsType = "ext4"; }};
  system.stateVersion = "26.05";

  services.openssh = {{ enable = true; settings.UsePAM = true; }};
  nix.settings.trusted-users = [ "admin" ];
  security.sudo.wheelNeedsPassword = false;
  users.users.root.openssh.authorizedKeys.keys = [ "{PUBLIC_KEY}" ];
  users.users.admin = {{
    isNormalUser = true;
    extraGroups = [ "wheel" ];
    openssh.authorizedKeys.keys = [ "{PUBLIC_KEY}" ];
  }};
}}
"""
LONGEST_PAUSE = 5


class Site(Cluster):
    """`folder_name` is the inventory's place within the flake."""

    def __init__(self, inventory: str, files: dict[str, str] | None = None, folder_name: str = "."):
        self.folder_name = folder_name
        super().__init__(inventory, files)
        self.known_hosts: dict[str, str] = {}
        private = (
            serialization.Encoding.PEM,
            serialization.PrivateFormat.OpenSSH,
            serialization.NoEncryption(),
        )
        self.identity = self.folder / "operator's key"
        self.identity.touch(0o600)
        self.identity.write_bytes(KEY.private_bytes(*private))
        self.ssh_config = self.folder / "ssh_config"
        self.ssh_config.write_text(
            f'IdentityFile "{self.identity}"\nIdentityAgent none\n'
            f"UserKnownHostsFile {self.folder}/known_hosts\n"
            "KexAlgorithms curve25519-sha256\n"  # some versions' default takes ten times as long
        )
        programs = self.folder / "bin"
        self.environment |= self._equip(programs) | {
            "PATH": f"{programs}{os.pathsep}{self.environment['PATH']}",
            "NIX_SSHOPTS": f"-F {self.ssh_config}",
            "PYTHONUNBUFFERED": "1",
        }

    def _equip(self, folder: Path) -> dict[str, str]:
        return workstation.equip(folder, Path(__file__).with_name("nix.sh"), store)

    def _configuration(self, name: str) -> str:
        return CONFIGURATION

    @property
    def home(self) -> Path:
        return self.flake / self.folder_name

    def kubegen(self, *args: str | Path, **options) -> subprocess.CompletedProcess[str]:
        result = super().kubegen(*args, **{"cwd": self.home, "input": "", "timeout": 1500} | options)
        print("$ kubegen", *args, f"\n{result.stdout}{result.stderr}")
        return result

    def following(self, *args: str) -> Iterator[str]:
        """Runs kubegen and yields each line that it says. To stop early is to kill it and its children."""
        options = {"cwd": self.home, "env": self.environment, "start_new_session": True}
        with self.spawn(sys.executable, "-m", "kubegen", *args, stdout=subprocess.PIPE, **options) as process:
            try:
                for line in process.stdout:
                    print(line, end="")
                    yield line
            except GeneratorExit:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        assert process.returncode == 0

    def refusal(self, *args: str | Path, **options) -> str:
        result = self.kubegen(*args, check=False, **options)
        assert result.returncode == 1, result.stdout + result.stderr
        assert "a fault in kubegen" not in result.stderr
        return result.stdout + result.stderr

    def render(self, *flags: str) -> None:
        """A host that is new gets the machine's configuration, as `kubegen hardware` would give it."""
        self.home.mkdir(exist_ok=True)
        (self.home / "cluster.yaml").write_text(yaml.safe_dump(self.inventory, sort_keys=False))
        self.kubegen("render", *flags)
        for file in self.home.glob("hosts/*/configuration.nix"):
            if "placeholder" in file.read_text():
                file.write_text(self._configuration(file.parent.name))

    def systems(self, *names: str) -> dict[str, System]:
        attributes = {name: self.inventory["nodes"][name].get("flakeAttr", name) for name in names}
        found = self.evaluate(attributes.values())
        return {name: found[attribute] for name, attribute in attributes.items()}

    def machines(self, *names: str) -> None:
        """Boot these nodes as freshly installed machines, and accept their host keys."""
        for name, system in self.systems(*names).items():
            self.add(name, system)
        in_parallel(self._boot, [self[name] for name in names])
        (self.folder / "known_hosts").write_text("".join(self.known_hosts.values()))

    def _boot(self, node: Node) -> None:
        node.start(bare=True)
        node.wait_until_succeeds(f"bash -c ': >/dev/tcp/{node.addresses[0]}/22'")
        self.known_hosts[node.name] = f"{node.addresses[0]} {host_key(node)}\n"

    def deploy_words(self, *args: str) -> list[str]:
        return ["deploy", *args, "--", *nix.overrides("nixpkgs")]

    def deploy(self, *args: str) -> str:
        """Render and deploy."""
        self.render()
        output = self.kubegen(*self.deploy_words(*args)).stdout
        for name in table(output):
            self[name].system = System.at(running(self[name]))
        return output

    def forget(self, name: str) -> None:
        self.nodes.pop(name).crash()
        del self.inventory["nodes"][name]

    def status(self) -> dict:
        return json.loads(self.kubegen("status", "--json", check=False).stdout)

    def settle(self) -> None:
        eventually(lambda: self.kubegen("status"), "nothing to need attention", interval=2)

    @contextmanager
    def undisturbed(self, node: str = "w1") -> Iterator[Writer]:
        """A client on this node writes all the while. It must lose nothing, and never wait long."""
        with Writer(self, self[node]) as writer:
            writer.wait_for_writes()
            yield writer
            writer.wait_for_writes()
        print(f"{len(writer.acknowledged)} writes; longest pause {writer.longest_pause():.1f} s")
        assert not writer.lost()
        assert writer.longest_pause() <= LONGEST_PAUSE


def host_key(node: Node) -> str:
    return node.succeed("cat /etc/ssh/ssh_host_ed25519_key.pub").strip()


def running(node: Node) -> str:
    return node.succeed("readlink /run/current-system").strip()


def starts(node: Node, *units: str) -> list[str]:
    """Changes whenever one of these units is started again."""
    return [node.unit_property(unit, "InvocationID") for unit in units]


def services(node: Node) -> dict[str, str]:
    """Each of the system's own services that is active, with what `starts` gives for it."""
    shown = node.succeed("systemctl show --state=active --property=Id,InvocationID,FragmentPath '*.service'")
    units = (dict(line.split("=", 1) for line in block.splitlines()) for block in shown.split("\n\n"))
    return {unit["Id"]: unit["InvocationID"] for unit in units if unit["FragmentPath"].startswith("/etc/")}


def logins(node: Node) -> int:
    """How many SSH connections it has accepted since it booted."""
    return node.succeed("journalctl --sync; journalctl --boot --output=cat").count("Accepted publickey")


def table(output: str) -> dict[str, str]:
    """Each node's state, from the end of a deployment's output."""
    rows = output.rpartition("\nNODE ")[2].partition("error:")[0].splitlines()[1:]
    return {name: state.strip() for name, _, state in (row.partition(" ") for row in rows if row.strip())}
