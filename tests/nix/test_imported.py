"""Real NixOS accepts the hosts of an imported inventory."""

import pytest

from tests.unit.importing.origins import SETS, Old

from .flakes import evaluate

pytestmark = pytest.mark.long


@pytest.mark.parametrize("name", ["talhelper", "k0sctl", "configmap", "kubespray-ini"])
def test_every_host_evaluates(site, name):
    (old := Old(site)).run(*SETS[name])
    site.render("--no-keys")
    systems = evaluate(site.folder, "builtins.mapAttrs (_: system) hosts")
    assert systems.keys() == {node.name for node in old.cluster.nodes}
    assert all(system["derivation"].endswith(".drv") for system in systems.values())
