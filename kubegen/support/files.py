"""These changes to a folder survive a kill, a power cut, a full disk and a second kubegen."""

import errno
import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

STAGING = ".kubegen-staging"
# Above this many files, flushing their whole file system is quicker than flushing each.
FLUSH_SINGLY = 200


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other kubegen works in `folder`. The kernel frees the lock of a killed one."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def read(path: Path | str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a hot path, given plain strings)
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def with_unix_line_ends(content: bytes) -> bytes:
    """Undo what git's `core.autocrlf` does to text. Like git, leave a file with a NUL alone."""
    return content if b"\0" in content else content.replace(b"\r\n", b"\n")


def make_folder(folder: Path, *, private: bool) -> None:
    """Make a folder like `mkdir -p`, but give missing parents the same mode."""
    mode = 0o700 if private else 0o777
    try:
        folder.mkdir(mode, exist_ok=True)
    except FileNotFoundError:
        make_folder(folder.parent, private=private)
        folder.mkdir(mode, exist_ok=True)


def write(root: Path, files: Mapping[str, bytes], *, private: bool = False, staging: str = STAGING) -> None:
    """Put `files` under `root`, which the caller has locked.

    All are staged and flushed before the first takes its place, by rename and in the order given.
    A full disk therefore changes nothing, and no file is ever seen half written.
    A new folder arrives whole, in the turn of its last file. A link stays, and its file is replaced.
    """
    stage = root / staging
    shutil.rmtree(stage, ignore_errors=True)
    if not files:
        return
    moves, linked = {}, {}
    staged: dict[str, bytes] = {}
    for number, (target, names) in enumerate(_group_by_rename(root, files).items()):
        temporary, place = f"{stage}/{number}", f"{root}/{target}"
        if os.path.islink(place):  # noqa: PTH114
            # It is staged beside the linked file, which may be on another file system.
            place = os.path.realpath(place)
            temporary = f"{_parent(place)}/{staging}-{number}"
            linked[temporary] = files[target]
            Path(temporary).unlink(missing_ok=True)
        else:
            staged |= {f"{temporary}{name.removeprefix(target)}": files[name] for name in names}
        moves[temporary] = place
    try:
        make_folder(stage, private=private)
        folders = sorted(_folders_between(str(stage), staged))
        for folder in folders:
            os.mkdir(folder, 0o700 if private else 0o777)  # noqa: PTH102
        for temporary, content in (staged | linked).items():
            _create(temporary, content, 0o600 if private else 0o666)
        flush([*staged, *linked, *folders])
        for temporary, place in moves.items():
            os.replace(temporary, place)  # noqa: PTH105
        flush({_parent(place) or "/" for place in moves.values()})
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        for temporary in linked:
            Path(temporary).unlink(missing_ok=True)


def write_secret(path: Path, content: bytes) -> None:
    """Replace one file, or the file that it links to, with one that only its owner can read."""
    path = path.resolve()
    make_folder(path.parent, private=True)
    with locked(path.parent):
        write(path.parent, {path.name: content}, private=True)


def create(path: Path, content: bytes) -> None:
    """Write a new file whole, or not at all. Raise FileExistsError if there is one."""
    make_folder(path.parent, private=False)
    with locked(path.parent):
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        write(path.parent, {path.name: content})


def remove(root: Path, names: Iterable[str]) -> None:
    """Delete files, and the folders that this leaves empty."""
    for name in names:
        (root / name).unlink(missing_ok=True)
        with suppress(OSError):
            for folder in Path(name).parents[:-1]:
                (root / folder).rmdir()


def flush(paths: Iterable[Path | str]) -> None:
    paths = list(paths)
    sync: Callable[[int], None] = os.fsync
    if len(paths) > FLUSH_SINGLY and sys.platform == "linux":
        sync, paths = _syncfs, list({os.stat(path).st_dev: path for path in paths}.values())  # noqa: PTH116
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def _syncfs(descriptor: int) -> None:
    import ctypes  # few renders write this much

    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _group_by_rename(root: Path, names: Iterable[str]) -> dict[str, list[str]]:
    """Group the files by the one rename that puts them in place: their own, or that of a new folder."""

    @cache
    def outermost_new(folder: str) -> str | None:
        if not folder or os.path.lexists(f"{root}/{folder}"):
            return None
        return outermost_new(_parent(folder)) or folder

    groups: dict[str, list[str]] = {}
    for name in names:
        target = outermost_new(_parent(name)) or name
        groups[target] = groups.pop(target, [])  # to the end of the queue
        groups[target].append(name)
    return groups


def _folders_between(top: str, paths: Iterable[str]) -> set[str]:
    folders = {top}
    for path in paths:
        while (path := _parent(path)) not in folders:
            folders.add(path)
    return folders - {top}


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _create(path: str, content: bytes, mode: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
    finally:
        os.close(descriptor)
