"""The operator's side of scripts/trial.sh, with which a node tries a system and can go back by itself."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from kubegen.errors import KubegenError
from kubegen.nix.flags import PROFILE
from kubegen.ssh.host import Host, how_to_reach, program, reported, titled, with_helpers
from kubegen.support import process
from kubegen.support.tables import CONSTANTS
from kubegen.support.waiting import rest_after

ENDS = ("kept", "undone", "left")

_FILE = f"{CONSTANTS['trialDir']}/trial.sh"
_STORE = titled("trial.sh", 'mkdir -p "${1%/*}"; cat >"$1.next"; mv "$1.next" "$1"; bash "$@"')
_PRESENT = "exec 9>>/run/kubegen-operator.lock; flock --shared 9; echo; cat"
_PATIENCE = 60
_ACTIVATION = 600
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Terms:
    system: str
    by_reboot: bool = False
    on_failure: Literal["undo", "stay", "commit"] = "undo"
    """`stay` leaves the old system as the one that boots. `commit` does not: that must never run again."""
    timeout: float = 300
    generation: int | None = None
    """That of the profile to return to, in place of a new one."""
    profile: str = PROFILE
    install_bootloader: bool = False
    loader: str = ""
    """The boot loader that starts the system once. Without one, a reboot makes it the default first."""

    @property
    def patience(self) -> float:
        """How long the node waits for a sign from the operator."""
        return min(self.timeout, _PATIENCE)


class Trial:
    def __init__(self, host: Host, terms: Terms, show: Callable[[str], None]):
        self.terms, self._guarded, self._show = terms, host, show
        # Watching a trial, or ending it, is right even when the cluster's lock is lost.
        self._host = replace(host, guard=None)
        self.phase = self.reason = self.excerpt = self.boot_id = ""
        self._lines, self._heard, self._changed, self._running = 0, 0.0, 0.0, True
        self._over = threading.Event()
        self._presence: subprocess.Popen[bytes] | None = None
        self.confirmed = False

    def prepare(self) -> None:
        terms = self.terms
        values = {
            "NEW": terms.system,
            "HOW": "boot" if terms.by_reboot else "live",
            "LOADER": terms.loader,
            "ON_FAILURE": terms.on_failure,
            "TIMEOUT": f"{terms.timeout:.0f}",
            "PATIENCE": f"{terms.patience:.0f}",
            "LIMIT": f"{max(terms.timeout, _ACTIVATION):.0f}",
            "GENERATION": terms.generation or "",
            "PROFILE": terms.profile,
            "KEY_DIR": self._host.node.key_dir,
            "NIXOS_INSTALL_BOOTLOADER": int(terms.install_bootloader),
            "NIXOS_NO_CHECK": os.environ.get("NIXOS_NO_CHECK", ""),
        }
        text = with_helpers("trial", "report", "failing", "excerpt", "unloaded", "boot_once").encode()
        self._guarded.run(_STORE, _FILE, "prepare", *(f"{k}={v}" for k, v in values.items()), stdin=text)

    def begin(self) -> None:
        """Until the node runs the new system, and waits for a verdict."""
        if self._guarded.guard:
            self._guarded.guard()
        if self.terms.on_failure == "undo" and not self.terms.by_reboot:
            self._show_presence()
        self.phase, self._heard = "activating", time.monotonic()
        self._changed = self._heard
        try:
            self._host.call("bash", _FILE, "begin", timeout=5, retry=False)
        except KubegenError as error:  # the link may have gone before the answer; the polls will tell
            self._show(error.problems[0].message)
        threading.Thread(target=self._follow, daemon=True).start()
        self._wait_for("trying")

    def keep(self) -> None:
        """Over a new connection, since an open one outlives a broken sshd or firewall."""
        try:
            self._host.anew.call("bash", _FILE, "decide", "keep", timeout=10)
        except KubegenError as error:
            raise KubegenError(
                f"{self._host.name} accepts no new SSH connection", error.problems[0].message
            ) from None
        self.confirmed = True
        self._wait_for("kept")
        self._end()

    def turn_down(self) -> None:
        """Until the node has ended the trial, or has been silent for too long. `phase` tells which."""
        # It may have to wait out its own time limit twice, and then reboot.
        terms = self.terms
        returning = terms.patience + 2 * terms.timeout if terms.on_failure == "undo" or terms.loader else 0
        deadline, told = time.monotonic() + terms.patience + returning, False
        reminder = time.monotonic() + _PATIENCE
        while self.phase not in ENDS and self._running and (now := time.monotonic()) < deadline:
            with suppress(KubegenError):
                told = told or not self._host.call("bash", _FILE, "decide", "undo", timeout=5, retry=False)
                if self.phase == "listening":
                    self._host.anew.call("bash", _FILE, "reached", timeout=5, retry=False)
            if now > reminder:
                self._show(
                    f"not back yet; it reboots if it stays out of reach. Waiting {deadline - now:.0f} s more"
                )
                reminder = now + _PATIENCE
            time.sleep(_POLL_SECONDS)
        self._end()

    def problem(self) -> KubegenError | None:
        """Why waiting for this node is of no use."""
        name, terms, now = self._host.name, self.terms, time.monotonic()
        if self.reason:
            return KubegenError(f"the new system failed on {name}: {self.reason}")
        if self.phase in ("undone", "left") or not self._running:
            return KubegenError(
                f"the switch on {name} was interrupted", f"See `kubegen logs {name} kubegen-trial`."
            )
        if self.phase == "booting" and now - self._changed > terms.timeout:
            message = f"{name} is not back {terms.timeout:g} s after it was told to reboot"
            return KubegenError(message, how_to_reach(name))
        if now - self._heard > (terms.timeout if terms.by_reboot else terms.patience):
            return KubegenError(f"{name} has not answered for {now - self._heard:.0f} s", how_to_reach(name))
        return None

    def _show_presence(self) -> None:
        """Holds a lock on the node, by which that tells a kubegen that was killed from a link that broke."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._presence = child = process.start(self._host.anew.shell, bufsize=0, **pipes)
        assert child.stdin and child.stdout
        with suppress(OSError):
            child.stdin.write(program(_PRESENT, ()))
            child.stdout.readline()

    def _end(self) -> None:
        self._over.set()
        if self._presence:
            self._presence.kill()
            self._presence.communicate()
            self._presence = None

    def _wait_for(self, phase: str) -> None:
        while self.phase != phase:
            if problem := self.problem():
                raise problem
            time.sleep(0.1)

    def _follow(self) -> None:
        rest = 0.0
        while self.phase not in ENDS and not self._over.wait(max(_POLL_SECONDS, rest)):
            asked = time.monotonic()
            try:
                self._poll()
                rest = min(rest_after(time.monotonic() - asked), self.terms.patience / 6)
            except KubegenError:
                self._host.hang_up()  # or all else on that connection would wait, too

    def _poll(self) -> None:
        said = reported(self._host.call("bash", _FILE, "poll", str(self._lines), timeout=5, retry=False))
        for line in said["log"].splitlines():
            self._show(line)
        now, phase = time.monotonic(), said["phase"]
        if phase != self.phase:
            self._changed = now
        self._lines = int(said["lines"] or self._lines)
        self.excerpt, self.boot_id, self.reason = said["excerpt"], said["boot-id"], said["reason"]
        if state := said["active"]:  # systemd says nothing while a new version of it takes over
            self._heard = now
            self._running = state in ("active", "activating") or phase in (*ENDS, "booting", "returning")
        self.phase = phase
