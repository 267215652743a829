"""Where a path may be somebody else's, kubegen replaces or deletes only what it wrote.

Each kind of file has its own test for that. An empty file holds nothing to lose. A stream is written to.
"""

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import IO

from kubegen.errors import KubegenError
from kubegen.support import files

IsOurs = Callable[[bytes], bool]

# No file that kubegen would have to recognise is larger.
_LARGEST = 64 * 2**20
_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}


def is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or path.is_fifo() or path.is_char_device()


def open_stream(path: Path) -> IO[bytes]:
    """Use an open descriptor as it is, since opening its file again would undo a shell's `>>`."""
    descriptor = _descriptor(path)
    return path.open("wb") if descriptor is None else os.fdopen(descriptor, "wb", closefd=False)


def may_replace(path: Path, is_ours: IsOurs) -> bool:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
        return False
    return not status.st_size or is_ours(path.read_bytes())


def require_file(path: Path) -> None:
    """Refuse a disk, a socket or a folder, in whose place not even --force puts a file."""
    if path.exists() and not path.is_file():
        raise KubegenError(f"{path} is not a plain file", "Choose another name.")


def write_output(path: Path, secret: bytes, is_ours: IsOurs, remedy: str, *, force: bool = False) -> None:
    """Write to a path that the user has named."""
    if is_stream(path):
        with open_stream(path) as stream:
            stream.write(secret)
        return
    require_file(path)
    if not (force or may_replace(path, is_ours)):
        raise KubegenError(f"{path} exists, and is not what kubegen wrote for this cluster", remedy)
    files.write_secret(path, secret)


def _descriptor(path: Path) -> int | None:
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]+)", str(path))
    return int(numbered[1]) if numbered else _DESCRIPTORS.get(str(path))
