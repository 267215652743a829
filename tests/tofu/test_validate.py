"""The real providers accept what is rendered, and the user's text stays text."""

import json
import re
from itertools import product
from pathlib import Path

import pytest

from kubegen.providers.tofu import File
from tests.tofu.workspace import Workspace
from tests.unit.machines.inventories import DNS, EXAMPLES, KEY, OPENSTACK, PROXMOX, Tree, kubegen, varied

TEXT = 'a ${file("/etc/passwd")} %{ if true }b%{ endif } $${c} \\ "d" é'


@pytest.mark.parametrize("example", ["k3s-openstack", "proxmox-cilium-oidc"])
def test_an_example_is_valid_without_a_warning(tmp_path: Path, example: str) -> None:
    result = kubegen("render", EXAMPLES / f"{example}.yaml", "--out", tmp_path / "flake", "--no-keys")
    assert result.exit_code == 0, result.output
    workspace = Workspace.of(tmp_path / "flake")
    assert workspace.diagnostics() == []

    file = workspace.file("openstack" if "openstack" in example else "proxmox")
    file.write_text(re.sub(r'"(flavor_name|scsi_hardware)"', '"misspelt"', file.read_text()))
    assert {diagnostic["severity"] for diagnostic in workspace.diagnostics()} == {"error"}


def test_every_mix_of_template_marks_stays_text(tmp_path: Path) -> None:
    texts = ["".join(marks) for length in range(1, 6) for marks in product("$%{}~", repeat=length)]
    file = File()
    file.output("texts", "As values and as keys.", {text: text for text in texts})
    (tmp_path / "flake/tofu").mkdir(parents=True)
    (tmp_path / "flake/tofu/texts.tf.json").write_bytes(file.dump())
    evaluated = Workspace.of(tmp_path / "flake").plan().data["output_changes"]["texts"]["after"]
    assert {key: value for key, value in evaluated.items() if key != value} == {}
    assert set(evaluated) == set(texts)


def test_the_users_text_reaches_openstack_as_written(tmp_path: Path) -> None:
    machine = dict.fromkeys(("image", "flavor", "volumeType", "availabilityZone"), TEXT)
    changes = {
        "defaults.machine": machine,
        "defaults.ssh.authorizedKeys": f"{KEY} {TEXT}",
        "provider.openstack.externalNetwork": TEXT,
    }
    values = Workspace.of(tmp_path / "flake", varied(OPENSTACK, changes)).plan().values
    instance = values["openstack_compute_instance_v2.node_cp"]
    assert {instance[argument] for argument in ("image_name", "flavor_name", "availability_zone")} == {TEXT}
    assert values['openstack_blockstorage_volume_v3.data["cp"]']["volume_type"] == TEXT
    assert values["openstack_networking_floatingip_v2.node_cp"]["pool"] == TEXT
    assert values["openstack_compute_keypair_v2.node_cp"]["public_key"] == f"{KEY} {TEXT}"


def test_the_users_text_reaches_proxmox_as_written(tmp_path: Path) -> None:
    changes = {
        "defaults.machine.host": TEXT,
        "provider.proxmox.storage": TEXT,
        "provider.proxmox.bridges.private": TEXT,
    }
    plan = Workspace.of(tmp_path / "flake", varied(PROXMOX, changes)).plan()
    vm = plan.values["proxmox_virtual_environment_vm.node_cp"]
    assert {vm["node_name"], vm["disk"][0]["datastore_id"], vm["network_device"][0]["bridge"]} == {TEXT}


@pytest.mark.parametrize("tree", [OPENSTACK, PROXMOX], ids=["openstack", "proxmox"])
def test_adding_a_worker_changes_no_existing_resource(tmp_path: Path, tree: Tree) -> None:
    def blocks(workspace: Workspace) -> dict[str, Tree]:
        """Read the rendered blocks, since a plan hides what is not known yet, such as the id of a port."""
        files = [json.loads(file.read_text())["resource"] for file in workspace.folder.glob("*.tf.json")]
        return {
            f"{kind}.{label}": {key: value for key, value in block.items() if key != "for_each"}
            for resources in files
            for kind in resources
            for label, block in resources[kind].items()
        }

    tree = varied(tree, DNS | {"apiServer.vip": "192.0.2.5", "defaults.firewall.allow": 8080})
    workspace = Workspace.of(tmp_path / "flake", tree)
    before, blocks_before = workspace.plan().values, blocks(workspace)
    # Its name and its address both sort first, and a label cannot start as it does.
    workspace = Workspace.of(tmp_path / "flake", varied(tree, {"nodes.0new.address": "192.0.2.2/24"}))
    after, blocks_after = workspace.plan().values, blocks(workspace)

    assert {address: after.get(address) for address in before} == before
    assert {address: blocks_after.get(address) for address in blocks_before} == blocks_before
    assert {"0new" in address for address in after.keys() - before.keys()} == {True}
