"""Ask Nix about a flake's hosts. No other module does."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kubegen.errors import KubegenError
from kubegen.support import files, process

NIX = ("nix", "--extra-experimental-features", "nix-command flakes")


class Failed(KubegenError):
    def __init__(self, reason: str):
        super().__init__("the flake does not evaluate", reason)
        self.reason = reason


def apply_to_hosts(
    flake: Path, function: str, arguments: Sequence[str] = (), show: Callable[[str], None] = lambda _: None
) -> Any:
    """Apply this Nix function to the flake's `nixosConfigurations`. Nix locks any input that is new."""
    command = [*NIX, "eval", "--json", *arguments, ".#nixosConfigurations", "--apply", function]
    result = process.stream(command, show=show, cwd=flake)
    if result.returncode:
        raise Failed(result.stderr.decode(errors="replace").rpartition("error:")[2].strip())
    return json.loads(result.stdout)


def digest(flake: Path) -> str:
    """Return a hash of the flake's files that Nix sees now."""
    return str(json.loads(process.run([*NIX, "flake", "prefetch", "--json"], cwd=flake).stdout)["hash"])


@contextmanager
def reporting_lock_changes(flake: Path, log: Callable[[str], None]) -> Iterator[None]:
    before = files.read(flake / "flake.lock")
    try:
        yield
    finally:
        if files.read(flake / "flake.lock") != before:
            log("Nix has changed flake.lock to match the flake's inputs. Commit it.")
