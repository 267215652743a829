"""The manual's Nix evaluates."""

import shutil

import pytest

from tests.site import ROOT, example
from tests.toolbox import nix
from tests.unit.test_docs import blocks

from . import flakes

SOPS, AGENIX = blocks(ROOT / "docs/team-keys.md", "nix")


@pytest.mark.parametrize(
    ("tool", "module", "snippet", "path"),
    [
        ("sops-nix", "modules/sops", SOPS, "/run/secrets/kubegen"),
        ("agenix", "modules/age.nix", AGENIX, "/run/agenix/kubegen"),
    ],
    ids=["sops-nix", "agenix"],
)
def test_another_tool_can_feed_the_keys(tmp_path_factory, tool, module, snippet, path):
    if not (nix.INPUTS / tool).is_dir():
        pytest.skip(f"no {tool} at {nix.INPUTS / tool}")
    configuration = f"""{{
      imports = [ ../../modules/flake/placeholder.nix ../../tool/{module} ./keys.nix ];
      services.openssh.enable = true;
    }}"""
    files = {"configuration.nix": configuration, "keys.nix": snippet, "cp1.sops": "{}", "cp1.age": "sealed"}
    site = flakes.rendered(
        tmp_path_factory, example("single"), {f"hosts/box/{n}": t for n, t in files.items()}
    )
    shutil.copytree(nix.INPUTS / tool, site / "tool", symlinks=True)
    host = flakes.evaluate(site.folder, "system hosts.box")
    assert flakes.settings(host["derivation"], "unseal")["source"] == path
