"""Helm's record of a removed release is archived beside its data, so that the same line brings it back.

A new installation could generate another password than the one that opens those data.
"""

import json
from collections.abc import Collection

from kubegen_node.agent.api import Json
from kubegen_node.agent.ledger import Ledger
from kubegen_node.agent.objects import Cluster, annotations
from kubegen_node.agent.releases import DIGEST, REVISION, Release

TYPE = "kubegen.io/release"
_DATA = "kubegen.io/data"


def secret_name(release: Release, digest: str) -> str:
    return f"kubegen.release.{release.name}.{digest[:8]}"


def save(release: Release, revision: Json, data_uids: Collection[str]) -> Json:
    """Copy the revision into a Secret, with the uids of what the release leaves behind, and return that."""
    name = secret_name(release, revision["labels"][DIGEST])
    original = {"name": revision["name"], "labels": revision["labels"]}
    notes = {TYPE: json.dumps(original), _DATA: json.dumps(sorted(data_uids))}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "annotations": notes}}
    content = {"type": TYPE, "data": release.get_secret(revision)["data"]}
    return release.api.apply(f"{release.secrets}/{name}", secret | content)


def find(cluster: Cluster, ledger: Ledger, release: Release, digest: str) -> Json | None:
    """Return the archived Secret, but only if all its data are there and no other line has taken any."""
    path = f"{release.secrets}/{secret_name(release, digest)}"
    if release.revisions or not (secret := release.api.get(path)):
        return None
    uids = json.loads(annotations(secret)[_DATA])
    is_whole = all(key in ledger.orphans and cluster.find(ledger.orphans[key].reference, key) for key in uids)
    return secret if is_whole else None


def restore(release: Release, secret: Json, *, needs_upgrade: bool) -> None:
    metadata = json.loads(annotations(secret)[TYPE])
    metadata["labels"] |= {REVISION: metadata["labels"]["version"]}
    if needs_upgrade:
        metadata["labels"][DIGEST] = "none"
    revision = {"metadata": metadata, "type": "helm.sh/release.v1", "data": secret["data"]}
    release.api.request("POST", release.secrets, revision)
