"""Ask Nix about a flake."""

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


def ask(flake: Path, command: str, *words: str, **options: Any) -> Any:
    """Return Nix's JSON answer to this command in the flake's folder. It takes the options of `stream`."""
    result = process.stream([*NIX, *command.split(), "--json", *words], cwd=flake, **options)
    if result.returncode:
        raise Failed(result.stderr.decode(errors="replace").rpartition("error:")[2].strip())
    return json.loads(result.stdout)


def apply_to_hosts(flake: Path, function: str, arguments: Sequence[str] = (), **options: Any) -> Any:
    """Apply this Nix function to the flake's `nixosConfigurations`. Nix locks any input that is new."""
    return ask(flake, "eval", *arguments, ".#nixosConfigurations", "--apply", function, **options)


def absent(paths: Sequence[str]) -> list[str]:
    """Return those of these paths that are not in the store."""
    command = ["nix-store", "--check-validity", "--print-invalid", *paths]
    return process.run(command).stdout.decode().split() if paths else []


@contextmanager
def reporting_lock_changes(flake: Path, log: Callable[[str], None]) -> Iterator[None]:
    before = files.read(flake / "flake.lock")
    try:
        yield
    finally:
        if files.read(flake / "flake.lock") != before:
            log("Nix has changed flake.lock to match the flake's inputs. Commit it.")
