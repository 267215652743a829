"""Tests what the real provider plans to make."""

import json
import os
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest

from kubegen.providers.openstack.resources import PIN as PROVIDER
from tests.tofu.workspace import Plan, Workspace
from tests.toolbox import program
from tests.unit.machines.inventories import DNS, FLOATING_IP, OPENSTACK, VOLUMES, kubegen, locked, varied

PORT, RULE = "openstack_networking_port_v2", "openstack_networking_secgroup_rule_v2"
ADDRESSES = {"cp": "192.0.2.10", "cp2": "192.0.2.11", "w1": "192.0.2.21", "db": "192.0.2.31"}
OPERATOR, STRANGER = "203.0.113.9", "198.51.100.9"
DUAL_STACK = varied(
    OPENSTACK,
    DNS
    | {
        "apiServer.vip": ["192.0.2.5", "2001:db8::5"],
        "provider.openstack.subnet": ["192.0.2.0/24", "2001:db8::/64"],
        "provider.openstack.allowFrom": ["203.0.113.0/24", "192.0.2.0/24"],
        "provider.openstack.dnsServers": ["198.51.100.53", "2001:db8:1::53", "198.51.100.53"],
        "nodes.cp2": {"role": "control-plane", "etcd": False},
        "nodes.db.role": "etcd",
        "nodes.w1.firewall.allow": [
            {"port": "30000-30010", "protocol": "udp"},
            {"port": 9100, "from": STRANGER},
        ],
        **{f"nodes.{n}.address": [a, f"2001:db8::{a.rpartition('.')[2]}"] for n, a in ADDRESSES.items()},
    },
)


@pytest.fixture(scope="module")
def routed(tmp_path_factory: pytest.TempPathFactory) -> Plan:
    return Workspace.of(tmp_path_factory.mktemp("routed") / "flake", DUAL_STACK).plan()


@pytest.fixture(scope="module")
def overlay(tmp_path_factory: pytest.TempPathFactory) -> Plan:
    tree = varied(DUAL_STACK, {"network.cni": "cilium", "addons.traefik": True})
    return Workspace.of(tmp_path_factory.mktemp("overlay") / "flake", tree).plan()


def admits(plan: Plan, sender: str, node: str, protocol: str, port: int | None) -> bool:
    """Decide as Neutron does. `sender` is a node, or an address outside the cluster."""

    def groups(name: str) -> set[str]:
        return plan.references(f"{PORT}.node_{name}", "security_group_ids") if name in ADDRESSES else set()

    address = ip_address(ADDRESSES.get(sender, sender))
    for label, rule in plan.of_type(RULE).items():
        if (
            plan.references(f"{RULE}.{label}", "security_group_id") & groups(node)
            and rule["ethertype"] == f"IPv{address.version}"
            and rule["protocol"] in (None, protocol)
            and (rule["port_range_min"] is None or rule["port_range_min"] <= port <= rule["port_range_max"])
        ):
            remote = plan.references(f"{RULE}.{label}", "remote_group_id")
            if remote & groups(sender) if remote else address in ip_network(rule["remote_ip_prefix"]):
                return True
    return False


@pytest.mark.parametrize(
    ("node", "protocol", "port", "senders"),
    [
        ("cp", "tcp", 22, {*ADDRESSES, OPERATOR}),
        ("w1", "tcp", 22, {*ADDRESSES, OPERATOR}),
        ("cp", "tcp", 6443, {*ADDRESSES, OPERATOR}),
        ("w1", "tcp", 6443, set()),
        ("db", "tcp", 2379, {"cp", "cp2", "db"}),
        ("db", "tcp", 2380, {"cp", "db"}),
        ("cp2", "tcp", 2379, set()),
        ("cp", "112", None, {"cp", "cp2"}),
        ("w1", "tcp", 10250, {*ADDRESSES}),
        ("w1", "udp", 8472, {*ADDRESSES}),
        ("w1", "tcp", 443, {*ADDRESSES, OPERATOR, STRANGER}),
        ("db", "tcp", 443, set()),
        ("w1", "udp", 30010, {*ADDRESSES, OPERATOR, STRANGER}),
        ("w1", "udp", 30011, set()),
        ("w1", "tcp", 9100, {STRANGER}),
        ("cp", "tcp", 9100, set()),
    ],
)
def test_who_reaches_a_port(
    overlay: Plan, node: str, protocol: str, port: int | None, senders: set[str]
) -> None:
    everybody = (*ADDRESSES, OPERATOR, STRANGER)
    assert {sender for sender in everybody if admits(overlay, sender, node, protocol, port)} == senders


def test_routed_pods_are_reached_on_any_port_but_not_from_outside(routed: Plan) -> None:
    senders = ("cp", "10.244.0.7", "fd00:10:244::7", OPERATOR, STRANGER, "2001:db8:1::9")
    assert [admits(routed, sender, "w1", "tcp", 8443) for sender in senders] == [True] * 3 + [False] * 3
    assert not admits(routed, "w1", "db", "tcp", 2379)


def test_a_host_with_only_etcd_admits_routed_pods_by_their_nodes_address(tmp_path: Path) -> None:
    """It has no route to the pods, so their packets are masqueraded."""
    allow = {"port": 9100, "from": "pods"}
    changes = {"nodes.db.firewall.allow": [allow], "nodes.w1.firewall.allow": [allow], "metrics": True}
    plan = Workspace.of(tmp_path / "flake", varied(DUAL_STACK, changes)).plan()
    senders = ("w1", "2001:db8::21", "10.244.2.7", OPERATOR)
    for port in (2381, 9100):
        assert [admits(plan, sender, "db", "tcp", port) for sender in senders] == [True, True, False, False]
    assert [admits(plan, sender, "w1", "tcp", 9100) for sender in senders] == [True, True, True, False]
    assert not any(
        admits(plan, sender, "db", "tcp", port) for sender in senders for port in (2379, 2380, 8443)
    )


def test_no_group_has_a_rule_twice(routed: Plan) -> None:
    rules = [
        (
            json.dumps(rule),
            *(
                str(routed.references(f"{RULE}.{label}", key))
                for key in ("security_group_id", "remote_group_id")
            ),
        )
        for label, rule in routed.of_type(RULE).items()
    ]
    assert len(set(rules)) == len(rules) > 0


def test_ports_are_paired_with_the_vip_and_their_routed_pods(routed: Plan, overlay: Plan) -> None:
    def pairs(plan: Plan, node: str) -> set[str]:
        return {pair["ip_address"] for pair in plan.values[f"{PORT}.node_{node}"]["allowed_address_pairs"]}

    vip = {"192.0.2.5", "2001:db8::5"}
    assert pairs(routed, "cp") == {*vip, "10.244.0.0/24", "fd00:10:244::/64"}
    assert pairs(routed, "w1") == {"10.244.2.0/24", "fd00:10:244:2::/64"}
    assert (pairs(routed, "db"), pairs(overlay, "w1"), pairs(overlay, "cp")) == (set(), set(), vip)


def test_a_port_has_its_fixed_address_outside_the_pool(routed: Plan) -> None:
    assert [fixed["ip_address"] for fixed in routed.values[f"{PORT}.node_w1"]["fixed_ip"]] == [
        "192.0.2.21",
        "2001:db8::21",
    ]
    subnet = routed.values["openstack_networking_subnet_v2.ipv4"]
    assert (subnet["gateway_ip"], subnet["allocation_pool"]) == (
        "192.0.2.1",
        [{"start": "192.0.2.247", "end": "192.0.2.254"}],
    )


def test_a_subnet_gets_each_resolver_of_its_family_once(routed: Plan) -> None:
    subnets = routed.of_type("openstack_networking_subnet_v2")
    assert {name: subnet["dns_nameservers"] for name, subnet in subnets.items()} == {
        "ipv4": ["198.51.100.53"],
        "ipv6": ["2001:db8:1::53"],
    }


def test_the_endpoint_leads_to_the_vips_floating_ip(routed: Plan) -> None:
    assert set(routed.of_type("openstack_networking_floatingip_v2")) == {"node_cp", "vip"}
    assert routed.references("openstack_networking_floatingip_associate_v2.vip", "port_id") == {"vip"}
    assert routed.references("terraform_data.vip_A", "input") == {"vip"}
    assert routed.values["terraform_data.vip_AAAA"]["input"]["value"] == "2001:db8::5"


def state(*resources: object, **outputs: object) -> str:
    return json.dumps(
        {"version": 4, "serial": 1, "lineage": "test", "outputs": outputs, "resources": resources}
    )


def test_a_volume_outlives_its_nodes_entry(tmp_path: Path) -> None:
    workspace = Workspace.of(tmp_path / "flake", varied(OPENSTACK, {"nodes.w1": ...}))
    volume = {
        "mode": "managed",
        "type": "openstack_blockstorage_volume_v3",
        "name": "data",
        "provider": f'provider["registry.opentofu.org/{PROVIDER.source}"]',
        "instances": [{"index_key": "w1", "attributes": {"id": VOLUMES["w1"], "size": 20}}],
    }
    (workspace.folder / "terraform.tfstate").write_text(state(volume))
    result = workspace.try_plan()
    assert result.returncode == 1
    assert "prevent_destroy" in result.stderr

    workspace.run("state", "rm", 'openstack_blockstorage_volume_v3.data["w1"]')
    assert workspace.try_plan().returncode == 0


def test_sync_reads_the_rendered_output_through_real_tofu(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """The output block is applied as rendered, with constants in place of the resources that it names."""
    flake = tmp_path / "flake"
    workspace = Workspace.of(flake, OPENSTACK)
    outputs = json.dumps({"output": json.loads(workspace.file("openstack").read_text())["output"]})
    constants = {
        "openstack_networking_floatingip_v2": {"node_cp": {"address": FLOATING_IP}},
        "openstack_blockstorage_volume_v3": {
            "data": {name: {"id": volume} for name, volume in VOLUMES.items()}
        },
    }
    workspace.file("openstack").write_text(outputs.replace("${", "${local."))
    workspace.file("constants").write_text(json.dumps({"locals": constants}))
    workspace.run("apply", "-auto-approve", f"-state={flake}/tofu/terraform.tfstate")

    monkeypatch.setenv("PATH", str(program("tofu").parent), prepend=os.pathsep)
    result = kubegen("sync", flake)
    assert result.exit_code == 0, result.output
    assert {
        name: (machine["publicAddresses"], machine["volumeId"]) for name, machine in locked(flake).items()
    } == {
        "cp": ([FLOATING_IP], VOLUMES["cp"]),
        "w1": ([], VOLUMES["w1"]),
    }
