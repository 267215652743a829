"""Which version of its files each node was last given, by a push or an export: `delivered/<node>.json`."""

import hashlib
import json
from collections.abc import Iterable, Mapping

from kubegen.pki.store import Store


def digests(contents: Mapping[str, bytes]) -> dict[str, str]:
    return {path: hashlib.sha256(content).hexdigest() for path, content in contents.items()}


def record(store: Store, node: str, contents: Mapping[str, bytes]) -> None:
    """The caller holds the store's lock."""
    store.write({_path(node): (json.dumps(digests(contents), indent=2) + "\n").encode()})


def expect(store: Store, nodes: Iterable[str]) -> None:
    """Call before reissuing: these nodes may have got their present files by other means than kubegen."""
    unknown = [node for node in nodes if last(store, node) is None]
    present = store.paths() if unknown else set()
    for node in unknown:
        folder = f"hosts/{node}/"
        own = (path for path in present if path.startswith(folder))
        record(store, node, {path.removeprefix(folder): store.read(path) or b"" for path in own})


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
