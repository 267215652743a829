"""The one way in which kubegen starts another program."""

import logging
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from os import environ, execvp
from pathlib import Path
from typing import IO, Any, NoReturn

from kubegen.errors import KubegenError

Command = Sequence[str | Path]

_log = logging.getLogger(__name__)


class TimedOut(KubegenError):
    """A command was ended because it took too long."""


def run(
    command: Command,
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    check: bool = True,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run `command` and capture its output. Secrets go in `stdin`, which is never shown."""
    words = [str(word) for word in command]
    _log.debug("$ %s", _spelt(command, env, cwd))
    try:
        result = subprocess.run(
            words, input=stdin, capture_output=True, env={**environ, **(env or {})}, cwd=cwd, timeout=timeout
        )
    except FileNotFoundError:
        raise missing(words[0]) from None
    except subprocess.TimeoutExpired:
        raise TimedOut(f"no answer in {timeout:g} s from: {shlex.join(words)}") from None
    if check and result.returncode:
        raise failure(result)
    return result


def start(command: Command, **options: Any) -> "subprocess.Popen[bytes]":
    _log.debug("$ %s", _spelt(command, options.get("env"), options.get("cwd")))
    try:
        return subprocess.Popen([str(word) for word in command], **options)
    except FileNotFoundError:
        raise missing(str(command[0])) from None


def become(command: Sequence[str]) -> NoReturn:
    """It takes the place of this process, with its terminal, its signals and its exit status."""
    _log.debug("$ %s", shlex.join(command))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # which Python ignores, and would pass on ignored
    try:
        execvp(command[0], list(command))
    except FileNotFoundError:
        raise missing(command[0]) from None


def feed(
    command: Command,
    chunks: Iterable[bytes],
    *,
    into: IO[bytes] | None = None,
    timeout: float | None = None,
    after: bytes = b"",
) -> subprocess.CompletedProcess[bytes]:
    """Like `run` without `check`, for input or output that may not fit in memory. Output goes to `into`.

    With `after`, the output begins behind the first line that ends so.
    """
    from concurrent.futures import Future, ThreadPoolExecutor  # a render starts no such command

    with (
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
        ThreadPoolExecutor(1) as pool,
    ):
        child = start(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE if into else output, stderr=errors
        )
        assert child.stdin
        copying = child.stdout and into and pool.submit(_copy, child.stdout, into, after)
        try:
            with suppress(BrokenPipeError), child.stdin:  # its status tells why it stopped reading
                child.stdin.writelines(chunks)
            child.wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimedOut(f"no answer in {timeout:g} s from: {shlex.join(map(str, command))}") from None
        finally:
            child.kill()
            child.wait()
        if isinstance(copying, Future):
            copying.result()
        output.seek(0)
        errors.seek(0)
        skip_past(output, after)
        return subprocess.CompletedProcess(child.args, child.returncode, output.read(), errors.read())


def skip_past(lines: IO[bytes], ending: bytes) -> None:
    while ending and (line := lines.readline()) and not line.endswith(ending):
        pass


def _copy(source: IO[bytes], target: IO[bytes], after: bytes) -> None:
    with source:
        skip_past(source, after)
        shutil.copyfileobj(source, target)
    target.flush()


def watch(
    command: Command,
    show: Callable[[str], None],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Like `run` without `check`, for a long command. `show` gets each line of its errors as it comes."""
    said = []
    with tempfile.TemporaryFile() as output:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.PIPE}
        with start(command, env={**environ, **(env or {})}, cwd=cwd, **pipes) as child:
            for line in child.stderr or ():
                said.append(line)
                show(line.decode(errors="replace").rstrip())
        output.seek(0)
        return subprocess.CompletedProcess(child.args, child.returncode, output.read(), b"".join(said))


def _spelt(command: Command, env: Mapping[str, str] | None, cwd: Path | None) -> str:
    """For a shell. It shows only the variables that kubegen has changed, since the rest may be secret."""
    changed = (
        f"{name}={shlex.quote(value)}" for name, value in (env or {}).items() if environ.get(name) != value
    )
    place = ["cd", shlex.quote(str(cwd)), "&&"] if cwd else []
    return " ".join([*place, *changed, shlex.join(map(str, command))])


def missing(program: str) -> KubegenError:
    return KubegenError(f"{program} is not on the PATH", f"Install {program}, then try again.")


def failure(result: subprocess.CompletedProcess[bytes]) -> KubegenError:
    """The error for a failed command, spelt so that it can be pasted into a shell."""
    output = (result.stderr or b"").decode(errors="replace").strip().splitlines()
    return KubegenError(
        f"this command ended with status {result.returncode}: {shlex.join(result.args)}",
        "\n    ".join(output[-40:]),
    )
