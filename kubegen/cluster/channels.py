"""Know which version of Kubernetes each stable release of NixOS has."""

import re

from kubegen.cluster.distribution import Distribution
from kubegen.inventory.loading import Inventory
from kubegen_node.versions import Version

# A stable release keeps its minor version of Kubernetes, and its default Go.
PACKAGED = {"25.05": Version(1, 33), "25.11": Version(1, 34), "26.05": Version(1, 36)}
_NEWEST_THAT_COMPILES = {"25.05": Version(1, 34), "25.11": Version(1, 35)}


def release_of(nixpkgs: str) -> str:
    """Return the release that this channel or flake reference names, if any."""
    named = re.search(r"\bnixos-([0-9]{2}\.[0-9]{2})", nixpkgs)
    return named[1] if named else ""


def check(inventory: Inventory, version: Version) -> None:
    """Warn of a version that the release cannot build. A host may still take it from another nixpkgs."""
    release = release_of(inventory.spec.nixpkgs or "")
    is_too_new = version > _NEWEST_THAT_COMPILES.get(release, version)
    if is_too_new and Distribution.of(inventory.spec).builds_from_source:
        has = PACKAGED[release]
        message = f"NixOS {release} has Kubernetes {has}, and too old a Go to compile {version}"
        remedy = f'Name a later release, or set `kubernetesVersion: "{has}"` for a new cluster.'
        inventory.source.warn(("nixpkgs",), message, remedy)
