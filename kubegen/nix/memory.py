"""Remember what Nix has said of each host, under a digest of all that the host has read."""

import os
import posixpath
import re
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import kubegen
from kubegen.cluster import Node
from kubegen.inventory.types.freeform import Json
from kubegen.nix import cache, evaluation, preview
from kubegen.nix.evaluation import NIX
from kubegen.nix.reach import Reach
from kubegen.nix.source import Source
from kubegen.project import Project
from kubegen.support import process

_OUTPUTS = re.compile(rb"(?m)^\s*outputs = inputs: import \./hosts inputs;")


class Reads(IntEnum):
    """Each includes those before it. modules/flake/outputs.nix reports the last two."""

    OWN_FILES = 0
    STATE = 1
    FLAKE = 2


def is_possible(arguments: Sequence[str]) -> bool:
    """An impure evaluation can read anything."""
    return not any("pure" in word for word in arguments if "/" not in word)


class Memory:
    def __init__(self, project: Project, source: Source, arguments: Sequence[str]):
        self.project, self.source = project, source
        settings = evaluation.ask(project.flake, "config show")
        nix = process.run([*NIX, "--version"]).stdout.decode(), {k: v["value"] for k, v in settings.items()}
        self._common = cache.digest(kubegen.__version__, preview.FUNCTION, arguments, nix, source.locks)

    def recall(self, node: Node) -> Json | None:
        return next(filter(None, (cache.read(self._key(node, reads)) for reads in Reads)), None)

    def keep(self, answers: Sequence[tuple[Node, Json, Reads]]) -> None:
        keys = [(self._key(node, reads), self._key(node, Reads.FLAKE), said) for node, said, reads in answers]
        derivations = [
            said["system"]["derivation"] for key, whole, said in keys if key != whole and said["system"]
        ]
        is_named = bool(derivations) and self.source.is_named_by(derivations)
        cache.write({whole if is_named else key: said for key, whole, said in keys})

    def _key(self, node: Node, reads: Reads) -> str:
        asked = preview.question(node)
        if reads < Reads.FLAKE and (reach := self._reach):
            modules = (self.project.inventory.path(module) for module, _ in node.settings.nix_files())
            own = reach.digest([self._in_source(f"hosts/{node.name}") + "/", *map(self._in_source, modules)])
            parts = [own, self._shared, *[self._state] * (reads == Reads.STATE)]
            if all(parts):
                return cache.digest(self._common, asked, parts)
        return cache.digest(self._common, asked, self.source.nar_hash, self.source.locked)

    @cached_property
    def _reach(self) -> Reach | None:
        """Only in a flake whose outputs are kubegen's is it known where a host begins."""
        if self.project.inventory.spec.flake or not self.source.is_self_contained:
            return None
        files = self.source.files()
        text = bytes(entry.content) if (entry := files.get(self._in_source("flake.nix"))) else b""
        is_ours = _OUTPUTS.search(text) and text.count(b"outputs") == 1
        return Reach(files, self._in_source("modules") + "/") if is_ours else None

    @cached_property
    def _shared(self) -> str | None:
        # hosts/default.nix lists all hosts, but each host's own default.nix has a digest of its entry there.
        return self._data("flake.nix", "hosts/cluster.nix", "modules")

    @cached_property
    def _state(self) -> str | None:
        inventory = self.project.inventory
        charts = (inventory.path(chart.path) for chart in inventory.spec.charts.values() if chart.path)
        return self._data("hosts/state.nix", *charts)

    def _data(self, *paths: str | Path) -> str | None:
        return self._reach.digest(map(self._in_source, paths), as_data=True) if self._reach else None

    def _in_source(self, path: str | Path) -> str:
        """A text is relative to the flake, and a Path to the working directory."""
        if isinstance(path, Path):
            path = os.path.relpath(path.resolve(), self.project.flake.resolve())
        inside = posixpath.normpath(posixpath.join(self.source.locked.get("dir", ""), path))
        return "./" if inside == "." else inside
