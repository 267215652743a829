"""Find the files of a flake that some Nix files can read. Any doubt counts as all of them.

Nix reads a file only through a path, and in a flake every path grows from a literal. So each word that looks
like one counts, even in a comment, and stands for all that begins with it. The other ways to a path, such as
`self`, show during the evaluation.
"""

import hashlib
import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import takewhile
from pathlib import PurePosixPath

from kubegen.nix.source import Entry

_LITERAL = re.compile(rb"(?<![\w.+/-])[\w.+-]*/[\w.+/-]*")
# These lead from a path to the folder above it, or tell where a module is.
_CLIMBING = re.compile(
    rb"""(?<![\w.+/-])/[\w.+/-]*?(?<=/)\.[./]|"\.\."|\.files\b"""
    rb"|\b(dirOf|splitRoot|__curPos|unsafeGetAttrPos|_file|declarations|declarationPositions|\w*WithLocations)\b"
)


class Reach:
    """The files under `closed` are known to read only each other."""

    def __init__(self, files: Mapping[str, Entry], closed: str):
        self.files, self.closed, self.paths = files, closed, sorted(files)
        self._digest, self._named = cache(self._digest_of), cache(self._named_by)

    def digest(self, prefixes: Iterable[str], *, as_data: bool = False) -> str | None:
        """Return a digest of all that begins with these and, unless `as_data`, of all that it may read."""
        left, seen, found = set(prefixes), set[str](), set[str]()
        while left:
            seen.add(prefix := left.pop())
            if prefix.startswith(("./", "../")) or self._crosses_link(prefix):
                return None
            for path in self._under(prefix):
                found.add(path)
                may_be_code = not as_data and (path.endswith(".nix") or path == prefix)
                if self.files[path].kind == "symlink" and not as_data:
                    return None
                if may_be_code and not path.startswith(self.closed):
                    left |= self._named(path) - seen
        return hashlib.sha256(b"".join(map(self._digest, sorted(found)))).hexdigest()

    def _under(self, prefix: str) -> Iterator[str]:
        later = (self.paths[at] for at in range(bisect_left(self.paths, prefix), len(self.paths)))
        return takewhile(lambda path: path.startswith(prefix), later)

    def _crosses_link(self, prefix: str) -> bool:
        above = (self.files.get(str(folder)) for folder in PurePosixPath(f"{prefix}_").parents)
        return any(entry and entry.kind == "symlink" for entry in above)

    def _digest_of(self, path: str) -> bytes:
        kind, content = self.files[path]
        return repr((path, kind, hashlib.sha256(content).hexdigest())).encode()

    def _named_by(self, path: str) -> frozenset[str]:
        text = bytes(self.files[path].content)
        if b"\0" in text:
            return frozenset()
        if _CLIMBING.search(text):
            return frozenset(["./"])
        literals = (word.decode() for word in _LITERAL.findall(text) if not word.startswith(b"/"))
        return frozenset(_prefix(posixpath.dirname(path), literal) for literal in literals)


def _prefix(folder: str, literal: str) -> str:
    is_folder = literal.rpartition("/")[2] in ("", ".", "..")
    return posixpath.normpath(posixpath.join(folder, literal)) + "/" * is_folder
