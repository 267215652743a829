"""Carry a trial out in the unit `kubegen-trial`, which needs neither the operator nor the network."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Thread

from kubegen_node import files, health, nixos, process, systemd
from kubegen_node.trial import rules, state
from kubegen_node.trial.boot_default import BootDefault
from kubegen_node.trial.rules import Cause, Failure, OnFailure, Phase
from kubegen_node.trial.state import Outset

_ROUND_SECONDS = 0.5


class Trial:
    """A step returns the phase to go on to, or how the new system has failed."""

    def __init__(self, outset: Outset):
        self.outset, self.options, self.default = outset, outset.options, BootDefault(outset)
        self._polls_heard = 0
        self._operator_has_gone = False

    def run(self, step: Callable[[], Phase | Failure]) -> None:
        try:
            result = step()
        except Exception as error:  # whatever went wrong, the machine must still go back
            result = Failure(Cause.CRASH, repr(error))
        phase = self._fail(result) if isinstance(result, Failure) else result
        if phase not in rules.REBOOTS:
            return self.finish(phase)
        self.outset.note_this_boot()
        state.enter(phase)
        process.run("systemctl", "reboot")
        return None

    def activate(self) -> Phase | Failure:
        new = Path(self.options.system)
        # Where there is no way back, a power cut must not be one either.
        commits = self.options.on_failure == OnFailure.COMMIT
        if commits and not (self.default.switch(new, "check") == 0 and self.default.install()):
            return Failure(Cause.BOOT_DEFAULT)
        status = self.default.switch(new, "test")
        log = files.read(state.FOLDER / "log")
        failure = rules.judge_activation(status, log, systemd.failing(), self.outset.failed_units)
        return failure or self._await_verdict(self.options.patience)

    def reboot(self) -> Phase | Failure:
        if self.options.loader:
            return Phase.BOOTING if self.default.offer_once() else Failure(Cause.BOOT_ONCE)
        return Phase.BOOTING if self.default.install() else Failure(Cause.BOOT_DEFAULT)

    def booted(self) -> Phase | Failure:
        return self._await_verdict(self.options.timeout)

    def returned(self) -> Phase:
        """Tidy up on a machine that has booted, and not into the new system."""
        if state.phase() == Phase.BOOTING:
            state.record(Failure(Cause.NO_BOOT))
        state.enter(Phase.UNDOING)
        self._restore_keys()
        if state.has("fallback"):
            self.default.adopt_fallback()
        else:
            self.default.uninstall()
        return Phase.UNDONE

    def finish(self, phase: Phase) -> None:
        shutil.rmtree(Path(self.options.key_dir, ".before"), ignore_errors=True)
        state.clear("new", "fallback")
        state.NEXT_SYSTEM.unlink(missing_ok=True)
        state.enter(phase)
        print(f"The trial has ended: {phase}.")
        state.clear("old")

    def _await_verdict(self, seconds: float) -> Phase | Failure:
        state.enter(Phase.TRYING)
        if not self._wait_for("verdict", seconds, while_polled=True) and not self._is_confirmed():
            self._operator_has_gone = self._polls_heard >= 2  # the first may be from before the switch
            return Failure(Cause.UNCONFIRMED)
        if not self._is_confirmed():
            return Failure(Cause.REJECTED)
        state.enter(Phase.KEEPING)
        return Phase.KEPT if state.has("installed") or self.default.install() else Failure(Cause.BOOT_DEFAULT)

    def _is_confirmed(self) -> bool:
        """This also closes the vote, so that a confirmation cannot arrive too late."""
        return not state.decide("undo") and state.has("verdict")

    def _wait_for(self, name: str, seconds: float, *, while_polled: bool = False) -> bool:
        """Wait for a file of the state. It counts rounds, since the new system may set the clock."""
        while not state.has(name):
            if while_polled and state.has("alive"):
                state.clear("alive")
                seconds, self._polls_heard = self.options.patience, self._polls_heard + 1
            if (seconds := seconds - _ROUND_SECONDS) < 0:
                return False
            time.sleep(_ROUND_SECONDS)
        return True

    def _fail(self, failure: Failure) -> Phase:
        state.decide("undo")
        with suppress(Exception):  # the new system's description of its checks may be what is broken
            failure = replace(failure, excerpt=health.excerpt())
        state.record(failure)
        if not rules.goes_back(
            self.options, runs_new=runs("new"), runs_old=runs("old"), is_committed=state.has("committed")
        ):
            return Phase.LEFT
        state.enter(Phase.UNDOING)
        self._restore_keys()
        return self._undo_boot() if self.outset.has_rebooted else self._undo_switch()

    def _undo_switch(self) -> Phase:
        self.default.uninstall()
        if self.options.by_reboot:
            return Phase.UNDONE
        self.default.switch(state.FOLDER / "old", "test", checks=False)
        # An operator who has gone would not come back, however well the machine works.
        if self.outset.connection and not (self._operator_has_gone and self._looks_reachable()):
            Thread(target=self._notice_hang_up, daemon=True).start()
            state.enter(Phase.LISTENING)
            if not self._wait_for("reached", self.options.patience):
                return Phase.RETURNING
        return Phase.UNDONE if runs("old") else Phase.LEFT

    def _notice_hang_up(self) -> None:
        """The lock is freed only when the news of a closed connection gets through to this machine."""
        with files.locked(state.PRESENCE):
            if self._looks_reachable():
                state.mark("reached")

    def _undo_boot(self) -> Phase:
        if not self.options.loader:
            return Phase.RETURNING if self.default.uninstall() else Phase.LEFT
        profile = self.default.profile
        kernel_works = self._looks_reachable() and not files.is_same(state.FOLDER / "fallback", profile)
        # The machine then need not go back further than the default that it had.
        if kernel_works and (not runs(profile) or _is_healthy()) and self.default.uninstall():
            state.clear("fallback")
            return Phase.LEFT if runs(profile) else Phase.RETURNING
        return Phase.RETURNING

    def _looks_reachable(self) -> bool:
        """Tell whether the machine has all that the operator came in by. A firewall may still block them."""
        if not self.outset.connection:
            return True
        client, _, address, port = (word.partition("%")[0] for word in self.outset.connection.split())
        has_address = process.output("ip", "-oneline", "address", "show", "to", address)
        listens = process.output("ss", "-Hltn", f"sport = :{port}")
        return bool(has_address and listens) and process.succeeds("ip", "route", "get", client)

    def _restore_keys(self) -> None:
        """The new keys stay, but the old system may need files that the new set lacks."""
        keys = Path(self.options.key_dir)
        for digest, name in files.rows(keys / ".before/.sums"):
            with suppress(OSError):
                if not (file := keys / ".current" / name).exists():
                    file.parent.mkdir(0o700, parents=True, exist_ok=True)
                    shutil.copy2(keys / ".before" / name, file)
                    with (keys / ".current/.sums").open("a") as sums:
                        print(f"{digest}  {name}", file=sums)
                    files.link(keys / Path(name).parts[0], f".current/{Path(name).parts[0]}")


def runs(system: str | Path) -> bool:
    """Tell whether the machine runs the system at this path, or behind this link of the state."""
    return files.is_same(nixos.CURRENT, state.FOLDER / system)


def _is_healthy() -> bool:
    return not process.output(nixos.CURRENT / "sw/bin/kubegen-health")
