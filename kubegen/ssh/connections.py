"""Keep one SSH connection for each node, which all that an operation runs there shares."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kubegen.support import process

# An idle connection outlives a kubegen that was killed by this long.
_IDLE_SECONDS = 600

_folders: list[Path] = []


@contextmanager
def shared() -> Iterator[None]:
    """Share connections in the block: the first script on a node opens one that the later ones use."""
    # A socket's path has at most 103 bytes, so it cannot be under $TMPDIR.
    with tempfile.TemporaryDirectory(prefix="kubegen-", dir="/tmp") as folder:
        _folders.append(Path(folder))
        try:
            yield
        finally:
            for socket in list(Path(folder).iterdir()):
                close(socket.name)
            _folders.pop()


def options(alias: str) -> list[str]:
    sharing = ["-oControlMaster=auto", f"-oControlPersist={_IDLE_SECONDS}"]
    return [*sharing, f"-oControlPath={_folders[-1]}/{alias}"] if _folders else []


def close(alias: str) -> None:
    """End a connection, and whatever waits on it. The next script opens a new one."""
    if _folders and (socket := _folders[-1] / alias).exists():
        process.run(["ssh", "-F", "none", "-S", socket, "-O", "exit", alias], check=False)


def for_nix() -> dict[str, str]:
    """Return the environment in which Nix reaches a node as ssh://ALIAS, over its open connection.

    Nix gives every machine the same options, so a node's own port and host key would reach a builder too.
    """
    own = [f"-oControlPath={_folders[-1]}/%n"] if _folders else []
    return {"NIX_SSHOPTS": f"{shlex.join(own)} {os.environ.get('NIX_SSHOPTS', '')}".strip()}
