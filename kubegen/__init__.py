"""kubegen turns one YAML inventory into a NixOS flake, its keys and a Kubernetes cluster.

The names in `__all__` are the public API, which docs/python.md describes. Each is loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

__all__ = [
    "Cluster",
    "Inventory",
    "KubegenError",
    "Lock",
    "Node",
    "Problem",
    "Project",
    "RenderOptions",
    "RenderResult",
    "derive",
    "load",
]

if TYPE_CHECKING:
    from kubegen.cluster import Cluster, Lock, Node, derive
    from kubegen.errors import KubegenError, Problem
    from kubegen.inventory.loading import Inventory
    from kubegen.loading import load
    from kubegen.project import Project
    from kubegen.project.result import RenderOptions, RenderResult
else:
    _HOMES = ("errors", "loading", "inventory.loading", "cluster", "project", "project.result")

    def __getattr__(name: str) -> object:
        for home in _HOMES if name in __all__ else ():
            module = import_module(f"{__name__}.{home}")
            if name in vars(module):
                return vars(module)[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
