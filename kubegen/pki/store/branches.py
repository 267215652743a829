"""Join two branches' encrypted stores. A render then reissues whatever does not fit."""

import json
from collections.abc import Mapping

from kubegen.cluster.branches import disputed, three_way
from kubegen.errors import KubegenError
from kubegen.pki import grants, ledger, tokens
from kubegen_node.keys import epoch

Files = Mapping[str, bytes]

_BY_KEY = (ledger.FILE, tokens.FILE, "sealed.json")


def join(base: Files, ours: Files, theirs: Files) -> dict[str, bytes]:
    both = disputed(base, ours, theirs)
    if any(path.startswith("authority/") or path == "store.json" for path in both):
        remedy = "Take the lock and the key store of the branch that was deployed, and render."
        raise KubegenError("both branches have changed the cluster's CAs or shared keys", remedy)
    result = three_way(base, ours, theirs)
    # A node's files belong together, so the side that changed them last gives them all.
    nodes = {path.split("/")[1] for path in both if path.startswith("hosts/")}
    later = {node: max(ours, theirs, key=lambda side: _revision(side, node)) for node in nodes}

    def side_of(path: str) -> Files | None:
        return later.get(path.split("/")[1]) if path.startswith("hosts/") else None

    result = {path: content for path, content in result.items() if side_of(path) is None}
    result |= {path: side[path] for side in (ours, theirs) for path in side if side_of(path) is side}
    for path in set(_BY_KEY).intersection(both):
        tables = (json.loads(side.get(path, b"{}")) for side in (base, ours, theirs))
        result[path] = json.dumps(three_way(*tables), indent=2).encode()
    if grants.FILE in both:
        left, right = (json.loads(side.get(grants.FILE, b"[]")) for side in (ours, theirs))
        merged = left + [grant for grant in right if grant not in left]
        result[grants.FILE] = json.dumps(merged, indent=2).encode()
    return result


def _revision(side: Files, node: str) -> int:
    stamp = epoch.Epoch.parse(side.get(f"hosts/{node}/{epoch.FILE}"))
    return stamp.revision if stamp else 0
