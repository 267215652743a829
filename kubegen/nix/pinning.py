"""Put an input that is a local folder into the store once. Nix would read all of it at each call."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlencode

from kubegen.nix import cache, evaluation


def pinned(arguments: Sequence[str]) -> list[str]:
    """Return these flags of Nix, with each `--override-input NAME path:FOLDER` naming a copy in the store."""
    words = list(arguments)
    for at, word in enumerate(words[2:], 2):
        if words[at - 2] == "--override-input" and (match := re.fullmatch(r"path:(/[^?#]*)", word)):
            folder = Path(unquote(match[1]))
            if folder.is_dir() and not folder.is_symlink() and not folder.is_relative_to("/nix/store"):
                words[at] = _stored(folder, word)
    return words


def _stored(folder: Path, reference: str) -> str:
    stamps, newest = hashlib.sha256(), folder.stat().st_mtime
    for path, stat in _walk(str(folder)):
        stamps.update(b"%s %d %d %d\0" % (os.fsencode(path), stat.st_ino, stat.st_size, stat.st_ctime_ns))
        newest = max(newest, stat.st_mtime)
    key = cache.digest(reference, stamps.hexdigest())
    if not (fetched := cache.read(key)) or evaluation.absent([fetched["storePath"]]):
        cache.write({key: (fetched := evaluation.ask(folder, "flake prefetch", reference))})
    # NixOS takes its version from the date.
    return (
        f"path:{fetched['storePath']}?{urlencode({'lastModified': int(newest), 'narHash': fetched['hash']})}"
    )


def _walk(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for entry in os.scandir(folder):
        yield entry.path, entry.stat(follow_symlinks=False)
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path)
