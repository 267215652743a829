"""Tests the real providers' plans for a cluster that exists. No change takes several members down at once."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.tofu.test_validate import TEXT
from tests.tofu.workspace import Plan, Workspace
from tests.unit.machines.inventories import OPENSTACK, PROXMOX, Tree, render, varied

INSTANCE, VM = "openstack_compute_instance_v2", "proxmox_virtual_environment_vm"
RULE = "openstack_networking_secgroup_rule_v2"
ISO = "local:iso/nixos.iso"
HELD = ["cp", "cp2", "db"]
SEVERAL = {
    "nodes.cp2": {"role": "control-plane", "etcd": False, "address": "192.0.2.11/24"},
    "nodes.db": {"role": "etcd", "address": "192.0.2.31/24"},
}
TEMPLATE = {"provider.proxmox.iso": ..., "provider.proxmox.template": 9000}


@dataclass(frozen=True)
class Applied:
    tree: Tree
    workspace: Workspace

    @classmethod
    def of(cls, folder: Path, tree: Tree) -> "Applied":
        workspace = Workspace.of(folder / "flake", tree)
        workspace.pretend_to_apply()
        return cls(tree, workspace)

    def changed(self, folder: Path, changes: Tree) -> Workspace:
        """Render without the earlier lock, so that only the state can tell what was before."""
        return self.workspace.copy(folder / "workspace").update(folder / "flake", varied(self.tree, changes))


@pytest.fixture(scope="module")
def cloud(tmp_path_factory: pytest.TempPathFactory) -> Applied:
    allow = {"nodes.w1.firewall.allow": {"port": "1-65535", "from": "198.51.100.9"}}
    return Applied.of(tmp_path_factory.mktemp("cloud"), varied(OPENSTACK, SEVERAL | allow))


@pytest.fixture(scope="module")
def pve(tmp_path_factory: pytest.TempPathFactory) -> Applied:
    return Applied.of(tmp_path_factory.mktemp("pve"), varied(PROXMOX, SEVERAL))


def touched(plan: Plan, kind: str) -> dict[str, str]:
    start = f"{kind}.node_"
    return {name.removeprefix(start): what for name, what in plan.actions.items() if name.startswith(start)}


def waiting(plan: Plan) -> list[str]:
    return sorted(message.split()[0] for message in plan.warnings)


def test_a_new_flavor_waits_for_each_member_in_turn(cloud: Applied, tmp_path: Path) -> None:
    workspace = cloud.changed(tmp_path, {"defaults.machine.flavor": TEXT})
    plan = workspace.plan()
    assert (plan.actions, waiting(plan)) == ({f"{INSTANCE}.node_w1": "update"}, HELD)
    assert any(f"resize --wait --flavor '{TEXT}' demo-cp2\n" in warning for warning in plan.warnings)

    workspace.observe(f"{INSTANCE}.node_cp2", flavor_name=TEXT)
    plan = workspace.plan()
    assert (touched(plan, INSTANCE), waiting(plan)) == ({"w1": "update"}, ["cp", "db"])


@pytest.mark.long
def test_a_new_zone_replaces_only_the_member_that_is_named(cloud: Applied, tmp_path: Path) -> None:
    workspace = cloud.changed(tmp_path, {"defaults.machine.availabilityZone": "east:host7"})
    plan = workspace.plan()
    assert (touched(plan, INSTANCE), waiting(plan)) == ({"w1": "delete create"}, HELD)

    (flag,) = re.findall(r"tofu apply (\S+_db)", "\n".join(plan.warnings))
    plan = workspace.plan(flag)
    assert (set(touched(plan, INSTANCE)), waiting(plan)) == ({"db", "w1"}, ["cp", "cp2"])
    assert plan.values[f"{INSTANCE}.node_db"]["availability_zone"] == "east:host7"


@pytest.mark.long
def test_a_retired_flavor_replaces_no_member(cloud: Applied, tmp_path: Path) -> None:
    workspace = cloud.changed(tmp_path, {})
    for name in (*HELD, "w1"):
        workspace.observe(f"{INSTANCE}.node_{name}", flavor_id="", flavor_name="")
    plan = workspace.plan()
    assert (touched(plan, INSTANCE), waiting(plan)) == ({"w1": "delete create"}, HELD)


def test_another_subnet_is_refused_but_not_a_destroy(cloud: Applied, tmp_path: Path) -> None:
    wider = {f"nodes.{name}.address": f"192.0.2.{last}" for name, last in (("cp2", 11), ("db", 31))}
    workspace = cloud.changed(tmp_path, wider | {"provider.openstack.subnet": "192.0.2.0/23"})
    result = workspace.try_plan()
    assert result.returncode == 1
    assert "The subnet cannot change to 192.0.2.0/23" in result.stderr

    workspace.run("state", "rm", "openstack_blockstorage_volume_v3.data")
    assert set(workspace.plan("-destroy").actions.values()) == {"delete"}


@pytest.mark.long
def test_no_other_key_restarts_or_replaces_an_instance(cloud: Applied, tmp_path: Path) -> None:
    key = cloud.tree["defaults"]["ssh"]["authorizedKeys"]
    changes = {
        "name": "other",
        "defaults.machine": {"image": "other", "flavor": "small", "volumeSize": "1TiB", "volumeType": "ssd"},
        "defaults.ssh": {"user": "admin", "port": 2222, "authorizedKeys": f"{key} again"},
        "nodes.cp2.machine.public": True,
        "apiServer.vip": "192.0.2.5",
        "network.cni": "cilium",
        "provider.openstack.region": "other",
        "provider.openstack.externalNetwork": "other",
        "provider.openstack.dnsServers": "198.51.100.53",
    }
    plan = cloud.changed(tmp_path, changes).plan()
    gone = {address.partition(".")[0] for address, what in plan.actions.items() if "delete" in what}
    assert gone == {
        RULE,
        "openstack_compute_keypair_v2",
        "openstack_networking_floatingip_v2",
        "openstack_networking_floatingip_associate_v2",
    }
    for change in plan.data["resource_changes"]:
        if change["type"] == INSTANCE:
            assert change["change"]["after"] == change["change"]["before"] | {
                "name": f"other-{change['name'][5:]}"
            }
    assert plan.warnings == []


@pytest.mark.long
def test_a_sole_member_is_resized_like_a_worker(tmp_path: Path) -> None:
    plan = Applied.of(tmp_path, OPENSTACK).changed(tmp_path, {"defaults.machine.flavor": "large"}).plan()
    assert (touched(plan, INSTANCE), plan.warnings) == ({"cp": "update", "w1": "update"}, [])


def test_a_rule_for_all_ports_is_not_made_again_and_again(cloud: Applied, tmp_path: Path) -> None:
    workspace = cloud.changed(tmp_path, {})
    workspace.observe(
        f"{RULE}.allow_node_w1_tcp_1-65535_from_198-51-100-9-32", port_range_min=0, port_range_max=0
    )
    assert workspace.plan().actions == {}


@pytest.mark.long
def test_a_port_leaves_a_group_before_that_is_deleted(cloud: Applied, tmp_path: Path) -> None:
    """Apply built-in resources with the same references and life cycles, which log their turns."""
    workspace = cloud.workspace.copy(tmp_path / "workspace")
    workspace.state.unlink()
    kinds = ("openstack_networking_secgroup_v2", "openstack_networking_port_v2")

    def apply(tree: Tree) -> str:
        made = json.loads((render(tmp_path / "flake", tree) / "tofu/openstack.tf.json").read_text())
        blocks = {
            label: {"input": block.get("security_group_ids"), "lifecycle": block.get("lifecycle", {})}
            for kind in kinds
            for label, block in made["resource"][kind].items()
        }
        text = json.dumps({"resource": {"terraform_data": blocks}}).replace(kinds[0], "terraform_data")
        workspace.file("openstack").write_text(text)
        return workspace.run("apply", "-auto-approve").stdout

    apply(cloud.tree)
    log = apply(varied(cloud.tree, {"nodes.w1.firewall": ...}))
    assert log.index(".node_w1: Modifications complete") < log.index(".allow_node_w1: Destroying")


def test_a_new_bridge_or_name_waits_for_each_member_in_turn(pve: Applied, tmp_path: Path) -> None:
    workspace = pve.changed(tmp_path, {"provider.proxmox.bridges.private": TEXT, "name": "other"})
    plan = workspace.plan()
    links = [plan.values[f"{VM}.node_{name}"]["network_device"][0] for name in (*HELD, "w1")]
    assert ([link["bridge"] for link in links], waiting(plan)) == (["vmbr0"] * 3 + [TEXT], HELD)
    assert links[0]["mac_address"] == "02:66:7C:E3:3B:50"

    (mac,) = re.findall(r"(?s)^db .*virtio=([0-9A-F:]+),", max(plan.warnings))
    workspace.observe(f"{VM}.node_db", network_device=[links[2] | {"bridge": TEXT, "mac_address": mac}])
    assert waiting(workspace.plan()) == ["cp", "cp2"]


@pytest.mark.long
def test_no_other_key_restarts_or_replaces_a_vm(pve: Applied, tmp_path: Path) -> None:
    machine = {"host": "pve2", "cores": 8, "memory": "9GiB", "disk": "1TiB", "tags": "new"}
    changes = TEMPLATE | {"defaults.machine": machine, "provider.proxmox.storage": "other"}
    plan = pve.changed(tmp_path, changes).plan()
    assert (touched(plan, VM), plan.warnings) == (dict.fromkeys([*HELD, "w1"], "update"), [])
    for vm in plan.of_type(VM).values():
        assert (vm["reboot_after_update"], vm["migrate"], vm["cdrom"][0]["file_id"]) == (False, True, ISO)


@pytest.mark.long
def test_clones_outlast_a_change_to_an_iso(tmp_path: Path) -> None:
    clones = Applied.of(tmp_path, varied(PROXMOX, TEMPLATE))
    plan = clones.changed(tmp_path, {"provider.proxmox": PROXMOX["provider"]["proxmox"]}).plan()
    assert touched(plan, VM) == {"cp": "update", "w1": "update"}


def test_the_iso_leaves_after_an_installation_and_returns_with_a_new_vm(pve: Applied, tmp_path: Path) -> None:
    def drives(plan: Plan) -> list[str]:
        return [plan.values[f"{VM}.node_{name}"]["cdrom"][0]["file_id"] for name in (*HELD, "w1")]

    workspace = pve.changed(tmp_path, {})
    lock = json.loads((file := tmp_path / "flake/cluster.lock.json").read_text())
    released = {"installDisk": "/dev/sda"}
    counted = released | {"installations": 1}
    machines = {"cp": counted, "cp2": counted, "db": released, "w1": released}
    file.write_text(json.dumps(lock | {"machines": machines}))
    changes = {"nodes.cp2.machine.installer": True, "nodes.w1.machine.installer": False}
    workspace.update(tmp_path / "flake", varied(pve.tree, changes))
    plan = workspace.plan()
    assert drives(plan) == ["none", ISO, ISO, "none"]
    assert plan.actions == {f"{VM}.node_cp": "update", f"{VM}.node_w1": "update"}

    workspace.state.unlink()
    assert drives(workspace.plan()) == [ISO, ISO, ISO, "none"]
