"""Implement `kubegen-keys`, which starts and restarts the services whose keys arrive or change."""

import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files, process, systemd
from kubegen_node.keys import epoch
from kubegen_node.process import Failed, Refusal

RUN = Path("/run")


@dataclass(frozen=True)
class Settings(epoch.Settings):
    consumers: dict[str, list[str]]
    """It names the files that each service gets as credentials."""
    secrets: list[str]

    @property
    def wanted(self) -> list[str]:
        return sorted(set(self.secrets).union(*self.consumers.values()))


def main(settings: Settings, *arguments: str) -> None:
    match arguments:
        case ("check",):
            check(settings)
        case ("load",):
            load(settings)
        case ("watch",):
            _watch(settings)
        case _:
            raise Refusal("usage: kubegen-keys check | load")


def check(settings: Settings) -> None:
    if missing := _missing(settings, settings.wanted):
        remedy = "`kubegen keys push` delivers this node's files."
        raise Refusal("\n".join(f"Missing key file: {file}. {remedy}" for file in missing))


def load(settings: Settings) -> None:
    with files.locked(RUN / "kubegen-keys.lock"):
        # After a refusal, what runs goes on with the keys that it has.
        epoch.require_current(settings, epoch.read(settings.key_dir / epoch.FILE))
        for unit, names in settings.consumers.items():
            if not _missing(settings, names):
                _load_into(unit, is_outdated=_is_outdated(settings, unit))
        if process.succeeds("systemctl", "is-failed", "--quiet", "kubegen-expiry"):
            process.run("systemctl", "restart", "--no-block", "kubegen-expiry")  # or it warns for another day
    check(settings)


def action_for(state: Mapping[str, str], *, is_outdated: bool) -> str | None:
    """Decide what systemd does to a unit that has its key files. One that somebody has stopped stays so."""
    if state["ActiveState"] in ("active", "reloading", "refreshing"):
        return "restart" if is_outdated else None
    # A unit whose first start is queued reads the same. `start` joins that job; `restart` would kill it.
    return "start" if state["ConditionResult"] == "no" or state["Result"] == "exec-condition" else None


def _load_into(unit: str, *, is_outdated: bool) -> None:
    for state in systemd.show("--property=ActiveState,ConditionResult,Result", unit):
        if action := action_for(state, is_outdated=is_outdated):
            reason = "have changed" if action == "restart" else "are here"
            print(f"{action.capitalize()}ing {unit}, whose keys {reason}.")
            sys.stderr.buffer.write(process.capture("systemctl", action, unit).stderr)


def _missing(settings: Settings, names: Iterable[str]) -> list[Path]:
    return [settings.key_dir / name for name in names if not files.has_content(settings.key_dir / name)]


def _is_outdated(settings: Settings, unit: str) -> bool:
    """A running service holds a copy of its credentials, and one that exits has `keepsCredentials`."""
    kept = RUN / f"kubegen-credentials/{unit}.service"
    copies = kept if kept.is_dir() else RUN / f"credentials/{unit}.service"
    pairs = ((settings.key_dir / name, copies / name.replace("/", "-")) for name in settings.consumers[unit])
    with suppress(OSError):
        return any(file.read_bytes() != copy.read_bytes() for file, copy in pairs)
    return True


def _watch(settings: Settings) -> None:
    """It polls, because no inotify watch outlives every way of replacing a folder.

    Acting only on what has stood still for one round lets a delivery finish first.
    """
    before = loaded = None
    while True:
        time.sleep(2)
        now = [_version(settings.key_dir / name) for name in (epoch.FILE, *settings.wanted)]
        if now == before and now != loaded:
            try:
                load(settings)
            except Failed:  # systemd does not answer
                continue
            except Refusal as refusal:
                print(refusal, file=sys.stderr)
            loaded = now
        before = now


def _version(file: Path) -> tuple[int, int, int] | None:
    with suppress(OSError):
        return (stat := file.stat()).st_ino, stat.st_size, stat.st_mtime_ns
    return None
