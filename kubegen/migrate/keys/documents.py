"""This module reads the YAML files that hold another tool's keys. No message here quotes a value."""

import base64
from pathlib import Path
from typing import Any

from kubegen.errors import KubegenError
from kubegen.inventory.reader import document
from kubegen.inventory.reader.document import Map

TALOS_SECRETS = (
    "`talosctl gen secrets --from-controlplane-config` makes a secrets file from a machine's configuration."
)


def load(file: Path) -> Map:
    documents, problems = document.read(file.read_bytes(), file)
    if problems:
        raise KubegenError.of(problems)
    root = next((tree for tree in documents if isinstance(tree, Map)), Map())
    if "sops" in root:
        remedy = "Give what `sops --decrypt` makes of it, and keep that out of your repository."
        raise KubegenError("this file is encrypted with sops", remedy, file, root.lines["sops"])
    return root


def find(tree: Any, *path: str) -> Any:
    for key in path:
        tree = tree.get(key) if isinstance(tree, Map) else None
    return None if document.is_blank(tree) or document.is_null(tree) else tree


def decode_base64(parent: Map, key: str, file: Path) -> bytes:
    try:
        return base64.b64decode("".join(parent[key].split()), validate=True)
    except (AttributeError, ValueError):
        remedy = "Use the file as the old cluster has it."
        raise KubegenError(f"`{key}` is not base64", remedy, file, parent.lines[key]) from None
