"""Read the keys with which another cluster has encrypted its objects in etcd."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kubegen.errors import KubegenError
from kubegen.inventory.reader.document import Map, Seq
from kubegen.migrate.keys.places import decode_base64, find, load
from kubegen.pki.encryption import Mark

# These providers need nothing but a key, of one of these lengths.
PROVIDERS = {"aescbc": (16, 24, 32), "aesgcm": (16, 24, 32), "secretbox": (32,)}
WHERE = (
    "That is the file which the old API server's --encryption-provider-config names, or Talos' secrets file."
)

_IN_TALOS = {
    "secretboxencryptionsecret": Mark("secretbox", "key2"),
    "aescbcencryptionsecret": Mark("aescbc", "key1"),
}


def read(file: Path) -> list[tuple[Mark, bytes]]:
    """Read an EncryptionConfiguration or Talos' secrets file. Two resources may give two keys one name."""
    root, keys = load(file), []
    if not (str(root.get("kind")).startswith("EncryptionConfig") or find(root, "secrets")):
        raise KubegenError("this is no EncryptionConfiguration", f"Give the old cluster's. {WHERE}", file)
    for mark, parent, field in _places(root):
        if len(key := decode_base64(parent, field, file)) not in PROVIDERS[mark.provider]:
            remedy = "Use the file as the old cluster has it."
            raise KubegenError(f"{mark} has the wrong length", remedy, file, parent.lines[field])
        keys.append((mark, key))
    return list(dict.fromkeys(keys))


def _places(root: Map) -> Iterator[tuple[Mark, Map, str]]:
    for provider in (inner for entry in _maps(root, "resources") for inner in _maps(entry, "providers")):
        for kind in PROVIDERS:
            for key in _maps(provider, kind, "keys"):
                if "secret" in key:
                    yield Mark(kind, str(key.get("name"))), key, "secret"
    for field, mark in _IN_TALOS.items():
        if find(root, "secrets", field):
            yield mark, root["secrets"], field


def _maps(tree: Any, *path: str) -> list[Map]:
    items = find(tree, *path)
    return [item for item in items if isinstance(item, Map)] if isinstance(items, Seq) else []
