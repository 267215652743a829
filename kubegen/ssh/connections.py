"""One SSH connection for each node, shared by all that an operation runs there."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubegen.support import process

# How long an idle connection outlives a kubegen that was killed.
_IDLE_SECONDS = 600

_folders: list[Path] = []


@contextmanager
def shared() -> Iterator[None]:
    """Within this, the first script on a node opens a connection that the later ones use."""
    # A socket's path has at most 103 bytes, so not under $TMPDIR.
    with tempfile.TemporaryDirectory(prefix="kubegen-", dir="/tmp") as folder:
        _folders.append(Path(folder))
        try:
            yield
        finally:
            for socket in list(Path(folder).iterdir()):
                close(socket.name)
            _folders.pop()


def options(alias: str) -> list[str]:
    if not _folders:
        return []
    return [
        "-oControlMaster=auto",
        f"-oControlPersist={_IDLE_SECONDS}",
        f"-oControlPath={_folders[-1]}/{alias}",
    ]


def close(alias: str) -> None:
    """Ends a connection, and whatever waits on it. The next script opens a new one."""
    if _folders and (socket := _folders[-1] / alias).exists():
        process.run(["ssh", "-F", "none", "-S", socket, "-O", "exit", alias], check=False)


def for_nix() -> dict[str, str]:
    """The environment in which Nix reaches a node as ssh://ALIAS, over its open connection.

    Nix gives every machine the same options, so a node's own port and host key would reach a builder too.
    """
    own = [f"-oControlPath={_folders[-1]}/%n"] if _folders else []
    return {"NIX_SSHOPTS": f"{shlex.join(own)} {os.environ.get('NIX_SSHOPTS', '')}".strip()}
