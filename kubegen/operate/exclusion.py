"""One operation at a time: on this machine, and among all operators."""

import fcntl
import getpass
import os
import platform
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from kubegen import process
from kubegen.errors import KubegenError
from kubegen.operate import ssh
from kubegen.operate.ssh import Host
from kubegen.pki.store import Store

_WAIT = "Let it finish. The lock ends by itself with the command that holds it."
_HEARTBEAT_SECONDS = 10


@contextmanager
def here(store: Store) -> Iterator[None]:
    """A nixos-rebuild that outlives a killed kubegen inherits this lock, and so keeps the next one out."""
    descriptor = os.open(store.root / "operation.lock", os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KubegenError("another kubegen is operating on this cluster", _WAIT) from None
        os.set_inheritable(descriptor, True)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def on(hosts: Iterable[Host]) -> Iterator[None]:
    """Everybody locks in the same order, so of two who start together one goes on."""
    with ExitStack() as held:
        for host in sorted(hosts, key=lambda host: host.name):
            held.enter_context(_on(host))
        yield


@contextmanager
def _on(host: Host) -> Iterator[None]:
    """Passes over a host that cannot be reached: the operation's own checks judge that."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    session = process.start(host.shell, bufsize=0, **pipes)
    source, answers = session.stdin, session.stdout
    assert source and answers
    ended = threading.Event()

    def beat() -> None:
        with suppress(OSError, ValueError):
            while not ended.wait(_HEARTBEAT_SECONDS):
                source.write(b"\n")

    try:
        with suppress(BrokenPipeError):
            source.write(ssh.program(ssh.script("lock"), (_operator(),)))
        answer = next((line for line in answers if line.startswith(b"lock ")), b"").decode().strip()
        if holder := answer.partition("lock held by ")[2]:
            raise KubegenError(f"another kubegen, run by {holder}, is operating on {host.name}", _WAIT)
        threading.Thread(target=beat, daemon=True).start()
        yield
    finally:
        ended.set()
        source.close()
        with suppress(subprocess.TimeoutExpired):
            session.wait(5)
        session.kill()
        session.wait()
        answers.close()


def _operator() -> str:
    with suppress(KeyError, OSError):
        return f"{getpass.getuser()}@{platform.node()}"
    return platform.node()
