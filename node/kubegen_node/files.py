"""Read, replace and lock files."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def read(file: Path) -> str:
    """Return the file's text without the space around it, or no text if the file cannot be read."""
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


def rows(file: Path) -> list[list[str]]:
    """Return the words of each line."""
    return [line.split() for line in read(file).splitlines() if line.strip()]


def replace(file: Path, text: str, mode: int = 0o600) -> None:
    """Write a file so that neither a reader nor a power cut finds half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    draft.touch(mode)
    draft.chmod(mode)
    draft.write_text(text)
    flush(draft)
    draft.replace(file)


def link(path: Path, target: Path | str) -> None:
    (draft := path.with_name(f".{path.name}.{os.getpid()}")).symlink_to(target)
    draft.replace(path)


def save_input(file: Path) -> None:
    with file.open("wb") as opened:
        shutil.copyfileobj(sys.stdin.buffer, opened)


def print_file(file: Path) -> None:
    with file.open("rb") as opened:
        shutil.copyfileobj(opened, sys.stdout.buffer)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_same(one: Path, other: Path) -> bool:
    """Tell whether both paths exist, and lead to one file."""
    return one.exists() and one.resolve() == other.resolve()


def has_content(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for the lock on a folder, or on a file that is created if it is missing."""
    descriptor = os.open(path, os.O_RDONLY | (0 if path.is_dir() else os.O_CREAT), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
