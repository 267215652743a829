"""From a flake to systems that a node can boot, by real Nix evaluation."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.toolbox import nix

from . import store
from .programs import PROGRAMS

NIX = Path(__file__).parent / "nix"
OVERRIDES = NIX / "overrides.nix"
INPUTS = ("nixpkgs", "impermanence", "disko")
NOT_READ_BY_NIX = ("cluster.yaml", "cluster.lock.json")


@dataclass(frozen=True)
class System:
    """One generation of one host: what nix/describe.nix says of it, and that file's path on a node."""

    path: str
    description: dict[str, Any]

    @classmethod
    def realise(cls, drv_path: str) -> "System":
        path = store.realise(drv_path)
        return cls(path, json.loads(store.locate(path).read_text()))

    @property
    def facts(self) -> dict[str, Any]:
        return self.description["facts"]


def hosts(flake: Path, names: Iterable[str], modules: Sequence[Path] = (OVERRIDES,)) -> dict[str, System]:
    """Evaluate `nixosConfigurations.<name>` for each name, with the modules added."""
    function = (
        f"host: (host.extendModules {{ modules = {_modules(modules)}; }}).config.system.build.lab.drvPath"
    )

    def evaluate(name: str) -> System:
        others = [path for path in flake.glob("hosts/*/") if path.name != name]
        files = [path for path in _files(flake) if path.parent not in others]
        return System.realise(_cached(flake, f'nixosConfigurations."{name}"', function, [*files, *modules]))

    names = list(names)
    _input_words(flake)  # Any skip must happen in the test's own thread.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        return dict(zip(names, pool.map(evaluate, names), strict=True))


def vm_test(flake: Path, check: str) -> tuple[dict[str, System], str]:
    """The machines and the script of the `runNixOSTest` that is `checks.<system>.<check>`."""
    function = f"""check:
      let test = (check.extendNixOS {{ module.imports = {_modules([OVERRIDES])}; }}).config; in {{
        script = test.testScriptString;
        machines = builtins.mapAttrs (_: node: node.system.build.lab.drvPath) test.nodes;
      }}"""
    attribute = f"checks.{os.uname().machine}-linux.{check}"
    test = _cached(flake, attribute, function, [*_files(flake), OVERRIDES])
    return {name: System.realise(drv) for name, drv in test["machines"].items()}, test["script"]


def _modules(modules: Sequence[Path]) -> str:
    programs = " ".join(f'"{name}"' for name in PROGRAMS)
    describe = f'(import "{NIX}/describe.nix" {{ programs = [ {programs} ]; }})'
    return "[ " + " ".join([describe, *(f'"{module}"' for module in modules)]) + " ]"


def _files(flake: Path) -> list[Path]:
    return sorted(path for path in flake.rglob("*") if path.is_file() and path.name not in NOT_READ_BY_NIX)


def _input_words(flake: Path) -> list[str]:
    text = (flake / "flake.nix").read_text()
    return nix.overrides(*(name for name in INPUTS if name in text))


def _cached(flake: Path, attribute: str, function: str, files: list[Path]) -> Any:
    """Evaluation is most of the lab's time, so its results are kept, by the content of all that went in."""
    words = ["--impure", "--json", "--no-write-lock-file", *_input_words(flake), "--apply", function]
    digest = hashlib.sha256(repr((attribute, words)).replace(str(flake), "").encode())
    for path in (*files, NIX / "describe.nix"):
        digest.update(repr((str(path).removeprefix(str(flake)), path.read_bytes())).encode())
    # Inside Nix's store, so that the results go when the derivations that they name do.
    note = nix.STORE / "lab-evaluations" / digest.hexdigest()
    if not note.exists():
        result = nix.run("eval", *words, f"path:{flake}#{attribute}").stdout
        note.parent.mkdir(exist_ok=True)
        draft = note.with_suffix(f".{os.getpid()}")
        draft.write_text(result)
        draft.replace(note)
    return json.loads(note.read_text())
