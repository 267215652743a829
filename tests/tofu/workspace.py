"""Real OpenTofu on a rendered configuration, in a network namespace from which no API can be reached."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.tofu.providers import MIRRORS
from tests.toolbox import program
from tests.toolbox.sources import Unavailable
from tests.unit.machines.inventories import Tree, render

_ISOLATED = ("unshare", "--map-root-user", "--net")
# The providers want these before they plan, but use them only when they first call their API.
_NO_ACCOUNT = {
    "OS_AUTH_URL": "https://localhost/v3",
    "OS_TOKEN": "none",
    "PROXMOX_VE_API_TOKEN": "nobody@pve!none=00000000-0000-0000-0000-000000000000",
}


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def of(cls, flake: Path, tree: Tree | None = None) -> "Workspace":
        """Renders `tree` first, if given."""
        if (
            not shutil.which("unshare")
            or subprocess.run([*_ISOLATED, "true"], capture_output=True).returncode
        ):
            pytest.skip("this user cannot make namespaces")
        workspace = cls(flake.with_name(f"{flake.name}-workspace"))
        shutil.rmtree(workspace.folder, ignore_errors=True)
        shutil.copytree((render(flake, tree) if tree else flake) / "tofu", workspace.folder)
        workspace._stand_in_for_digitalocean()
        try:
            mirrors = [MIRRORS[name].require() for name in MIRRORS if workspace.file(name).exists()]
        except Unavailable as error:
            pytest.skip(f"no provider ({error})")
        workspace.run("init", *(f"-plugin-dir={mirror}" for mirror in mirrors))
        return workspace

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.tf.json"

    def run(self, *words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        own = {"HOME": str(self.folder), "PATH": os.environ["PATH"], "TF_CLI_ARGS": "-no-color"}
        command = [*_ISOLATED, program("tofu"), *words]
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=own | _NO_ACCOUNT,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not (check and result.returncode), result.stdout + result.stderr
        return result

    def diagnostics(self) -> list[Tree]:
        found: list[Tree] = json.loads(self.run("validate", "-json", check=False).stdout)["diagnostics"]
        return found

    def try_plan(self) -> subprocess.CompletedProcess[str]:
        self._stand_in_for_the_external_network()
        return self.run("plan", "-refresh=false", "-input=false", "-out=plan", check=False)

    def plan(self) -> "Plan":
        result = self.try_plan()
        assert result.returncode == 0, result.stderr
        return Plan(json.loads(self.run("show", "-json", "plan").stdout))

    def _stand_in_for_digitalocean(self) -> None:
        """Its provider is not served as a Go module. A built-in resource evaluates the same arguments."""
        if self.file("dns").exists():
            records = json.loads(self.file("dns").read_text())["resource"]["digitalocean_record"]
            resources = {label: {"input": arguments} for label, arguments in records.items()}
            self.file("dns").write_text(json.dumps({"resource": {"terraform_data": resources}}))

    def _stand_in_for_the_external_network(self) -> None:
        """Looking it up is the only call that a plan makes. Put off until the apply, it is never made."""
        if self.file("openstack").exists():
            blocks = json.loads(self.file("openstack").read_text())
            external = blocks["data"]["openstack_networking_network_v2"]["external"]
            external["depends_on"] = ["openstack_networking_network_v2.cluster"]
            self.file("openstack").write_text(json.dumps(blocks))


@dataclass(frozen=True)
class Plan:
    data: Tree

    @property
    def values(self) -> dict[str, Tree]:
        """Each resource's arguments as the provider would apply them, by its address."""
        return {each["address"]: each["change"]["after"] for each in self.data["resource_changes"]}

    def of_type(self, kind: str) -> dict[str, Tree]:
        return {a.partition(".")[2]: values for a, values in self.values.items() if a.startswith(f"{kind}.")}

    def references(self, address: str, argument: str) -> set[str]:
        """The labels of the resources that an argument takes its value from."""
        blocks = self.data["configuration"]["root_module"]["resources"]
        (block,) = (each for each in blocks if each["address"] == address)
        return {each.split(".")[1] for each in block["expressions"].get(argument, {}).get("references", ())}
