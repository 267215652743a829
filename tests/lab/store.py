"""Real Nix builds, on a store in which stand-ins sit at the packages' own paths.

`python -m tests.lab.store WORDS...` builds the derivations among those words.
"""

import fcntl
import functools
import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

from tests.toolbox import nix, program
from tests.toolbox.sources import CACHE

from . import programs
from .derivation import Derivation, read
from .trees import resolve

LARGE = 10 * 2**20


class Store:
    """`stand_ins` is a module like programs.py, with its TREE, recipe, is_built and fill."""

    def __init__(self, name: str, stand_ins: ModuleType):
        self._name, self._stand_ins = name, stand_ins
        self.is_built = stand_ins.is_built

    @functools.cached_property
    def root(self) -> Path:
        """One store for each set of stand-ins, since a path's name does not cover them."""
        digest = hashlib.sha256(self._stand_ins.recipe().encode()).hexdigest()
        path = CACHE / self._name / f"store-{digest[:8]}"
        (path / "nix/store").mkdir(parents=True, exist_ok=True)
        return path

    def locate(self, store_path: str) -> Path:
        return self.root / store_path.lstrip("/")

    def resolve(self, path: str) -> Path:
        """Like `locate`, through any links to other store paths."""
        return resolve(self.root, path)

    def build(self, *drv_paths: str) -> list[str]:
        """Each derivation's output."""
        if missing := self.prepare(*drv_paths):
            nix.run("build", "--quiet", *self.options(), *(f"{drv.path}^out" for drv in missing))
        return [read(path).outputs["out"] for path in drv_paths]

    def prepare(self, *drv_paths: str) -> list[Derivation]:
        """Puts in place the stand-ins that these derivations need, and returns those that are not built."""
        wanted = list(map(read, drv_paths))
        with (self.root / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            absent = _invalid(self.root, [drv.outputs["out"] for drv in wanted])
            if missing := [drv for drv in wanted if drv.outputs["out"] in absent]:
                self._stand_in([drv for drv in self.needed(*missing) if not self.is_built(drv)])
        return missing

    def options(self) -> list[str | Path]:
        """For `nix build`. The sandbox holds the Debian tree, which the stand-ins need."""
        tree = self._stand_ins.TREE.require()
        folders = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")
        shown = " ".join(f"{folder}={resolve(tree, folder)}?" for folder in folders)
        return [
            *("--no-link", "--offline", "--store", self.root, "--eval-store", nix.STORE),
            *("--sandbox", "--no-sandbox-fallback", "--sandbox-paths", shown, "--max-jobs", "auto"),
            *("--build-hook", "", "--builders", ""),
        ]

    def needed(self, *roots: Derivation) -> Iterator[Derivation]:
        """All that a build of these would make or take, down to the stand-ins."""
        seen, pending = set(), list(roots)
        while pending:
            drv = pending.pop()
            if drv.path not in seen:
                seen.add(drv.path)
                yield drv
                pending += map(read, drv.inputs if self.is_built(drv) else ())

    def large_parts(self, store_path: str) -> list[str]:
        """The packages and images that this path needs."""
        listing = nix.run("path-info", "--json", "--recursive", "--store", self.root, store_path).stdout
        return [path for path, info in json.loads(listing).items() if info["narSize"] > LARGE]

    def share(self, store_paths: list[str], other: Path) -> None:
        """Put these paths and all that they need into another store, as hard links."""
        (other / "nix/store").mkdir(parents=True, exist_ok=True)
        closure = _nix_store(self.root, "--query", "--requisites", *store_paths).split()
        if absent := _invalid(other, closure):
            subprocess.run(
                ["cp", "--archive", "--link", *map(self.locate, absent), other / "nix/store"], check=True
            )
            _nix_store(other, "--load-db", stdin=_nix_store(self.root, "--dump-db", *absent))

    def install(self, toplevel: str, other: Path) -> None:
        """Put a system into another store, as that machine's current generation."""
        self.share([toplevel], other)
        profile = ("--store", other, "--profile", other / "nix/var/nix/profiles/system", "--set", toplevel)
        subprocess.run([program("nix-env"), *profile], env=nix.environment(), check=True)

    def _stand_in(self, packages: list[Derivation]) -> None:
        outputs = {path: (drv, name) for drv in packages for name, path in drv.outputs.items()}
        absent = _invalid(self.root, list(outputs))
        subprocess.run(["rm", "-rf", "--", *map(self.locate, absent)], check=True)  # of an interrupted run
        for path in absent:
            self._stand_ins.fill(self.locate(path), *outputs[path])
        with ThreadPoolExecutor(4) as pool:
            _nix_store(self.root, "--load-db", stdin="".join(pool.map(self._record, absent)))

    def _record(self, store_path: str) -> str:
        """For Nix's database: the path, its archive's hash and size, no deriver, and no references."""
        archive = subprocess.check_output([program("nix-store"), "--dump", self.locate(store_path)])
        return f"{store_path}\n{hashlib.sha256(archive).hexdigest()}\n{len(archive)}\n\n0\n"


def _invalid(root: Path, store_paths: list[str]) -> list[str]:
    return _nix_store(root, "--check-validity", "--print-invalid", *store_paths).split()


def _nix_store(root: Path, *arguments: str, stdin: str = "") -> str:
    command = [program("nix-store"), "--store", root, *arguments]
    result = subprocess.run(command, input=stdin, env=nix.environment(), capture_output=True, text=True)
    assert result.returncode == 0, f"nix-store {arguments[0]} failed:\n{result.stderr}"
    return result.stdout


store = Store("lab", programs)

if __name__ == "__main__":
    try:
        store.build(*(word.removesuffix("^out") for word in sys.argv if word.endswith(".drv^out")))
    except AssertionError as error:
        sys.exit(str(error))
