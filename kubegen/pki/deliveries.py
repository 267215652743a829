"""Which version of its files each node was last seen with, or was exported: `delivered/<node>.json`."""

import hashlib
import json
from collections.abc import Iterable, Mapping

from kubegen.pki.store.directory import Store

# In a record of what a node may have, which nobody has seen.
ASSUMED = "(assumed)"


def digests(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {path: hashlib.sha256(content).hexdigest() for path, content in contents.items()}


def record(store: Store, node: str, contents: Mapping[str, bytes]) -> None:
    """The caller holds the store's lock."""
    seen(store, {node: digests(contents)})


def seen(store: Store, nodes: Mapping[str, Mapping[str, str]]) -> None:
    """Takes the digests of each node's files."""
    news = {node: found for node, found in nodes.items() if last(store, node) != found}
    store.write({_path(node): (json.dumps(found, indent=2) + "\n").encode() for node, found in news.items()})


def forget(store: Store, node: str) -> None:
    store.remove([_path(node)])


def expect(store: Store, nodes: Iterable[str]) -> None:
    """Call before reissuing: these nodes may have got their present files by other means than kubegen."""
    unknown = {node: {ASSUMED: ""} for node in nodes if last(store, node) is None}
    for path in store.paths() if unknown else ():
        node, _, file = path.removeprefix("hosts/").partition("/")
        if node in unknown:
            unknown[node] |= digests({file: store.read(path) or b""})
    seen(store, unknown)


def last(store: Store, node: str) -> dict[str, str] | None:
    """None for a node that was never given anything. A damaged record counts as an outdated one."""
    if (content := store.read(_path(node))) is None:
        return None
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        return {}


def _path(node: str) -> str:
    return f"delivered/{node}.json"
