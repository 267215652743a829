"""The one way in which kubegen asks Nix about a flake's hosts."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kubegen.cluster import Cluster
from kubegen.errors import KubegenError
from kubegen.render import inputs
from kubegen.support import files, process

NIX = ("nix", "--extra-experimental-features", "nix-command flakes")


class Failed(KubegenError):
    def __init__(self, reason: str):
        super().__init__("the flake does not evaluate", reason)
        self.reason = reason


def of_hosts(
    flake: Path, function: str, arguments: Sequence[str] = (), show: Callable[[str], None] = lambda _: None
) -> Any:
    """What this Nix function makes of the flake's `nixosConfigurations`. Nix locks any input that is new."""
    command = [*NIX, "eval", "--json", *arguments, ".#nixosConfigurations", "--apply", function]
    result = process.watch(command, show, cwd=flake)
    if result.returncode:
        raise Failed(result.stderr.decode(errors="replace").rpartition("error:")[2].strip())
    return json.loads(result.stdout)


def digest(flake: Path) -> str:
    """Of the files that Nix sees of it now."""
    return str(json.loads(process.run([*NIX, "flake", "prefetch", "--json"], cwd=flake).stdout)["hash"])


@contextmanager
def telling_of_the_lock(flake: Path, say: Callable[[str], None]) -> Iterator[None]:
    before = files.read(flake / "flake.lock")
    try:
        yield
    finally:
        if files.read(flake / "flake.lock") != before:
            say("Nix has changed flake.lock to match the flake's inputs. Commit it.")


def local_inputs(cluster: Cluster) -> dict[str, Path]:
    """Copies of the flake's inputs under $KUBEGEN_INPUTS, for machines that cannot fetch them."""
    folder = Path(os.environ.get("KUBEGEN_INPUTS") or Path.home() / ".cache/kubegen/inputs")
    wanted = [*(each.name for each in inputs.needed(cluster)), *inputs.asked_for(cluster)]
    return {name: (folder / name).resolve() for name in wanted if (folder / name).is_dir()}


def override_arguments(copies: dict[str, Path]) -> list[str]:
    return [
        word
        for name, path in copies.items()
        for word in ("--override-input", name, f"path:{quote(str(path))}")
    ]
