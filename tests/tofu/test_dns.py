"""Tests the endpoint's records. DigitalOcean's provider is no Go module, so only its schema is read."""

import json
import re
from pathlib import Path

import pytest

from tests.toolbox.nix import INPUTS
from tests.unit.machines.inventories import DNS, METAL, OPENSTACK, Tree, render, varied

SOURCE = INPUTS / "terraform-provider-digitalocean/digitalocean/domain/resource_record.go"
TWO = varied(
    METAL,
    DNS
    | {
        "nodes.cp.address": ["192.0.2.10/24", "2001:db8::10/64"],
        "nodes.w1": {"role": "control-plane", "address": ["192.0.2.21/24", "2001:db8::21/64"]},
    },
)


def records(folder: Path, tree: Tree) -> list[Tree]:
    blocks = json.loads((render(folder, tree) / "tofu/dns.tf.json").read_text())
    return list(blocks["resource"]["digitalocean_record"].values())


@pytest.mark.parametrize(
    ("tree", "wanted"),
    [
        (TWO, {"A 192.0.2.10", "A 192.0.2.21", "AAAA 2001:db8::10", "AAAA 2001:db8::21"}),
        (varied(TWO, {"nodes.w1.machine.public": True}), {"A 192.0.2.21", "AAAA 2001:db8::21"}),
        (varied(TWO, {"nodes.w1.machine.public": True, "apiServer.vip": "192.0.2.5"}), {"A 192.0.2.5"}),
        (varied(METAL, DNS | {"nodes.w1.machine.public": True}), {"A 192.0.2.10"}),
        (varied(OPENSTACK, DNS), {"A ${openstack_networking_floatingip_v2.node_cp.address}"}),
        (varied(OPENSTACK, DNS | {"nodes.cp.machine": ...}), {"A 192.0.2.10"}),
    ],
    ids=["private", "public", "VIP", "public worker", "floating IP", "private instance"],
)
def test_where_the_endpoint_points(tmp_path: Path, tree: Tree, wanted: set[str]) -> None:
    assert {f"{record['type']} {record['value']}" for record in records(tmp_path, tree)} == wanted


@pytest.mark.parametrize(
    ("endpoint", "name"), [("example.org", "@"), ("https://A.b.example.org:8443", "a.b")]
)
def test_the_name_is_relative_to_the_zone(tmp_path: Path, endpoint: str, name: str) -> None:
    assert {
        record["name"] for record in records(tmp_path, varied(TWO, {"apiServer.endpoint": endpoint}))
    } == {name}


@pytest.mark.skipif(not SOURCE.is_file(), reason=f"no copy of the provider's source at {SOURCE.parents[2]}")
def test_each_attribute_is_in_the_providers_schema(tmp_path: Path) -> None:
    schema = dict(
        re.findall(r'^\t{3}"(\w+)": \{\n(.*?)^\t{3}\},', SOURCE.read_text(), re.DOTALL | re.MULTILINE)
    )
    required = {name for name, body in schema.items() if "Required:" in body}
    optional = {name for name, body in schema.items() if "Optional:" in body}
    planned = records(tmp_path, TWO)
    assert planned and required
    for record in planned:
        assert required <= record.keys() <= required | optional
        assert f'"{record["type"]}",' in schema["type"]
        for name, value in record.items():
            assert {str: "schema.TypeString", int: "schema.TypeInt"}[type(value)] in schema[name]
