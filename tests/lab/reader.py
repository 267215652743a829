"""Somebody at a site who types in the commands of a page."""

import sys
from pathlib import Path

from tests.toolbox import go, nix, program
from tests.unit.test_docs import blocks

from .site import Site


class Reader:
    def __init__(self, site: Site, folder: Path):
        self.site, self.folder = site, folder
        programs, inputs = site.folder / "bin", site.folder / "inputs"
        inputs.mkdir()
        for name in ("nixpkgs", "impermanence"):
            (inputs / name).symlink_to(nix.on_disk(nix.tree(name)))
        (inputs / "bin").symlink_to(nix.INPUTS / "bin")  # or the lab's builds would go to another store
        (programs / "kubectl").symlink_to(go.KUBERNETES.program("kubectl"))
        (programs / "curl").symlink_to(program("curl"))
        (programs / "kubegen").write_text(f'#!/bin/sh\nexec {sys.executable} -m kubegen "$@"\n')
        (programs / "kubegen").chmod(0o755)
        (programs / "nixos-rebuild").unlink()
        site.kubeconfig.unlink()
        site.environment |= {"KUBEGEN_INPUTS": str(inputs), "no_proxy": "*"}

    @staticmethod
    def lines(page: Path) -> list[str]:
        return [line.removeprefix("$ ") for block in blocks(page, "console") for line in block.splitlines()]

    def type(self, line: str) -> str:
        said = self.site.run(
            "bash", "-c", line, cwd=self.folder, env=self.site.environment, timeout=1500
        ).stdout
        print("$", line, said, sep="\n")
        return said
