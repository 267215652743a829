"""Real Nix, on a store of the tests' own, with the flake's inputs taken from disk where they are there."""

import functools
import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from . import program
from .sources import CACHE

PROJECT = Path(__file__).parents[2]
INPUTS = Path(os.environ.get("KUBEGEN_INPUTS") or CACHE / "inputs")
STORE = CACHE / "store"
SETTINGS = {
    "experimental-features": "nix-command flakes",
    "store": STORE,
    "substituters": "",
    "flake-registry": "",
    "build-users-group": "",
    "warn-dirty": "false",
}


def environment() -> dict[str, str]:
    """This process's environment, with a working `nix` first on the PATH."""
    return os.environ | {
        "PATH": f"{program('nix').parent}{os.pathsep}{os.environ['PATH']}",
        "NIX_CONFIG": "\n".join(f"{name} = {value}" for name, value in SETTINGS.items()),
    }


def run(*args: str | Path, check: bool = True, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    command = [program("nix"), *args]
    result = subprocess.run(command, env=environment(), cwd=cwd, capture_output=True, text=True)
    if check and result.returncode:
        raise AssertionError(f"nix {' '.join(map(str, args))} failed:\n{result.stderr}")
    return result


def on_disk(store_path: str) -> Path:
    return STORE / store_path.lstrip("/")


def overrides(*input_names: str) -> list[str]:
    """The words that give a flake command these inputs. Skips the test if one cannot be had."""
    local = [name for name in input_names if (INPUTS / name).is_dir()]
    for name in input_names:
        if name not in local and (reason := _why_not_fetched(name)):
            pytest.skip(f"no {name}: {INPUTS / name} does not exist, and {reason}")
    words = ["--offline"] if len(local) == len(input_names) else []
    for name in local:
        words += ["--override-input", name, _stored(INPUTS / name)]
    return words


@functools.cache
def _stored(tree: Path) -> str:
    """Hashing nixpkgs takes longer than evaluating a host, so a tree's place in the store is remembered."""
    tree = tree.resolve()
    stamps = sorted((entry.name, entry.lstat().st_mtime_ns) for entry in tree.iterdir())
    note = CACHE / "stored" / hashlib.sha256(repr((tree, stamps)).encode()).hexdigest()
    if not (note.exists() and on_disk(note.read_text()).is_dir()):
        path = run("store", "add", "--name", "source", tree).stdout.strip()
        note.parent.mkdir(exist_ok=True)
        draft = note.with_suffix(f".{os.getpid()}")
        draft.write_text(path)
        draft.replace(note)
    return f"path:{note.read_text()}"


@functools.cache
def _why_not_fetched(name: str) -> str | None:
    nodes = json.loads((PROJECT / "flake.lock").read_text())["nodes"]
    if name not in nodes:
        return "flake.lock does not pin it"
    locked = json.dumps(json.dumps(nodes[name]["locked"]))
    fetch = f"(builtins.fetchTree (builtins.fromJSON {locked})).outPath"
    result = run("eval", "--connect-timeout", "5", "--download-attempts", "1", "--expr", fetch, check=False)
    return "the revision in flake.lock could not be fetched" if result.returncode else None
