"""`delivered/<node>.json` records which version of its files a node was last seen with, or was exported."""

import hashlib
import json
from collections.abc import Iterable, Mapping

from kubegen.pki.store.directory import Store

# This key marks a record of what a node may have, which nobody has seen.
ASSUMED = "(assumed)"


def digests(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {path: hashlib.sha256(content).hexdigest() for path, content in contents.items()}


def record(store: Store, node: str, contents: Mapping[str, bytes]) -> None:
    """Record that the node has these files. The caller holds the store's lock."""
    record_digests(store, {node: digests(contents)})


def record_digests(store: Store, nodes: Mapping[str, Mapping[str, str]]) -> None:
    changed = {node: files for node, files in nodes.items() if last(store, node) != files}
    texts = {_path(node): json.dumps(files, indent=2) + "\n" for node, files in changed.items()}
    store.write({path: text.encode() for path, text in texts.items()})


def forget(store: Store, node: str) -> None:
    store.remove([_path(node)])


def assume_delivered(store: Store, nodes: Iterable[str]) -> None:
    """Before reissuing, assume that nodes without a record got their present files by other means."""
    unknown = {node: {ASSUMED: ""} for node in nodes if last(store, node) is None}
    for path in store.paths() if unknown else ():
        node, _, file = path.removeprefix("hosts/").partition("/")
        if node in unknown:
            unknown[node] |= digests({file: store.read(path) or b""})
    record_digests(store, unknown)


def last(store: Store, node: str) -> dict[str, str] | None:
    """Return the node's record, or None if it was never given anything. A damaged one counts as outdated."""
    if (content := store.read(_path(node))) is None:
        return None
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        return {}


def _path(node: str) -> str:
    return f"delivered/{node}.json"
