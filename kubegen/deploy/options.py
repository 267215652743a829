from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DeployOptions:
    """Each field is a flag of `kubegen deploy`."""

    names: Sequence[str] = ()
    without: Sequence[str] = ()
    nix_flags: Sequence[str] = ()
    dry_run: bool = False
    batch: int | None = None
    timeout: float = 300
    bootstrap: bool = True
    rollback: bool = True
    snapshot: bool = True
    cache: bool = True
    reboot: bool | None = None
    """True reboots wherever only a reboot loads a new part. None does so only where no switch is possible."""
    allow_downtime: bool = False
    allow_downgrade: bool = False
    allow_behind: bool = False
