"""The options as people meet them: in the manual, and when they write values by hand."""

import json
import re

import pytest

from tests import reference
from tests.site import ROOT
from tests.toolbox import nix


@pytest.fixture(scope="module")
def options():
    return {each["name"]: each for each in reference.declared_options()["plain"]}


def test_the_list_of_options_is_fresh():
    page = (ROOT / "docs/reference/options.md").read_text()
    assert page == reference.options(), "run: python -m tests.committed"


def test_no_default_in_the_manual_depends_on_the_host_or_shows_a_derivation(options):
    for busy in reference.declared_options()["busy"]:
        if not busy["internal"]:
            assert busy.get("default") == options[busy["name"]].get("default"), busy["name"]
            assert "<derivation" not in str(busy.get("default")), busy["name"]


def test_every_option_for_people_has_an_example(options):
    own = (each for name, each in options.items() if name.startswith("kubegen.") and not each["internal"])
    assert [
        each["name"] for each in own if each["type"] not in ("boolean", "package") and "example" not in each
    ] == []


def evaluate(expression):
    nixpkgs = nix.on_disk(nix.tree("nixpkgs"))
    scope = f"let nixpkgs = {nixpkgs}; lib = import (nixpkgs + /lib); in"
    return nix.run("eval", "--impure", "--json", "--expr", f"{scope} {expression}", check=False)


def row(fields):
    kind = f"lib.types.lazyAttrsOf (import {ROOT}/modules/node/row.nix lib)"
    module = f"{{ options.nodes = lib.mkOption {{ type = {kind}; }}; config.nodes.w1 = {{ {fields} }}; }}"
    return evaluate(f"(lib.evalModules {{ modules = [ {module} ]; }}).config.nodes")


ADDRESS = 'addresses = [ "192.0.2.21" ];'


@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ('address = "192.0.2.21";', "addresses"),
        ('addresses = "192.0.2.21";', "addresses"),
        ('addresses = [ "192.0.2.21/24" ];', "addresses"),
        (ADDRESS + 'podRanges = "10.244.0.0/24";', "podRanges"),
        (ADDRESS + "labels.gpu = true;", "labels"),
        (ADDRESS + 'taints = [ "gpu:NoSchedule" ];', "taints"),
        (ADDRESS + 'taints = [{ key = "gpu"; effect = "noschedule"; }];', "taints"),
    ],
)
def test_a_wrong_row_of_the_node_table_is_refused_by_name(fields, culprit):
    result = row(fields)
    assert result.returncode and re.search(rf"error: `nodes\.w1\.{culprit}' in .* must be a", result.stderr)


def test_an_unknown_key_in_a_row_only_warns():
    result = row(ADDRESS + 'podRange = [ "10.244.0.0/24" ];')
    assert not result.returncode and "`nodes.w1.podRange'" in result.stderr


def test_a_platforms_name_alone_still_gives_its_hardware():
    result = evaluate(f"""lib.genAttrs [ "openstack" "proxmox" "vm" ] (platform:
      with (import (nixpkgs + /nixos/lib/eval-config.nix) {{
        modules = [ {ROOT}/modules {ROOT}/modules/machine
          {{ _module.check = false; kubegen.machine = {{ inherit platform; }}; }} ];
      }}).config.kubegen.machine; [ dataVolume serialConsole guestAgent ])""")
    assert json.loads(result.stdout) == {
        "openstack": [True, True, False],
        "proxmox": [False, False, True],
        "vm": [False, False, False],
    }
