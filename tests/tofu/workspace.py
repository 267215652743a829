"""Runs real OpenTofu on a rendered configuration, in a network namespace that can reach no API."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.tofu.providers import MIRRORS
from tests.toolbox import program
from tests.toolbox.sources import Unavailable
from tests.unit.machines.inventories import FLOATING_IP, Tree, render

_ISOLATED = ("unshare", "--map-root-user", "--net")
# The providers want these before they plan, but use them only when they first call their API.
_NO_ACCOUNT = {
    "OS_AUTH_URL": "https://localhost/v3",
    "OS_TOKEN": "none",
    "PROXMOX_VE_API_TOKEN": "nobody@pve!none=00000000-0000-0000-0000-000000000000",
}
# An API would have answered these, and a later plan depends on them.
_COMPUTED: dict[str, Tree] = {
    "openstack_compute_instance_v2": {"flavor_id": "1", "availability_zone": "nova"},
    "openstack_networking_floatingip_v2": {"address": FLOATING_IP},
}


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def of(cls, flake: Path, tree: Tree | None = None) -> "Workspace":
        """Render `tree` first, if it is given."""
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
        report = json.loads(self.run("validate", "-json", check=False).stdout)
        return list(report["diagnostics"])

    def try_plan(self, *words: str) -> subprocess.CompletedProcess[str]:
        self._stand_in_for_the_external_network()
        return self.run("plan", "-refresh=false", "-input=false", "-out=plan", *words, check=False)

    def plan(self, *words: str) -> "Plan":
        result = self.try_plan(*words)
        assert result.returncode == 0, result.stderr
        return Plan(json.loads(self.run("show", "-json", "plan").stdout))

    def update(self, flake: Path, tree: Tree) -> "Workspace":
        """Render again, and keep the state."""
        for file in (render(flake, tree) / "tofu").glob("*.tf.json"):
            shutil.copy(file, self.folder)
        return self

    def pretend_to_apply(self) -> None:
        """Write the state that a first apply would leave. Each resource has its address for an id."""
        texts = {file: file.read_text() for file in self.folder.glob("*.tf.json")}
        for file, text in texts.items():
            text = re.sub(r"\$\{(openstack_[^}]+)\.id\}", r"\1", text)
            file.write_text(re.sub(r"\$\{openstack_[^}]+\.address\}", FLOATING_IP, text))
        planned = self.plan().data["planned_values"]["root_module"]["resources"]
        for file, text in texts.items():
            file.write_text(text)
        schemas = json.loads(self.run("providers", "schema", "-json").stdout)["provider_schemas"]
        state = {"version": 4, "serial": 1, "lineage": "test", "resources": _as_applied(planned, schemas)}
        self.state.write_text(json.dumps(state))

    def copy(self, folder: Path) -> "Workspace":
        return Workspace(shutil.copytree(self.folder, folder, symlinks=True))

    def observe(self, address: str, **attributes: object) -> None:
        """Do what a refresh would do, had the cloud changed these."""
        state = json.loads(self.state.read_text())
        (observed,) = (
            resource for resource in state["resources"] if f"{resource['type']}.{resource['name']}" == address
        )
        observed["instances"][0]["attributes"] |= attributes
        self.state.write_text(json.dumps(state))

    @property
    def state(self) -> Path:
        return self.folder / "terraform.tfstate"

    def _stand_in_for_digitalocean(self) -> None:
        """Its provider is not served as a Go module. A built-in resource evaluates the same arguments."""
        if self.file("dns").exists():
            records = json.loads(self.file("dns").read_text())["resource"]["digitalocean_record"]
            resources = {label: {"input": arguments} for label, arguments in records.items()}
            self.file("dns").write_text(json.dumps({"resource": {"terraform_data": resources}}))

    def _stand_in_for_the_external_network(self) -> None:
        """Looking it up is the only call that a plan makes. `validate` sees the real lookup."""
        if self.file("openstack").exists():
            blocks = json.loads(self.file("openstack").read_text())
            blocks.pop("data", None)
            blocks["resource"]["openstack_networking_router_v2"]["cluster"]["external_network_id"] = (
                "external"
            )
            self.file("openstack").write_text(json.dumps(blocks))


def _as_applied(planned: list[Tree], schemas: Tree) -> list[Tree]:
    resources: dict[tuple[str, str], Tree] = {}
    for resource in planned:
        kind = resource["type"]
        schema = schemas[resource["provider_name"]]["resource_schemas"][kind]["block"]["attributes"]
        empty = {
            name: {} if attribute["type"][0] == "map" else []
            for name, attribute in schema.items()
            if attribute.get("computed") and isinstance(attribute["type"], list)
        }
        values = empty | _COMPUTED.get(kind, {}) | resource.get("values", {}) | {"id": resource["address"]}
        for link in values.get("network", ()):
            link |= dict.fromkeys(("fixed_ip_v4", "fixed_ip_v6", "mac", "name", "uuid"), "")
        if kind == "terraform_data":
            values |= {key: {"value": values["input"], "type": "number"} for key in ("input", "output")}
        secret = [[{"type": "get_attr", "value": name}] for name in schema if schema[name].get("sensitive")]
        instance = {
            "schema_version": resource["schema_version"],
            "attributes": values,
            "sensitive_attributes": secret,
        }
        head = {key: resource[key] for key in ("mode", "type", "name")}
        head |= {"provider": f'provider["{resource["provider_name"]}"]', "instances": []}
        stored = resources.setdefault((kind, resource["name"]), head)
        stored["instances"].append(
            instance | ({"index_key": resource["index"]} if "index" in resource else {})
        )
    return list(resources.values())


@dataclass(frozen=True)
class Plan:
    data: Tree

    @property
    def actions(self) -> dict[str, str]:
        """Return what happens to each resource that changes, such as `create` or `delete create`."""
        planned = {change["address"]: change["change"]["actions"] for change in self.data["resource_changes"]}
        return {address: " ".join(actions) for address, actions in planned.items() if actions != ["no-op"]}

    @property
    def warnings(self) -> list[str]:
        """Return the warnings of the `check` blocks."""
        instances = (
            instance for check in self.data.get("checks", ()) for instance in check.get("instances", ())
        )
        return [problem["message"] for instance in instances for problem in instance.get("problems", ())]

    @property
    def values(self) -> dict[str, Tree]:
        """Return each resource's arguments as the provider would apply them, by its address."""
        return {change["address"]: change["change"]["after"] for change in self.data["resource_changes"]}

    def of_type(self, kind: str) -> dict[str, Tree]:
        return {a.partition(".")[2]: values for a, values in self.values.items() if a.startswith(f"{kind}.")}

    def references(self, address: str, argument: str) -> set[str]:
        """Return the labels of the resources that an argument takes its value from."""
        blocks = self.data["configuration"]["root_module"]["resources"]
        (block,) = (block for block in blocks if block["address"] == address)
        return {
            reference.split(".")[1]
            for reference in block["expressions"].get(argument, {}).get("references", ())
        }
