"""Keeps Helm's record of a removed release beside its data, so that the same line brings it back.

A new installation could generate another password than the one that opens those data.
"""

import json
from collections.abc import Collection

from kubegen_node.agent.api import Json
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import Cluster, annotations
from kubegen_node.agent.releases import DIGEST, NUMBER, Release

TYPE = "kubegen.io/release"
_DATA = "kubegen.io/data"


def name(release: Release, digest: str) -> str:
    return f"kubegen.release.{release.name}.{digest[:8]}"


def keep(release: Release, revision: Json, data: Collection[str]) -> Json:
    """Returns the Secret that it has made. `data` has the uids of what the release leaves behind."""
    original = {"name": revision["name"], "labels": revision["labels"]}
    notes = {TYPE: json.dumps(original), _DATA: json.dumps(sorted(data))}
    metadata = {"name": (own := name(release, revision["labels"][DIGEST])), "annotations": notes}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": TYPE}
    return release.api.apply(
        f"{release.folder}/{own}", secret | {"data": release.record_of(revision)["data"]}
    )


def find(cluster: Cluster, ledger: Ledger, release: Release, digest: str) -> Json | None:
    """Returns it only while all its data are there, and no other line has taken any."""
    if release.revisions or not (found := release.api.get(f"{release.folder}/{name(release, digest)}")):
        return None
    keys = json.loads(annotations(found)[_DATA])
    is_whole = all(key in ledger.loose and cluster.find(ledger.loose[key].reference, key) for key in keys)
    return found if is_whole else None


def hand_back(release: Release, found: Json, *, is_current: bool) -> None:
    metadata = json.loads(annotations(found)[TYPE])
    metadata["labels"] |= {NUMBER: metadata["labels"]["version"]} | ({} if is_current else {DIGEST: "none"})
    record = {"metadata": metadata, "type": "helm.sh/release.v1", "data": found["data"]}
    release.api.request("POST", release.folder, record)
