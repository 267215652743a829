"""Real OpenTofu on a rendered configuration, in a network namespace from which no API can be reached."""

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
# What an API would have answered, where a later plan depends on it.
_COMPUTED: dict[str, Tree] = {
    "openstack_compute_instance_v2": {"flavor_id": "1", "availability_zone": "nova"},
    "openstack_networking_floatingip_v2": {"address": FLOATING_IP},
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

    def try_plan(self, *words: str) -> subprocess.CompletedProcess[str]:
        self._stand_in_for_the_external_network()
        return self.run("plan", "-refresh=false", "-input=false", "-out=plan", *words, check=False)

    def plan(self, *words: str) -> "Plan":
        result = self.try_plan(*words)
        assert result.returncode == 0, result.stderr
        return Plan(json.loads(self.run("show", "-json", "plan").stdout))

    def update(self, flake: Path, tree: Tree) -> "Workspace":
        """Renders again, and keeps the state."""
        for file in (render(flake, tree) / "tofu").glob("*.tf.json"):
            shutil.copy(file, self.folder)
        return self

    def pretend_to_apply(self) -> None:
        """Writes the state that a first apply would leave. Each resource has its address for an id."""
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
        """What a refresh would do, had the cloud changed these."""
        state = json.loads(self.state.read_text())
        (found,) = (each for each in state["resources"] if f"{each['type']}.{each['name']}" == address)
        found["instances"][0]["attributes"] |= attributes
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
    for each in planned:
        schema = schemas[each["provider_name"]]["resource_schemas"][each["type"]]["block"]["attributes"]
        empty = {
            name: {} if attribute["type"][0] == "map" else []
            for name, attribute in schema.items()
            if attribute.get("computed") and isinstance(attribute["type"], list)
        }
        values = empty | _COMPUTED.get(each["type"], {}) | each.get("values", {}) | {"id": each["address"]}
        for link in values.get("network", ()):
            link |= dict.fromkeys(("fixed_ip_v4", "fixed_ip_v6", "mac", "name", "uuid"), "")
        if each["type"] == "terraform_data":
            values |= {key: {"value": values["input"], "type": "number"} for key in ("input", "output")}
        secret = [[{"type": "get_attr", "value": name}] for name in schema if schema[name].get("sensitive")]
        instance = {
            "schema_version": each["schema_version"],
            "attributes": values,
            "sensitive_attributes": secret,
        }
        head = {key: each[key] for key in ("mode", "type", "name")}
        head |= {"provider": f'provider["{each["provider_name"]}"]', "instances": []}
        resource = resources.setdefault((each["type"], each["name"]), head)
        resource["instances"].append(instance | ({"index_key": each["index"]} if "index" in each else {}))
    return list(resources.values())


@dataclass(frozen=True)
class Plan:
    data: Tree

    @property
    def actions(self) -> dict[str, str]:
        """What happens to each resource that changes: `create`, `update`, `delete create` and so on."""
        found = {each["address"]: each["change"]["actions"] for each in self.data["resource_changes"]}
        return {address: " ".join(actions) for address, actions in found.items() if actions != ["no-op"]}

    @property
    def warnings(self) -> list[str]:
        """Of the `check` blocks."""
        instances = (each for check in self.data.get("checks", ()) for each in check.get("instances", ()))
        return [problem["message"] for each in instances for problem in each.get("problems", ())]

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
