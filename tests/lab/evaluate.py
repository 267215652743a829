"""From a flake to systems that a node can boot, by real Nix evaluation.

`python -m tests.lab.evaluate FLAKE HOST` prints the path of that host's system.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.toolbox import nix

from .programs import PACKAGES
from .store import store

NIX = Path(__file__).parent / "nix"
OVERRIDES = NIX / "overrides.nix"
INPUTS = ("nixpkgs", "impermanence", "disko")
NOT_READ_BY_NIX = ("cluster.yaml", "cluster.lock.json")
_PROGRAMS = f"{{ programs = [ {' '.join(map(json.dumps, sorted(PACKAGES)))} ]; }}"


@dataclass(frozen=True)
class System:
    """One generation of one host, built: its store path, and what nix/system.nix says of it."""

    path: str
    description: dict[str, Any]

    @classmethod
    def at(cls, path: str) -> "System":
        return cls(path, json.loads(store.resolve(f"{path}/system.json").read_text()))

    @property
    def bare(self) -> str:
        return str((store.locate(self.path) / "bare").readlink())

    @property
    def facts(self) -> dict[str, Any]:
        return self.description["facts"]


def hosts(flake: Path, names: Iterable[str], *more: Path) -> dict[str, System]:
    """Evaluate and build `nixosConfigurations.<name>` for each name, with these modules added."""
    return built(derivations(flake, names, *more))


def derivations(flake: Path, names: Iterable[str], *more: Path) -> dict[str, str]:
    """Evaluation is much of the lab's time, so hosts share a process, and each result is kept."""
    modules = (OVERRIDES, *more)

    def note_of(name: str) -> Path:
        others = [path for path in flake.glob("hosts/*/") if path.name != name]
        files = [path for path in _files(flake) if path.parent not in others]
        return _note(flake, name, [*files, *modules])

    notes = {name: note_of(name) for name in names}
    if new := " ".join(json.dumps(name) for name, note in notes.items() if not note.exists()):
        function = f'import "{NIX}/hosts.nix" {{ names = [ {new} ]; modules = {_modules(modules)}; }}'
        for name, drv in _evaluate(flake, "nixosConfigurations", function).items():
            _keep(notes[name], drv)
    return {name: json.loads(note.read_text()) for name, note in notes.items()}


def vm_test(flake: Path, check: str) -> tuple[dict[str, str], str]:
    """The machines' derivations and the script of the `runNixOSTest` that is `checks.<system>.<check>`."""
    function = f"""check:
      let test = (check.extendNixOS {{ module.imports = {_modules([OVERRIDES])}; }}).config; in {{
        script = test.testScriptString;
        machines = builtins.mapAttrs (_: node: node.system.build.lab.drvPath) test.nodes;
      }}"""
    attribute = f"checks.{os.uname().machine}-linux.{check}"
    note = _note(flake, attribute, [*_files(flake), OVERRIDES])
    if not note.exists():
        _keep(note, _evaluate(flake, attribute, function))
    test = json.loads(note.read_text())
    return test["machines"], test["script"]


def built(drv_paths: dict[str, str]) -> dict[str, System]:
    return dict(zip(drv_paths, map(System.at, store.build(*drv_paths.values())), strict=True))


def inlined() -> str:
    """The lab's modules as a Nix list that reads no file, and so suits a pure evaluation."""
    return f"[ (({(NIX / 'system.nix').read_text()}) {_PROGRAMS}) ({OVERRIDES.read_text()}) ]"


def _modules(modules: Sequence[Path]) -> str:
    system = f'(import "{NIX}/system.nix" {_PROGRAMS})'
    return "[ " + " ".join([system, *(f'"{module}"' for module in modules)]) + " ]"


def _files(flake: Path) -> list[Path]:
    found = (path for path in flake.rglob("*") if ".git" not in path.parts)
    return sorted(path for path in found if path.is_file() and path.name not in NOT_READ_BY_NIX)


def _input_words(flake: Path) -> list[str]:
    text = (flake / "flake.nix").read_text()
    return nix.overrides(*(name for name in INPUTS if name in text))


def _evaluate(flake: Path, attribute: str, function: str) -> Any:
    words = ["--impure", "--json", "--no-write-lock-file", *_input_words(flake), "--apply", function]
    return json.loads(nix.run("eval", *words, f"path:{flake}#{attribute}").stdout)


def _note(flake: Path, subject: str, files: list[Path]) -> Path:
    """Where a result is kept: named after all that went in, and beside the derivations that it names."""
    digest = hashlib.sha256(repr((subject, _input_words(flake), sorted(PACKAGES))).encode())
    for path in (*files, Path(__file__), NIX / "system.nix", NIX / "hosts.nix"):
        place = path.relative_to(flake) if path.is_relative_to(flake) else path.name
        digest.update(repr((str(place), path.read_bytes())).encode())
    return nix.STORE / "lab-evaluations" / digest.hexdigest()


def _keep(note: Path, result: Any) -> None:
    note.parent.mkdir(exist_ok=True)
    draft = note.with_suffix(f".{os.getpid()}")
    draft.write_text(json.dumps(result))
    draft.replace(note)


if __name__ == "__main__":
    _, folder, host = sys.argv
    print(hosts(Path(folder).resolve(), [host])[host].path)
