"""Start other programs. No other module on the node does."""

import os
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

Word = str | Path


class Refusal(Exception):
    """The command ends with this message, and with the status 1."""

    @property
    def last_line(self) -> str:
        return str(self).rpartition("\n")[2]


class Failed(Refusal):
    """Another program has failed. The message is what it has written to standard error."""

    def __init__(self, errors: str, status: int):
        super().__init__(errors)
        self.status = status


def capture(
    *command: Word,
    stdin: bytes = b"",
    output: IO[Any] | None = None,
    env: Mapping[str, str] | None = None,
    meanwhile: Callable[[], None] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program to its end. One that is missing has the status 127, as in a shell.

    `meanwhile` is called twice a second, and ends the program if it raises.
    """
    pipe, variables = subprocess.PIPE, {**os.environ, **(env or {})}
    try:
        child = subprocess.Popen(command, stdin=pipe, stdout=output or pipe, stderr=pipe, env=variables)
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, b"", f"{command[0]}: command not found".encode())
    with child:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    printed = child.communicate(stdin, 0.5 if meanwhile else None)
                    return subprocess.CompletedProcess(command, child.returncode, *printed)
                assert meanwhile
                meanwhile()
                stdin = b""
        finally:
            child.kill()


def run(*command: Word, **options: Any) -> str:
    """Return a program's output, or raise `Failed`. The options are those of `capture`."""
    return text(checked(capture(*command, **options)))


def checked(result: subprocess.CompletedProcess[bytes]) -> bytes:
    if status := result.returncode:
        raise Failed(text(result.stderr) or f"{result.args[0]} ended with status {status}", status)
    return result.stdout


def output(*command: Word, **options: Any) -> str:
    """Return what a program prints, whether it fails or not."""
    return text(capture(*command, **options).stdout)


def succeeds(*command: Word, **options: Any) -> bool:
    return not capture(*command, **options).returncode


def log(file: Path, *command: Word, env: Mapping[str, str] | None = None) -> int:
    """Append all that a program prints to a file as it comes, and return the program's status."""
    with file.open("ab") as opened:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": opened, "stderr": opened}
        return subprocess.call(["env", *command], env={**os.environ, **(env or {})}, **streams)


def become(*command: str, env: Mapping[str, str] | None = None) -> NoReturn:
    import signal  # few commands end in this way

    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and would pass that on
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], command, {**os.environ, **(env or {})})


def text(printed: bytes | None) -> str:
    return (printed or b"").decode(errors="replace").strip()


class Progress:
    """This prints how a wait stands, each time that this changes."""

    def __init__(self) -> None:
        self._last = ""

    def __call__(self, line: str) -> None:
        if line != self._last:
            print(line)
        self._last = line
