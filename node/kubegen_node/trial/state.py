"""Keep a trial's state in a folder that outlasts reboots, and whose links are roots for Nix.

The links `old`, `new` and `fallback` lead to systems. `verdict` is a link too, since only the first attempt
to make one succeeds. The agents of all versions read `phase`, and all their systems run `trial.sh`.
"""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from kubegen_node import files
from kubegen_node.trial.rules import Failure, Phase, TrialOptions

FOLDER = Path("/nix/var/nix/gcroots/kubegen")
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# The operator's connection holds a lock on this file for as long as it is open.
PRESENCE = Path("/run/kubegen-operator.lock")
# This root has kept the new system in the store since it was copied.
NEXT_SYSTEM = Path("/run/kubegen-next")


@dataclass(frozen=True)
class Outset:
    """It records the machine as it was when the trial began."""

    options: TrialOptions
    boot_id: str
    generation: int | None
    failed_units: list[str]
    connection: str
    """It is the operator's $SSH_CONNECTION, which is empty for a local deployment."""

    @classmethod
    def load(cls) -> Self:
        fields = json.loads((FOLDER / "outset.json").read_text())
        return cls(**fields | {"options": TrialOptions(**fields["options"])})

    def save(self) -> None:
        files.replace(FOLDER / "outset.json", json.dumps(asdict(self)))

    def note_this_boot(self) -> None:
        with suppress(OSError):
            replace(self, boot_id=files.read(BOOT_ID)).save()

    @property
    def has_rebooted(self) -> bool:
        return self.boot_id != files.read(BOOT_ID)


def phase() -> Phase | None:
    return Phase(name) if (name := files.read(FOLDER / "phase")) else None


def enter(phase: Phase) -> None:
    _note("phase", f"{phase}\n")


def failure() -> Failure | None:
    return Failure(**json.loads(text)) if (text := files.read(FOLDER / "failure.json")) else None


def record(failure: Failure) -> None:
    print(failure)
    _note("failure.json", json.dumps(asdict(failure)))


def decide(verdict: str) -> bool:
    """Record `keep` or `undo` unless there is a verdict already, and tell whether this one stands."""
    with suppress(OSError):
        (FOLDER / "verdict").symlink_to(verdict)
    return has("verdict") and str((FOLDER / "verdict").readlink()) == verdict


def has(name: str) -> bool:
    return os.path.lexists(FOLDER / name)


def mark(name: str) -> None:
    with suppress(OSError):
        (FOLDER / name).touch()


def clear(*names: str) -> None:
    for name in names:
        (FOLDER / name).unlink(missing_ok=True)


def log(line: str) -> None:
    with suppress(OSError), (FOLDER / "log").open("a") as file:
        print(line, file=file)


def _note(name: str, text: str) -> None:
    """A full disk must not keep the machine from going back."""
    with suppress(OSError):
        files.replace(FOLDER / name, text, 0o644)
