"""Find presets and providers by the files and folders that exist, so that no list names them."""

import pkgutil
from importlib import import_module
from typing import Any


def names(package: str, *, folders: bool = False) -> list[str]:
    """Return the names of a package's modules, or else of its sub-packages."""
    entries = pkgutil.iter_modules(import_module(package).__path__)
    return [entry.name for entry in entries if entry.ispkg == folders]


def subclass(module: str, base: type) -> Any:
    """Return the subclass of `base` that this module defines, or None."""
    classes = (value for value in vars(import_module(module)).values() if isinstance(value, type))
    return next((cls for cls in classes if cls.__module__ == module and base in cls.__mro__[1:]), None)
