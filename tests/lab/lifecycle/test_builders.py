"""Systems that are built elsewhere than on the operator's machine."""

import pytest

from tests.lab import derivation, evaluate
from tests.lab.site import Site, host_key, running, table
from tests.lab.store import store

pytestmark = pytest.mark.long

INVENTORY = """
name: built
nodes:
  cp1: {address: 10.0.0.11, role: control-plane}
  w1: {address: 10.0.0.21}
"""
# The stand-in packages link into the node's own files, and a node has no users for builds.
PLAINLY = ("--option", "sandbox", "false", "--option", "build-users-group", "")


def supply(site, builder, name):
    """Gives the builder what a binary cache would: all that the host's last derivation needs."""
    site.render()
    top = derivation.read(evaluate.derivations(site.flake, [name])[name])
    store.build(top.path)
    builder.add_to_store([path for each in top.inputs for path in derivation.read(each).outputs.values()])
    builder.fail(f"test -e {top.outputs['out']}")
    return top.outputs["out"]


def test_a_builder_builds_without_the_nodes_host_key_and_a_node_builds_for_another_platform():
    with Site(INVENTORY) as site:
        site.machines("cp1", "w1")
        site.inventory["nodes"]["cp1"]["ssh"] = {"hostKey": host_key(site["cp1"])}
        system = supply(site, site["w1"], "cp1")
        output = site.kubegen(*site.deploy_words("cp1"), "--build-host", "root@10.0.0.21", *PLAINLY).stdout
        assert "Building on root@10.0.0.21" in output
        assert running(site["cp1"]) == system
        site["w1"].succeed(f"test -e {system}")

        system = supply(site, site["w1"], "w1")
        mac = {"NIX_CONFIG": site.environment["NIX_CONFIG"] + "\nsystem = aarch64-darwin\nextra-platforms ="}
        output = site.kubegen(*site.deploy_words("w1"), *PLAINLY, env=site.environment | mac).stdout
        assert "w1: builds its own system, since this machine cannot build for" in output
        assert table(output) == {"w1": "switched, healthy"}
        assert running(site["w1"]) == system
