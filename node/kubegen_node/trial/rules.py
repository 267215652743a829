"""Hold a trial's decisions as pure functions, and the types that the node and the operator exchange."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum, auto

from kubegen_node import nixos

LONGEST_PATIENCE = 60


class OnFailure(StrEnum):
    UNDO = auto()
    STAY = auto()
    """The new system goes on running, and the old one remains the boot default."""
    COMMIT = auto()
    """The old system must never run again, so the new one becomes the boot default first."""


@dataclass(frozen=True)
class TrialOptions:
    system: str
    by_reboot: bool = False
    on_failure: OnFailure = OnFailure.UNDO
    timeout: float = 300
    generation: int | None = None
    """The profile returns to this generation, and gets no new one."""
    profile: str = str(nixos.PROFILE)
    install_bootloader: bool = False
    loader: str = ""
    """This boot loader starts the system once. Without one, a reboot makes the system the default first."""
    key_dir: str = ""
    skips_checks: bool = False

    @property
    def patience(self) -> float:
        """Return how long the node waits for a sign from the operator."""
        return min(self.timeout, LONGEST_PATIENCE)


class Phase(StrEnum):
    ACTIVATING = auto()
    BOOTING = auto()
    TRYING = auto()
    KEEPING = auto()
    UNDOING = auto()
    LISTENING = auto()
    """The old system runs again, and the node waits to hear that the operator can reach it."""
    RETURNING = auto()
    """The node reboots into the old system."""
    KEPT = auto()
    UNDONE = auto()
    LEFT = auto()
    """The trial has failed, and the node has not gone back."""


ENDS = (Phase.KEPT, Phase.UNDONE, Phase.LEFT)
REBOOTS = (Phase.BOOTING, Phase.RETURNING)


class Cause(StrEnum):
    ACTIVATION = auto()
    RELOAD = auto()
    UNITS = auto()
    STATUS = auto()
    BOOT_DEFAULT = auto()
    BOOT_ONCE = auto()
    NO_BOOT = auto()
    UNCONFIRMED = auto()
    REJECTED = auto()
    CRASH = auto()


_SENTENCES = {
    Cause.ACTIVATION: "its activation script failed",
    Cause.RELOAD: "these units failed to reload: {}",
    Cause.UNITS: "these units failed: {}",
    Cause.STATUS: "switch-to-configuration ended with status {}",
    Cause.BOOT_DEFAULT: "it could not be made the boot default",
    Cause.BOOT_ONCE: "its boot loader could not be told to try it",
    Cause.NO_BOOT: "it did not boot",
    Cause.UNCONFIRMED: "kubegen did not confirm it in time",
    Cause.REJECTED: "kubegen's checks rejected it",
    Cause.CRASH: "the trial itself failed: {}",
}


@dataclass(frozen=True)
class Failure:
    cause: Cause
    detail: str = ""
    excerpt: str = ""
    """It holds the last lines of the units that did not work."""

    def __str__(self) -> str:
        return _SENTENCES[self.cause].format(self.detail)


@dataclass(frozen=True)
class Poll:
    """It tells the operator how the trial stands."""

    phase: Phase | None
    is_running: bool | None
    """It is None while systemd does not answer, as when a new version of it takes over."""
    boot_id: str = ""
    log: tuple[str, ...] = ()
    failure: Failure | None = None


def judge_activation(
    status: int, log: str, failing: Collection[str], failed_before: Collection[str]
) -> Failure | None:
    """Judge a run of `switch-to-configuration test` by its status, its output and the units that fail now."""
    # The status 4 hides all else, and a unit whose reload fails stays active. So only the log tells of these.
    if "Failed to run activate script" in log.splitlines():
        return Failure(Cause.ACTIVATION)
    if reloads := re.findall(r"(?m)^Failed to reload ([^\s:]+)(?::.*)?$", log):
        return Failure(Cause.RELOAD, " ".join(reloads))
    if status == 4:
        # The new system is not to blame for older failures, for an unplugged link, or for users' own units.
        new = [
            unit for unit in failing if unit not in failed_before and not re.search(r"-wait-online[@.]", unit)
        ]
        if new:
            return Failure(Cause.UNITS, " ".join(new))
        if failing or re.search(r"(?m)^warning: user activation for .* failed$", log):
            return None
    return Failure(Cause.STATUS, str(status)) if status else None


def goes_back(options: TrialOptions, *, runs_new: bool, runs_old: bool, is_committed: bool) -> bool:
    """Decide whether a machine whose trial has failed returns to its old system."""
    if not runs_new:
        # It has nothing to lose, unless somebody else has switched it meanwhile and knows better.
        return runs_old
    return options.on_failure == OnFailure.UNDO or bool(options.loader and not is_committed)


def must_commit(options: TrialOptions, *, runs_new: bool) -> bool:
    """Decide whether a system that was booted once becomes the default before its services start."""
    return bool(options.loader) and options.on_failure == OnFailure.COMMIT and runs_new


def goes_on_after_boot(options: TrialOptions, phase: Phase | None) -> bool:
    """Decide whether the trial continues on a machine that has booted the new system."""
    return options.by_reboot and phase in (Phase.BOOTING, Phase.TRYING, Phase.UNDOING)
