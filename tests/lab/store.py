"""Real Nix builds, on a store in which programs.py's stand-ins sit at the packages' own paths.

`python -m tests.lab.store WORDS...` builds the derivations among those words.
"""

import fcntl
import functools
import hashlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tests.toolbox import nix, program
from tests.toolbox.sources import CACHE

from . import programs
from .derivation import Derivation, read

LARGE = 10 * 2**20


@functools.cache
def root() -> Path:
    """One store for each set of stand-ins, since a path's name does not cover them."""
    path = CACHE / "lab" / f"store-{hashlib.sha256(programs.recipe().encode()).hexdigest()[:8]}"
    (path / "nix/store").mkdir(parents=True, exist_ok=True)
    return path


def locate(store_path: str) -> Path:
    return root() / store_path.lstrip("/")


def resolve(path: str) -> Path:
    """Like `locate`, through any links to other store paths."""
    found = root()
    for part in PurePosixPath(path).parts[1:]:
        found /= part
        if found.is_symlink():
            found = resolve(str(Path("/", found.parent.relative_to(root()), found.readlink())))
    return found


def build(*drv_paths: str) -> list[str]:
    """Each derivation's output. The sandbox holds the Debian tree, into which the stand-ins link."""
    wanted = list(map(read, drv_paths))
    with (root() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        absent = _invalid([drv.outputs["out"] for drv in wanted])
        if missing := [drv for drv in wanted if drv.outputs["out"] in absent]:
            _stand_in([drv for drv in needed(*missing) if not is_built(drv)])
    if missing:
        folders = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")
        tree = " ".join(f"{folder}={programs.on_host(folder).resolve()}?" for folder in folders)
        nix.run(
            *("build", "--no-link", "--quiet", "--offline", "--store", root(), "--eval-store", nix.STORE),
            *("--sandbox", "--no-sandbox-fallback", "--sandbox-paths", tree, "--max-jobs", "auto"),
            *("--build-hook", "", "--builders", ""),
            *(f"{drv.path}^out" for drv in missing),
        )
    return [drv.outputs["out"] for drv in wanted]


def is_built(drv: Derivation) -> bool:
    return drv.is_assembled and drv.package not in programs.PACKAGES


def needed(*roots: Derivation) -> Iterator[Derivation]:
    """All that a build of these would make or take, down to the stand-ins."""
    seen, pending = set(), list(roots)
    while pending:
        drv = pending.pop()
        if drv.path not in seen:
            seen.add(drv.path)
            yield drv
            pending += map(read, drv.inputs if is_built(drv) else ())


def large_parts(store_path: str) -> list[str]:
    """The packages and images that this path needs."""
    found = json.loads(nix.run("path-info", "--json", "--recursive", "--store", root(), store_path).stdout)
    return [path for path, info in found.items() if info["narSize"] > LARGE]


def share(store_paths: list[str], other: Path) -> None:
    """Put these paths and all that they need into another store, as hard links."""
    (other / "nix/store").mkdir(parents=True, exist_ok=True)
    closure = _nix_store(root(), "--query", "--requisites", *store_paths).split()
    if absent := _invalid(closure, other):
        subprocess.run(["cp", "--archive", "--link", *map(locate, absent), other / "nix/store"], check=True)
        _nix_store(other, "--load-db", stdin=_nix_store(root(), "--dump-db", *absent))


def _stand_in(packages: list[Derivation]) -> None:
    outputs = {path: (drv, name) for drv in packages for name, path in drv.outputs.items()}
    absent = _invalid(list(outputs))
    subprocess.run(["rm", "-rf", "--", *map(locate, absent)], check=True)  # what an interrupted run left
    for path in absent:
        drv, name = outputs[path]
        programs.fill(locate(path), drv.package, drv.version, name)
    _nix_store(root(), "--load-db", stdin="".join(map(_record, absent)))


def _record(store_path: str) -> str:
    """For Nix's database: the path, its archive's hash and size, no deriver, and no references."""
    archive = subprocess.check_output([program("nix-store"), "--dump", locate(store_path)])
    return f"{store_path}\n{hashlib.sha256(archive).hexdigest()}\n{len(archive)}\n\n0\n"


def _invalid(store_paths: list[str], store: Path | None = None) -> list[str]:
    return _nix_store(store or root(), "--check-validity", "--print-invalid", *store_paths).split()


def _nix_store(store: Path, *arguments: str, stdin: str = "") -> str:
    command = [program("nix-store"), "--store", store, *arguments]
    result = subprocess.run(command, input=stdin, env=nix.environment(), capture_output=True, text=True)
    assert result.returncode == 0, f"nix-store {arguments[0]} failed:\n{result.stderr}"
    return result.stdout


if __name__ == "__main__":
    try:
        build(*(word.removesuffix("^out") for word in sys.argv if word.endswith(".drv^out")))
    except AssertionError as error:
        sys.exit(str(error))
