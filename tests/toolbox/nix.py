"""Real Nix, on a store of the tests' own, with the flake's inputs taken from disk where they are there."""

import functools
import hashlib
import json
import os
import subprocess
from collections.abc import Iterator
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
        "GC_INITIAL_HEAP_SIZE": "2G",  # saves a quarter of an evaluation's time
    }


def run(*args: str | Path, check: bool = True, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    command = [program("nix"), *args]
    result = subprocess.run(command, env=environment(), cwd=cwd, capture_output=True, text=True)
    if check and result.returncode:
        raise AssertionError(f"nix {' '.join(map(str, args))} failed:\n{result.stderr}")
    return result


def on_disk(store_path: str) -> Path:
    return STORE / store_path.lstrip("/")


def tree(name: str) -> str:
    """The store path of a flake input. Skips the test if it cannot be had."""
    found = _stored(INPUTS / name) if (INPUTS / name).is_dir() else _fetched(name)
    return found or pytest.skip(f"no {name}: {INPUTS / name} does not exist, and it cannot be fetched")


def nixos_rebuild_source() -> Path:
    return on_disk(tree("nixpkgs")) / "pkgs/by-name/ni/nixos-rebuild-ng/src"


def overrides(*input_names: str) -> list[str]:
    """The words that give a flake command these inputs. Skips the test if one cannot be had."""
    local = [name for name in input_names if (INPUTS / name).is_dir()]
    for name in input_names:
        tree(name)
    words = ["--offline"] if len(local) == len(input_names) else []
    for name in local:
        words += ["--override-input", name, f"path:{tree(name)}"]
    return words


def not_as_locked() -> Iterator[str]:
    """The inputs on disk that the tests have used, and whose hashes differ from the lock's."""
    for name, node in json.loads((PROJECT / "flake.lock").read_text())["nodes"].items():
        if (INPUTS / name).is_dir() and _note_of(INPUTS / name).exists():
            (found,) = json.loads(run("path-info", "--json", _stored(INPUTS / name)).stdout).values()
            if found["narHash"] != node["locked"]["narHash"]:
                yield name


def _note_of(folder: Path) -> Path:
    stamps = sorted((entry.name, entry.lstat().st_mtime_ns) for entry in folder.iterdir())
    return CACHE / "stored" / hashlib.sha256(repr((folder.resolve(), stamps)).encode()).hexdigest()


@functools.cache
def _stored(folder: Path) -> str:
    """Hashing nixpkgs takes longer than evaluating a host, so a tree's place in the store is remembered."""
    folder, note = folder.resolve(), _note_of(folder)
    if not (note.exists() and on_disk(note.read_text()).is_dir()):
        path = run("store", "add", "--name", "source", folder).stdout.strip()
        note.parent.mkdir(exist_ok=True)
        draft = note.with_suffix(f".{os.getpid()}")
        draft.write_text(path)
        draft.replace(note)
    return note.read_text()


@functools.cache
def _fetched(name: str) -> str:
    """Empty if the revision in flake.lock cannot be fetched."""
    locked = json.loads((PROJECT / "flake.lock").read_text())["nodes"][name]["locked"]
    fetch = f"(builtins.fetchTree (builtins.fromJSON {json.dumps(json.dumps(locked))})).outPath"
    patience = ("--connect-timeout", "5", "--download-attempts", "1")
    return run("eval", "--raw", *patience, "--expr", fetch, check=False).stdout
