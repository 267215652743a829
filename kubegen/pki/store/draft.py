"""A draft keeps its changes to a key store in memory, so that a dry run does all that the real run does."""

from collections.abc import Iterable, Mapping

from kubegen.pki.store.directory import Store, nodes_in


class Draft(Store):
    def __init__(self, real: Store):
        super().__init__(real.root)
        self.real = real
        self._changes: dict[str, bytes | None] = {}

    def __str__(self) -> str:
        return str(self.real)

    @property
    def changed(self) -> set[str]:
        return {path for path, content in self._changes.items() if self.real.read(path) != content}

    def read(self, path: str) -> bytes | None:
        return self._changes[path] if path in self._changes else self.real.read(path)

    def paths(self, folder: str = "hosts") -> set[str]:
        own = {path for path in self._changes if not folder or path.startswith(f"{folder}/")}
        return {path for path in self.real.paths(folder) | own if self._changes.get(path, b"") is not None}

    def nodes(self) -> set[str]:
        return nodes_in(self.paths()) if self._changes else self.real.nodes()

    def write(self, contents: Mapping[str, bytes]) -> None:
        self._changes |= contents

    def remove(self, paths: Iterable[str]) -> None:
        self._changes |= dict.fromkeys(paths)

    def create_authority(self, authority: Mapping[str, bytes]) -> None:
        self.write({f"authority/{path}": content for path, content in authority.items()})

    def make_private(self) -> None:
        """Do nothing, since there is no file to make private."""
