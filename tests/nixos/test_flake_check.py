"""The VM test of `nix flake check`, as Nix builds it: nixpkgs' own driver runs it in the sandbox."""

import subprocess

import pytest

from tests.lab.derivation import read
from tests.site import CP, W1, described
from tests.toolbox import nix

from .site import modules, require
from .store import store

INVENTORIES = {
    "one-node": described("", CP),
    "wiped-root": described("defaults: { persistence: /persist }", CP),
    "with-a-worker": described("", CP, W1),
}


@pytest.mark.parametrize("name", INVENTORIES)
def test_it_passes(site, name):
    require()
    site.write(INVENTORIES[name]).render("--no-keys")
    (site / "guest").mkdir()
    for path, text in modules().items():
        (site / path).write_text(text)
    extended = f"""check: (check.extendNixOS {{
      module.imports = [ {site / "guest/substituted.nix"} {site / "guest/emulated-driver.nix"} ];
    }}).drvPath"""
    inputs = nix.overrides("nixpkgs", *(["impermanence"] if name == "wiped-root" else []))
    words = ("--impure", "--raw", "--no-write-lock-file", *inputs, "--apply", extended)
    test = nix.run("eval", *words, f"path:{site.folder}#checks.x86_64-linux.cluster").stdout

    # Nix would not repeat a test that has passed.
    result = read(test).outputs["out"]
    nix.run("store", "delete", "--store", store.root, result, check=False)
    assert store.prepare(test)
    build = [nix.program("nix"), "build", "--print-build-logs", "--system-features", "kvm nixos-test"]
    assert subprocess.run([*build, *store.options(), f"{test}^out"], env=nix.environment()).returncode == 0
