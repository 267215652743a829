"""Follow and end a node's trial of a new system, from the operator's side."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace

from kubegen.errors import KubegenError
from kubegen.ssh.host import Host, NoAnswer, how_to_reach, program
from kubegen.support import process
from kubegen.support.waiting import rest_after
from kubegen_node.trial import rules
from kubegen_node.trial.rules import ENDS, Failure, OnFailure, Phase, Poll, TrialOptions
from kubegen_node.trial.state import PRESENCE

_POLL_SECONDS = 0.5


class Trial:
    def __init__(self, host: Host, node_program: str, options: TrialOptions, show: Callable[[str], None]):
        self.options, self._guarded, self._show = options, host, show
        # Watching a trial, or ending it, is right even when the cluster's lock is lost.
        self._host, self._command = replace(host, guard=None), (node_program, "trial")
        self.phase: Phase | None = None
        self.failure: Failure | None = None
        self.boot_id, self.confirmed = "", False
        self._lines, self._heard, self._changed, self._running = 0, 0.0, 0.0, True
        self._over = threading.Event()
        self._presence: subprocess.Popen[bytes] | None = None

    def prepare(self) -> None:
        skips_checks = os.environ.get("NIXOS_NO_CHECK") == "1"
        options = replace(self.options, key_dir=self._host.node.key_dir, skips_checks=skips_checks)
        self._guarded.call(*self._command, "prepare", json.dumps(asdict(options)))

    def begin(self) -> None:
        """Start the trial, and wait until the node runs the new system and awaits a verdict."""
        if self._guarded.guard:
            self._guarded.guard()
        if self.options.on_failure == OnFailure.UNDO and not self.options.by_reboot:
            self._show_presence()
        self.phase, self._heard = Phase.ACTIVATING, time.monotonic()
        self._changed = self._heard
        try:
            self._host.call(*self._command, "begin", timeout=5, retry=False)
        except KubegenError as error:  # The link may have gone before the answer, as the polls will tell.
            self._show(error.message)
        threading.Thread(target=self._follow, daemon=True).start()
        self._wait_for(Phase.TRYING)

    def keep(self) -> None:
        """Confirm over a new connection, since an open one outlives a broken sshd or firewall."""
        try:
            self._host.anew.call(*self._command, "decide", "keep", timeout=10)
        except KubegenError as error:
            raise KubegenError(f"{self._host.name} accepts no new SSH connection", error.message) from None
        self.confirmed = True
        self._wait_for(Phase.KEPT)
        self._end()

    def turn_down(self) -> None:
        """Reject the system, and wait until the trial ends or the node stays silent. `phase` tells which."""
        # It may have to wait out its own time limit twice, and then reboot.
        options = self.options
        goes_back = options.on_failure == OnFailure.UNDO or options.loader
        returning = options.patience + 2 * options.timeout if goes_back else 0
        deadline, is_sent = time.monotonic() + options.patience + returning, False
        reminder = time.monotonic() + rules.LONGEST_PATIENCE
        while self.phase not in ENDS and self._running and (now := time.monotonic()) < deadline:
            with suppress(KubegenError):
                if not is_sent:
                    is_sent = not self._host.call(*self._command, "decide", "undo", timeout=5, retry=False)
                if self.phase == Phase.LISTENING:
                    self._host.anew.call(*self._command, "reached", timeout=5, retry=False)
            if now > reminder:
                left = deadline - now
                self._show(f"not back yet; it reboots if it stays out of reach. Waiting {left:.0f} s more")
                reminder = now + rules.LONGEST_PATIENCE
            time.sleep(_POLL_SECONDS)
        self._end()

    def problem(self) -> KubegenError | None:
        """Return why waiting for this node is of no use, if that is so."""
        name, options, now = self._host.name, self.options, time.monotonic()
        if self.failure:
            return KubegenError(f"the new system failed on {name}: {self.failure}")
        if self.phase in (Phase.UNDONE, Phase.LEFT) or not self._running:
            message = f"the switch on {name} was interrupted"
            return KubegenError(message, f"See `kubegen logs {name} kubegen-trial`.")
        if self.phase == Phase.BOOTING and now - self._changed > options.timeout:
            message = f"{name} is not back {options.timeout:g} s after it was told to reboot"
            return NoAnswer(message, how_to_reach(name))
        if now - self._heard > (options.timeout if options.by_reboot else options.patience):
            return NoAnswer(f"{name} has not answered for {now - self._heard:.0f} s", how_to_reach(name))
        return None

    def _show_presence(self) -> None:
        """Hold a lock on the node, by which that tells a kubegen that was killed from a link that broke."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._presence = child = process.start(self._host.anew.shell, bufsize=0, **pipes)
        assert child.stdin and child.stdout
        with suppress(OSError):
            child.stdin.write(program('"$@"', ("flock", "--shared", str(PRESENCE), "cat")) + b"\n")
            child.stdout.readline()

    def _end(self) -> None:
        self._over.set()
        if self._presence:
            self._presence.kill()
            self._presence.communicate()
            self._presence = None

    def _wait_for(self, phase: Phase) -> None:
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
                rest = min(rest_after(time.monotonic() - asked), self.options.patience / 6)
            except KubegenError:
                self._host.hang_up()  # Otherwise all else on that connection would wait, too.

    def _poll(self) -> None:
        poll = self._host.ask(Poll, *self._command, "poll", str(self._lines), timeout=5, retry=False)
        for line in poll.log:
            self._show(line)
        now = time.monotonic()
        if poll.phase != self.phase:
            self._changed = now
        self._lines += len(poll.log)
        self.boot_id, self.failure = poll.boot_id, poll.failure
        if poll.is_running is not None:
            self._heard, self._running = now, poll.is_running or poll.phase in (*ENDS, *rules.REBOOTS)
        self.phase = poll.phase or self.phase
