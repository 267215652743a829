"""Refuse secrets in what enters git and the Nix store, where everyone can read them."""

from collections.abc import Iterator
from pathlib import Path

from kubegen import secrecy
from kubegen.errors import Problem
from kubegen.inventory.reader import document
from kubegen.inventory.reader.source import KeyPath, Source

_MESSAGE = "this secret would enter git and the Nix store"
_OR_PUBLIC = "If it is no secret, write `!public` before it."
_AS_MANIFEST = "Put it in a Secret, encrypt that file with sops or age, and name it under `manifests`."
_AS_VALUES = "Encrypt these values with sops or age, and name the file: `valuesFile: values.sops.yaml`."
_REMEDIES = {
    **dict.fromkeys(("charts", "addons"), _AS_VALUES),
    "manifests": _AS_MANIFEST,
    "nixpkgs": "Give Nix the login in its `access-tokens` setting, or in ~/.netrc.",
    "tailscale": "Name an encrypted file in `authKeyFile`, or give the flag a host's file, as `file:/path`.",
    "containerd": "Name an encrypted file in `registries.<host>.credentialsFile`.",
}
# Below these keys stands what kubegen passes on unread. Elsewhere a key's name is kubegen's own.
_FREE = ("values", "settings", "extraArgs", "extraUpFlags")


def check(source: Source) -> None:
    """Report each secret in the inventory. A manifest that is text or a file is checked when it is read."""
    root = source.root
    paths = [path for path in secrecy.find(root, by_name=False) if path[0] != "manifests"]
    for at, part in _free_parts(root, (), set()):
        paths += ((*at, *path) for path in secrecy.find(part))
    refused = {source.locate(path)[0] for path in source.dropped}
    for path in dict.fromkeys(paths):
        if not any(path[:length] in refused for length in range(1, len(path) + 1)):
            remedy = next((_REMEDIES[key] for key in path if key in _REMEDIES), "Take it out.")
            source.error(path, _MESSAGE, f"{remedy} {_OR_PUBLIC}")


def find_in_objects(trees: list[document.Tree], file: Path) -> list[Problem]:
    return [Problem(_MESSAGE, f"{_AS_MANIFEST} {_OR_PUBLIC}", file, line) for line in _lines(trees)]


def find_unencrypted(trees: list[document.Tree], file: Path) -> list[Problem]:
    remedy = "Encrypt the file again, with an `encrypted_regex` that covers this key."
    return [Problem("sops has not encrypted this secret", remedy, file, line) for line in _lines(trees)]


def _lines(trees: list[document.Tree]) -> list[int]:
    return [document.line_of(tree, path) for tree in trees for path in secrecy.find(tree)]


def _free_parts(tree: object, at: KeyPath, seen: set[int]) -> Iterator[tuple[KeyPath, object]]:
    if at[:1] == ("manifests",) and len(at) > 1:
        if isinstance(tree, list):
            for index, item in enumerate(tree):
                yield from _free_parts(item, (*at, index), seen)
        elif isinstance(tree, dict):
            yield at, tree
    elif at and at[-1] in _FREE:
        yield at, tree
    elif isinstance(tree, dict) and id(tree) not in seen:
        seen.add(id(tree))
        for key in tree:
            if not key.startswith("x-"):  # an anchor there is looked at where it is used
                yield from _free_parts(tree[key], (*at, key), seen)
