"""Answers imports of the paths and names in `_moved.py`. What they lead to is loaded only when asked for."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from kubegen._compat import members
from kubegen._moved import MOVED

_PREFIX = "kubegen."


def install() -> None:
    sys.meta_path.insert(0, _Finder())


@cache
def _listed() -> dict[str, dict[str, str]]:
    """The entries of each module. That of the module itself has an empty name."""
    modules: dict[str, dict[str, str]] = {}
    for old, new in MOVED.items():
        module, _, name = old.partition(":")
        modules.setdefault(_PREFIX + module, {})[name] = new
    return modules


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX) or name not in _listed():
            return None
        present = PathFinder.find_spec(name, path)
        if present and present.loader:  # a folder that holds only stale bytecode has none
            present.loader = _Loader(present.loader)  # type: ignore[assignment]
            return present
        is_package = any(other.startswith(f"{name}.") for other in _listed())
        return ModuleSpec(name, _Loader(None), is_package=is_package)  # type: ignore[arg-type]


class _Loader:
    """Loads the module, if there still is one, and gives it its old names."""

    def __init__(self, real: Any):
        self._real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self._real:
            self._real.exec_module(module)
        entries = _listed()[module.__name__]
        members.restore(module, entries, _resolve)
        vars(module)["__getattr__"] = lambda name: _look_up(module, entries, name)


def _look_up(module: ModuleType, entries: dict[str, str], name: str) -> Any:
    if name and name in entries:
        return _resolve(entries[name])
    home = _resolve(entries[""]) if "" in entries and (name == "__all__" or name[:2] != "__") else None
    if name == "__all__":  # for `import *`
        names = (*vars(module), *vars(home or module), *entries)
        return [each for each in dict.fromkeys(names) if each.isidentifier() and each[0] != "_"]
    if home and name in vars(home):
        return vars(home)[name]
    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")


def _resolve(place: str) -> Any:
    module, _, name = place.partition(":")
    found = import_module(_PREFIX + module)
    return getattr(found, name) if name else found
