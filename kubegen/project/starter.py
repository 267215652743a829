"""Write a commented inventory to start from."""

import json
import re
from pathlib import Path
from string import Template

from kubegen.cluster.deriving import KUBERNETES
from kubegen.errors import KubegenError
from kubegen.inventory.types.values import Invalid, dns_label
from kubegen.project import INVENTORY, finding
from kubegen.render import inputs, stamp
from kubegen.support import files, resources

SUB_FOLDER = finding.SUB_FOLDER

_OWN_FLAKE = "flake: ..  # your flake, which imports each node's role module\n"
_NIXPKGS = f"""
# Every machine will run this NixOS, whatever it runs now: a channel like nixos-26.05, or a flake reference.
# For this one, flake.lock starts at the revision that kubegen pins: NixOS {inputs.NIXOS_RELEASE}.
nixpkgs: {inputs.NIXPKGS.ref}
"""


def create(folder: Path, name: str | None = None) -> Path:
    """Write the inventory and return its path. In a flake of the user's own, it goes into a sub-folder."""
    try:
        from_folder = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower())[:63].strip("-")
        name = dns_label(name or from_folder or "k8s")
    except Invalid as error:
        raise KubegenError(str(error), error.remedy) from None
    if has_own_flake(folder):
        folder /= SUB_FOLDER
    text = Template((resources.TEMPLATES / INVENTORY).read_text()).substitute(
        name=json.dumps(name),
        version=KUBERNETES,
        hosts=_OWN_FLAKE if has_own_flake(folder.resolve().parent) else _NIXPKGS,
    )
    file = folder / INVENTORY
    if file.exists():
        raise KubegenError("there is an inventory already", "Edit it, or give `init` another folder.", file)
    files.create(file, text.encode())
    return file


def has_own_flake(folder: Path) -> bool:
    flake = files.read(folder / "flake.nix")
    is_foreign = flake is not None and stamp.origin(flake) is stamp.Origin.FOREIGN
    return is_foreign and not (folder / INVENTORY).exists()
