"""Start other programs. No other module of the `kubegen` package does."""

import logging
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from os import environ, execvp
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NoReturn

from kubegen.errors import KubegenError

Command = Sequence[str | Path]
Result = subprocess.CompletedProcess[bytes]

_log = logging.getLogger(__name__)


class TimedOut(KubegenError):
    def __init__(self, command: Command, seconds: float):
        super().__init__(f"no answer in {seconds:g} s from: {shlex.join(map(str, command))}")


def run(
    command: Command,
    *,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    check: bool = True,
    timeout: float | None = None,
) -> Result:
    """Run a command, and capture its output in memory. Secrets go in `stdin`, which is never shown."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with start(command, env={**environ, **(env or {})}, cwd=cwd, **pipes) as child:
        try:
            output, errors = child.communicate(stdin, timeout)
        except subprocess.TimeoutExpired as error:
            raise TimedOut(command, error.timeout) from None
        finally:
            child.kill()
    result = Result(child.args, child.returncode, output, errors)
    if check and result.returncode:
        raise failure(result)
    return result


def stream(
    command: Command,
    chunks: Iterable[bytes] = (),
    *,
    into: IO[bytes] | None = None,
    show: Callable[[str], None] | None = None,
    after: bytes = b"",
    timeout: float | None = None,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Result:
    """Run a command that takes long, or whose input or output may not fit in memory. It may fail.

    The output goes to `into` if that is given, and begins behind the first line that ends with `after`.
    `show` gets each line of the errors as it comes.
    """
    from concurrent.futures import ThreadPoolExecutor  # A render starts no such command.

    # Files are used where they will do, since a shared SSH connection may hold a pipe open for good.
    with TemporaryFile() as output, TemporaryFile() as errors, ThreadPoolExecutor(2) as pool:
        pipe = subprocess.PIPE
        stdout, stderr = pipe if into else output, pipe if show else errors
        env = {**environ, **(env or {})}
        child = start(command, stdin=pipe, stdout=stdout, stderr=stderr, env=env, cwd=cwd)
        assert child.stdin
        copying = pool.submit(_copy, child.stdout, into, after) if child.stdout and into else None
        try:
            with suppress(BrokenPipeError), child.stdin:  # Its status tells why it stopped reading.
                child.stdin.writelines(chunks)
            if show and child.stderr:
                with child.stderr as lines:
                    for line in lines:
                        errors.write(line)
                        show(line.decode(errors="replace").rstrip())
            pool.submit(child.wait).result(timeout)  # With a timeout of its own, `wait` would poll.
        except TimeoutError:
            raise TimedOut(command, timeout or 0) from None
        finally:
            child.kill()
            child.wait()
        if copying:
            copying.result()
        output.seek(0)
        errors.seek(0)
        skip_past(output, after)
        return Result(child.args, child.returncode, output.read(), errors.read())


def start(command: Command, **options: Any) -> subprocess.Popen[bytes]:
    _log.debug("$ %s", _format_command(command, options.get("env"), options.get("cwd")))
    try:
        return subprocess.Popen([str(word) for word in command], **options)
    except FileNotFoundError:
        raise missing(str(command[0])) from None


def become(command: Sequence[str]) -> NoReturn:
    """Replace this process with a command, which gets its terminal, its signals and its exit status."""
    _log.debug("$ %s", shlex.join(command))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and would pass that on.
    try:
        execvp(command[0], list(command))
    except FileNotFoundError:
        raise missing(command[0]) from None


def skip_past(lines: IO[bytes], ending: bytes) -> None:
    while ending and (line := lines.readline()) and not line.endswith(ending):
        pass


def missing(program: str) -> KubegenError:
    return KubegenError(f"{program} is not on the PATH", f"Install {program}, then try again.")


def failure(result: Result) -> KubegenError:
    """Return the error for a failed command, which it quotes so that it can be pasted into a shell."""
    output = (result.stderr or b"").decode(errors="replace").strip().splitlines()
    message = f"this command ended with status {result.returncode}: {shlex.join(result.args)}"
    return KubegenError(message, "\n    ".join(output[-40:]))


def _copy(source: IO[bytes], target: IO[bytes], after: bytes) -> None:
    with source:
        skip_past(source, after)
        shutil.copyfileobj(source, target)
    target.flush()


def _format_command(command: Command, env: Mapping[str, str] | None, cwd: Path | None) -> str:
    """Show only the variables that kubegen has changed, since the rest may be secret."""
    own = {name: value for name, value in (env or {}).items() if environ.get(name) != value}
    changed = (f"{name}={shlex.quote(value)}" for name, value in own.items())
    place = ["cd", shlex.quote(str(cwd)), "&&"] if cwd else []
    return " ".join([*place, *changed, shlex.join(map(str, command))])
