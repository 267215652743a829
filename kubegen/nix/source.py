"""Ask Nix what it sees of a flake, which is not what its folder holds: git may hide or convert files."""

import mmap
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple, Self

from kubegen.inventory.types.freeform import Json
from kubegen.nix import evaluation
from kubegen.nix.evaluation import NIX
from kubegen.support import process


class Entry(NamedTuple):
    kind: str
    """It is "regular", "executable", "symlink" or "directory"."""
    content: memoryview


@dataclass(frozen=True)
class Source:
    store_path: str
    nar_hash: str
    locked: Json
    """This is all that the flake can learn about itself, such as its commit."""
    locks: Json
    """This is its lock file, with the overrides applied."""

    @classmethod
    def read(cls, flake: Path, arguments: Sequence[str]) -> Self:
        """Nix locks any input that is new, and so may change the flake."""
        about = evaluation.ask(flake, "flake metadata", *arguments)
        fetched = evaluation.ask(flake, "flake prefetch")
        return cls(fetched["storePath"], fetched["hash"], about["locked"], about["locks"])

    @property
    def is_self_contained(self) -> bool:
        """Tell whether `files` are all that it has, and no input is the flake itself or a part of it."""
        inputs = [node for name, node in self.locks["nodes"].items() if name != self.locks["root"]]
        follows_self = any([] in node.get("inputs", {}).values() for node in self.locks["nodes"].values())
        are_apart = not follows_self and all("narHash" in node["locked"] for node in inputs)
        return are_apart and self.locked.get("narHash", self.nar_hash) == self.nar_hash

    def files(self) -> dict[str, Entry]:
        """Return each file and folder by its path in the source, whose top may be above the flake."""
        with TemporaryFile() as archive:
            if process.stream([*NIX, "store", "dump-path", self.store_path], into=archive).returncode:
                return {}
            return dict(_entries(_strings(memoryview(mmap.mmap(archive.fileno(), 0)))))

    def is_named_by(self, derivations: Sequence[str]) -> bool:
        """Tell whether the source's store path has got into any of these, as through `toString ./file`."""
        shown = process.run([*NIX, "derivation", "show", "--recursive", *derivations], check=False)
        return bool(shown.returncode) or Path(self.store_path).name.encode() in shown.stdout


def _strings(archive: memoryview) -> Iterator[memoryview]:
    """A Nix archive is a row of strings. Each follows its length, and is padded to eight bytes."""
    at = 0
    while at < len(archive):
        length = int.from_bytes(archive[at : at + 8], "little")
        yield archive[at + 8 : at + 8 + length]
        at += 8 + length + -length % 8


def _entries(strings: Iterator[memoryview]) -> Iterator[tuple[str, Entry]]:
    names, kind = list[str](), "regular"
    for word in map(bytes, strings):
        if word == b"(":
            names.append("")
        elif word == b")":
            names.pop()
        elif word == b"name":
            names[-1] = os.fsdecode(bytes(next(strings)))
        elif word in (b"regular", b"executable", b"symlink", b"directory"):
            kind = word.decode()
        if word in (b"contents", b"target", b"directory"):
            content = memoryview(b"") if kind == "directory" else next(strings)
            yield "/".join(filter(None, names)), Entry(kind, content)
