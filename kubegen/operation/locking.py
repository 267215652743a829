"""Let one operation run at a time, both on this machine and among all operators."""

import fcntl
import getpass
import logging
import os
import platform
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from queue import Empty, SimpleQueue

from kubegen.errors import KubegenError
from kubegen.pki.store.directory import Store
from kubegen.ssh import host as ssh
from kubegen.ssh.host import Host
from kubegen.support import process
from kubegen.support.waiting import wait

_WAIT = "Let it finish. The lock is released when that command ends."
_HEARTBEAT_SECONDS = 10
_ANSWER_SECONDS = 30
_EXPIRY_SECONDS = 100  # This is a little more than lock.sh waits.

_log = logging.getLogger(__name__)


@contextmanager
def here(store: Store) -> Iterator[None]:
    with os.fdopen(os.open(store.root / "operation.lock", os.O_RDONLY | os.O_CREAT, 0o600), "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KubegenError("another kubegen is operating on this cluster", _WAIT) from None
        yield


class LockLost(KubegenError):
    """Another operator may have the lock by now."""


class Locks:
    """Each machine's lock is held by one SSH session."""

    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}
        self._away: set[str] = set()
        self._given_up = False

    def take(self, host: Host) -> None:
        if former := self._sessions.get(host.name):
            former.close()
        self._sessions[host.name] = _Session(host)
        self._sessions[host.name].take()

    def require(self) -> None:
        """Ask each machine whether its lock is still ours. Call this before every change."""
        if self._given_up:
            raise LockLost("interrupted")
        present = [session for name, session in self._sessions.items() if name not in self._away]
        if lost := [session.name for session in present if not session.holds()]:
            raise LockLost(f"lost the cluster's lock on {', '.join(lost)}", "Run the same command again.")

    def give_up(self) -> None:
        """Stop every thread before its next change."""
        self._given_up = True

    def allow_disconnect(self, host: Host) -> None:
        """Let this machine reboot or lose its link. The others keep the next operator out meanwhile."""
        self._away.add(host.name)

    def reacquire(self, host: Host) -> None:
        """Take the lock of a machine that is back, if that lock has ended."""

        def attempt() -> list[str]:
            try:
                self.take(host)
            except KubegenError as error:  # Our own old session may still hold it.
                return [error.message]
            return []

        session = self._sessions.get(host.name)
        has_ended = session and not session.holds() and not self._given_up
        if has_ended and (left := wait(attempt, _EXPIRY_SECONDS)):
            raise LockLost(f"lost the cluster's lock: {left[0]}", "Run the same command again.")
        self._away.discard(host.name)

    def close(self) -> None:
        for session in reversed(self._sessions.values()):
            session.close()


@contextmanager
def on(hosts: Iterable[Host]) -> Iterator[Locks]:
    """Lock these machines. Everybody locks in the same order, so of two who start together one goes on."""
    with closing(Locks()) as locks:
        for host in sorted(hosts, key=lambda host: host.name):
            locks.take(host)
        yield locks


class _Session:
    def __init__(self, host: Host):
        self.name = host.name
        self._timeout = host.node.settings.ssh.connection_timeout + _ANSWER_SECONDS
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (`close` does it)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._child = process.start(host.shell, bufsize=0, **pipes)
        self._answers: SimpleQueue[str] = SimpleQueue()
        self._turn, self._ended = threading.Lock(), threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def take(self) -> None:
        _log.debug("on %s: lock.sh", self.name)
        answer = self._ask(ssh.program(ssh.script("lock"), (_operator(),), marked=True), self._timeout)
        if holder := answer.partition("held by ")[2]:
            raise KubegenError(f"another kubegen, run by {holder}, is operating on {self.name}", _WAIT)
        if answer != "taken":
            self._errors.seek(0)
            errors = self._errors.read().replace(ssh.MARKER, b"").decode(errors="replace").strip()
            reason = errors.rpartition("\n")[2] or "no answer"
            raise KubegenError(f"cannot take the cluster's lock on {self.name}: {reason}", "Try again.")
        threading.Thread(target=self._beat, daemon=True).start()

    def holds(self) -> bool:
        with self._turn:
            if not self._ended.is_set() and self._ask(b"\n", _ANSWER_SECONDS) != "taken":
                self._ended.set()
        return not self._ended.is_set()

    def close(self) -> None:
        self._ended.set()
        assert self._child.stdin
        with suppress(OSError):
            self._child.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        self._child.kill()
        self._child.wait()
        self._errors.close()

    def _ask(self, text: bytes, seconds: float) -> str:
        assert self._child.stdin
        try:
            self._child.stdin.write(text)
            return self._answers.get(timeout=seconds)
        except (OSError, ValueError, Empty):
            return ""

    def _listen(self) -> None:
        assert self._child.stdout
        with self._child.stdout as lines:
            process.skip_past(lines, ssh.MARKER)
            for line in lines:
                self._answers.put(line.decode(errors="replace").strip())
        self._answers.put("")

    def _beat(self) -> None:
        while not self._ended.wait(_HEARTBEAT_SECONDS):
            self.holds()


def _operator() -> str:
    with suppress(KeyError, OSError):
        return f"{getpass.getuser()}@{platform.node()}"
    return platform.node()
