"""Finds presets and providers by the files and folders that exist, so that no list names them."""

import pkgutil
from importlib import import_module
from typing import Any


def modules(package: str) -> list[str]:
    return [each.name for each in pkgutil.iter_modules(import_module(package).__path__) if not each.ispkg]


def packages(package: str) -> list[str]:
    return [each.name for each in pkgutil.iter_modules(import_module(package).__path__) if each.ispkg]


def subclass(module: str, base: type) -> Any:
    """The subclass of `base` that this module defines, or None."""
    classes = (each for each in vars(import_module(module)).values() if isinstance(each, type))
    return next((each for each in classes if each.__module__ == module and base in each.__mro__[1:]), None)
