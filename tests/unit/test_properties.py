"""Tests what must hold for any inventory, and for any text at all."""

import itertools
import tempfile
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from kubegen.errors import KubegenError
from kubegen.loading import json_schema
from tests.site import ROOT, Site, cluster_of, snapshot

pytestmark = pytest.mark.exhaustive

NAMES = st.from_regex(r"[a-z0-9]([a-z0-9-]{0,6}[a-z0-9])?", fullmatch=True) | st.sampled_from(
    ["no", "null", "if"]
)
FIRST = {4: ip_address("192.0.2.1"), 6: ip_address("2001:db8::1")}


@st.composite
def histories(draw):
    """Draw inventories of one cluster, whose workers come and go."""
    families = draw(st.sampled_from([(4,), (6,), (4, 6), (6, 4)]))
    names = draw(st.lists(NAMES, min_size=2, max_size=12, unique=True))
    require_quorum = draw(st.integers(3, 6))
    masks = {4: draw(st.integers(20, 25)), 6: draw(st.integers(56, 120))}
    pods = {4: f"10.128.0.0/{masks[4] - require_quorum}", 6: f"fd00::/{masks[6] - require_quorum}"}
    network = {
        "pods": [pods[family] for family in families],
        "nodeMask": {"ipv4": masks[4], "ipv6": masks[6]},
    }
    nodes = {name: {"address": [str(FIRST[f] + index) for f in families]} for index, name in enumerate(names)}
    nodes[names[0]]["role"] = "control-plane"
    chosen = st.lists(st.sampled_from(names[1:]), unique=True, max_size=7)
    return [
        {"name": "any", "network": network, "nodes": {name: nodes[name] for name in (*workers, names[0])}}
        for workers in draw(st.lists(chosen, min_size=1, max_size=4))
    ]


@settings(max_examples=30)
@given(histories())
def test_valid_inventories_give_disjoint_stable_ranges_and_a_fixed_point(history):
    with tempfile.TemporaryDirectory() as home:
        site, earlier = Site(Path(home)), {}
        for inventory in history:
            site.write(yaml.safe_dump(inventory, sort_keys=False)).render()
            shares, network = site.lock["podRanges"], site.lock["network"]
            assert shares.keys() == inventory["nodes"].keys()
            assert all(shares[name] == earlier[name] for name in shares.keys() & earlier.keys())
            ranges = map(ip_network, itertools.chain(network["services"], *shares.values()))
            assert not any(
                a.version == b.version and a.overlaps(b) for a, b in itertools.combinations(ranges, 2)
            )
            earlier = shares
        site.write(yaml.safe_dump(inventory, sort_keys=True))
        before = snapshot(home)
        site.render()
        assert snapshot(home) == before


def accepted_or_located(data):
    try:
        cluster_of(data)
    except KubegenError as error:
        assert error.problems
        assert all(problem.file and problem.line and problem.remedy for problem in error.problems)


PIECES = [
    *"[]{}:,-?&*!|>#'\"\t\n %\\",
    ": ",
    "- ",
    "\n  ",
    "<<",
    "&a ",
    "*a",
    "---",
    "null",
    "name",
    "nodes",
    '"\\ud800"',
]


@settings(max_examples=500)
@given(st.binary() | st.text().map(str.encode) | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_a_located_error(data):
    accepted_or_located(data)


SCHEMA = json_schema()
SECTIONS = [section.get("anyOf", [section])[0] for section in (SCHEMA, *SCHEMA["$defs"].values())]
KEYS = st.sampled_from(sorted({key for section in SECTIONS for key in section["properties"]}))
WORDS = [
    "",
    "null",
    "etcd",
    "k3s",
    "::",
    "0.0.0.0/0",
    "255.255.255.255",
    "10.244.0.0/32",
    "fd00::/8",
    "/",
    "~",
    "²",
]
SCALARS = (
    st.sampled_from(WORDS) | st.text(max_size=8) | st.integers() | st.booleans() | st.none() | st.floats()
)
JUNK = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
EXAMPLES = [file.read_text() for file in sorted((ROOT / "examples").glob("*.yaml"))]


def containers(tree):
    if isinstance(tree, dict | list):
        yield tree
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from containers(child)


@settings(max_examples=1500)
@given(st.sampled_from(EXAMPLES), st.data())
def test_any_damage_to_an_example_gives_a_located_error(text, data):
    tree = yaml.load(text, yaml.CSafeLoader)
    for _ in range(data.draw(st.integers(1, 3))):
        places = list(containers(tree))
        place = places[data.draw(st.integers(0, len(places) - 1))]
        if isinstance(place, list):
            place.append(data.draw(JUNK))
        else:
            place[data.draw(st.sampled_from(sorted(place)) | KEYS if place else KEYS)] = data.draw(JUNK)
    accepted_or_located(yaml.dump(tree, Dumper=yaml.CSafeDumper))
