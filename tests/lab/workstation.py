"""The operator's programs: Nix, SSH, and nixpkgs' own nixos-rebuild."""

import shlex
import sys
from pathlib import Path

from tests.toolbox import nix, program, sources

from . import evaluate
from .store import Store

REBUILD = "import sys; sys.path.insert(0, sys.argv.pop(1)); from nixos_rebuild import main; main()"


def equip(folder: Path, wrapper: Path, store: Store) -> dict[str, str]:
    """Fills a folder for the PATH, with `wrapper` as `nix`. Returns the environment that they need."""
    folder.mkdir()
    (folder / "nix").symlink_to(wrapper)
    for name in ("ssh", "ssh-keygen", "age", "sops"):
        (folder / name).symlink_to(program(name))
    commands = {
        "nixos-rebuild": (program("python3.13"), "-IBc", REBUILD, nix.nixos_rebuild_source()),
        "nix-copy-closure": (program("nix-copy-closure"), "--store", store.root),
    }
    for name, command in commands.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (folder / name).chmod(0o755)
    (folder / "modules.nix").write_text(evaluate.inlined())
    return {
        # What kubegen remembers here is true only of the lab's systems. The wrapper has the usual cache.
        "XDG_CACHE_HOME": str(folder / "cache"),
        "LAB_CACHE": str(sources.CACHE.parent),
        "LAB_MODULES": str(folder / "modules.nix"),
        "LAB_STORE": str(store.root),
        "LAB_NIX": str(program("nix")),
        "LAB_PYTHON": sys.executable,
        "LAB_ANSWERS": str(nix.STORE / "lab-evaluations"),
    }
