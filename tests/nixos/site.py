"""A lab whose machines are booted NixOS, and an operator with kubegen, nixos-rebuild and nixos-anywhere."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.lab import lab, network, workstation
from tests.lab.cluster import conditions
from tests.lab.site import PUBLIC_KEY, Site
from tests.lab.waiting import eventually
from tests.lab.workloads import ready_pods
from tests.toolbox import nix
from tests.toolbox.sources import Unavailable

from . import disks, emulator
from .guest import Guest
from .store import store
from .substitutes import PROVIDED
from .tree import DRIVER_TOOLS, KERNEL, TREE

NIX = Path(__file__).parent / "nix"
ANYWHERE = nix.INPUTS / "nixos-anywhere/src/nixos-anywhere.sh"
GATEWAY = "192.0.2.254"
# The guests' time passes slowly, and the operator's does not.
SECONDS = 900


def require() -> None:
    """Skips the test on a machine that cannot boot NixOS."""
    lab.require()
    if os.uname().machine != "x86_64":
        pytest.skip("the guests' substitutes are for x86-64")
    if missing := [path for path in PROVIDED.values() if not path.exists()]:
        pytest.skip(f"no {missing[0].name} at {missing[0]}")
    try:
        for source in (TREE, KERNEL, DRIVER_TOOLS):
            source.require()
    except Unavailable as error:
        pytest.skip(f"NixOS cannot boot here: {error}")


def modules() -> dict[str, str]:
    """The tests' own, by their places in a flake."""
    texts = {file.name: file.read_text() for file in NIX.iterdir()}
    if emulator.has_kvm():
        texts |= {name: "{ }" for name in texts if name.startswith("emulated")}
    return {f"guest/{name}": text for name, text in texts.items()}


class GuestSite(Site):
    def __init__(self, inventory: str):
        require()
        super().__init__(inventory, modules())
        for name in self.inventory["nodes"]:
            self.plug([f"{self.address(name)}/24"])
        self.lock_inputs("nixpkgs")

    def _equip(self, folder: Path) -> dict[str, str]:
        settings = workstation.equip(folder, Path(__file__).with_name("nix.sh"), store)
        (folder / "nixos-anywhere").write_text(f'#!/bin/sh\nexec bash {shlex.quote(str(ANYWHERE))} "$@"\n')
        (folder / "nixos-anywhere").chmod(0o755)
        (folder / "kubegen").symlink_to(Path(sys.executable).with_name("kubegen"))
        # Every program takes the inputs from the flake's lock, and none reads the user's own ~/.ssh.
        own = {"KUBEGEN_INPUTS": str(folder), "HOME": str(self.folder)}
        return settings | own | {"LAB_INPUTS": str(nix.INPUTS), "LAB_HOME": str(Path.home())}

    def _configuration(self, name: str) -> str:
        return f"{{ imports = [ {self._machine(name, '../../guest')} ]; }}"

    def _machine(self, name: str, folder: str | Path) -> str:
        gateway = network.gateways([f"{self.address(name)}/24"])[0].partition("/")[0]
        values = f'address = "{self.address(name)}"; gateway = "{gateway}"; key = "{PUBLIC_KEY}";'
        return f"(import {folder}/machine.nix {{ {values} }})"

    def address(self, name: str) -> str:
        return self.inventory["nodes"][name]["address"].partition("/")[0]

    def lock_inputs(self, *names: str) -> None:
        nix.run("flake", "lock", *nix.overrides(*names), cwd=self.flake)

    def plain_system(self, name: str, more: str = "") -> str:
        """What this machine runs before it meets kubegen."""
        configuration = f"{{ imports = [ {self._machine(name, self.flake / 'guest')} {more} ]; }}"
        nixos = f"import {nix.on_disk(nix.tree('nixpkgs'))}/nixos {{ configuration = {configuration}; }}"
        return store.build(
            nix.run("eval", "--impure", "--raw", "--expr", f"({nixos}).system.drvPath").stdout
        )[0]

    def system(self, name: str) -> str:
        """What the flake has for this node now."""
        toplevel = f".#nixosConfigurations.{name}.config.system.build.toplevel.drvPath"
        return store.build(nix.run("eval", "--raw", toplevel, cwd=self.flake).stdout)[0]

    def plain_machine(self, name: str) -> Guest:
        """Installed and booted. Its store has the node's large packages already, as from a binary cache."""
        system = self.plain_system(name)
        disk = disks.with_system(self.folder / f"{name}.disk", system, store.large_parts(self.system(name)))
        guest = self.nodes[name] = Guest(self, name, self.address(name), disk, uefi=True)
        guest.start(system)
        guest.succeed(f"NIXOS_INSTALL_BOOTLOADER=1 {system}/bin/switch-to-configuration boot")
        guest.execute("systemctl reboot")
        guest.wait_until_off()
        guest.start()
        return guest

    def empty_machine(self, name: str) -> Guest:
        """With nothing on its disk, and booted from an installer's stick."""
        system = self.plain_system(name, str(self.flake / "guest/installer.nix"))
        stick = disks.with_system(self.folder / f"{name}.stick", system, [])
        disk = disks.empty(self.folder / f"{name}.disk")
        guest = self.nodes[name] = Guest(self, name, self.address(name), disk, uefi=False)
        guest.start(system, stick)
        return guest

    def command(self, line: str) -> str:
        """As the operator types it."""
        result = self.run(
            "sh", "-c", line, cwd=self.flake, env=self.environment, timeout=3 * SECONDS, input=""
        )
        print("$", line, f"\n{result.stdout}{result.stderr}")
        return result.stdout + result.stderr

    def kubegen(self, *args: str | Path, **options) -> subprocess.CompletedProcess[str]:
        return super().kubegen(*args, **{"timeout": 4 * SECONDS} | options)

    def roll(self, *words: str, fails: bool = False, seconds: int = SECONDS) -> dict:
        """Renders, and runs a command that rolls a change out. Returns its one node's report, with `said`."""
        self.render()
        result = self.kubegen(*words, "--json", f"--timeout={seconds}", check=False)
        assert result.returncode == fails and "a fault in kubegen" not in result.stderr
        (report,) = json.loads(result.stdout)["nodes"]
        return report | {"said": result.stderr}

    def change(self, name: str, settings: str) -> Path:
        """Adds a module to a node, for good. Returns its file."""
        modules = self.inventory["nodes"][name].setdefault(
            "modules", list(self.inventory["defaults"]["modules"])
        )
        modules.append(f"{name}-change-{len(modules)}.nix")
        (file := self.flake / modules[-1]).write_text(f"{{ lib, pkgs, ... }}: {{ {settings} }}")
        return file

    @contextlib.contextmanager
    def breaking(self, name: str, settings: str) -> Iterator[None]:
        """The node has this module for a while."""
        file = self.change(name, settings)
        try:
            yield
        finally:
            file.write_text("{ }")

    def wait_until_ready(self, timeout: float = SECONDS) -> None:
        def ready() -> bool:
            return [conditions(item).get("Ready") for item in self.get("nodes")["items"]] == ["True"] * len(
                self.nodes
            )

        eventually(ready, "every Node to be Ready", timeout, interval=10)

    def wait_until_serving(self, guest: Guest) -> None:
        """The web pod on this guest reaches its Service by name."""

        def answers() -> bool:
            pods = ready_pods(self, "web", len(self.get("nodes")["items"]))
            (pod,) = (pod for pod in pods if pod.node is guest)
            return pod.fetch("web.default.svc.cluster.local.") in self.nodes

        eventually(answers, "a pod to answer through its Service", SECONDS, interval=10)
