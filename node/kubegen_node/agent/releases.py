"""Helm keeps each revision of a release in a Secret. kubegen's labels on that tell what it was made from."""

import base64
import gzip
import json
from collections.abc import Callable
from functools import cached_property

from kubegen_node.agent import sources
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.objects import annotations

DIGEST = "kubegen.io/digest"
# Helm copies the labels to a revision that is made by hand, which then has another number than this one.
REVISION = "kubegen.io/revision"
ADOPTED = "kubegen.io/adopted"  # Somebody else has installed the release.
ORIGIN_PREFIX = "chart "
_HOOK = "helm.sh/hook"


def origin(name: str) -> str:
    """Return the name that a chart has in the record and the ledger, beside the manifests."""
    return ORIGIN_PREFIX + name


def is_hook(item: Json) -> bool:
    return _HOOK in annotations(item)


def has_hook(items: list[Json], event: str) -> bool:
    return any(event in annotations(item).get(_HOOK, "") for item in items)


def without_hooks(items: list[Json]) -> list[Json]:
    return [item for item in items if not is_hook(item)]


class Release:
    def __init__(self, api: Api, name: str, namespace: str):
        self.api, self.name, self.namespace, self.origin = api, name, namespace, origin(name)
        self.secrets = f"/api/v1/namespaces/{namespace}/secrets"

    @cached_property
    def revisions(self) -> list[Json]:
        """Return the metadata of each revision's Secret, the newest first."""
        items = self.api.list_metadata(f"{self.secrets}?labelSelector=owner%3Dhelm,name%3D{self.name}")
        revisions = (item["metadata"] for item in items)
        return sorted(revisions, key=lambda revision: -int(revision["labels"]["version"]))

    @property
    def labels(self) -> dict[str, str]:
        """Return the labels of the newest revision."""
        return dict(self.revisions[0]["labels"]) if self.revisions else {}

    @property
    def deployed(self) -> Json | None:
        return next((item for item in self.revisions if item["labels"]["status"] == "deployed"), None)

    @property
    def is_ours(self) -> bool:
        return all(DIGEST in item["labels"] and ADOPTED not in item["labels"] for item in self.revisions)

    @property
    def is_changed_by_hand(self) -> bool:
        return self.labels.get(REVISION, self.labels.get("version")) != self.labels.get("version")

    @property
    def blocking_revisions(self) -> list[Json]:
        """Return the revisions that Helm would stop at, or after which it would skip the install hooks."""
        status = self.labels.get("status", "")
        is_pending = status.startswith("pending")
        if is_pending and (self.is_changed_by_hand or DIGEST not in self.labels):
            return []  # Somebody's Helm may still be at work.
        has_succeeded = any(item["labels"]["status"] in ("deployed", "superseded") for item in self.revisions)
        if status.startswith("uninstall") or not has_succeeded:
            return self.revisions
        # The caller holds the lease, so the Helm of ours that began this is gone.
        return self.revisions[:1] if is_pending else []

    @property
    def ownership(self) -> Json:
        """Return the metadata by which Helm knows the release's objects."""
        names = {"meta.helm.sh/release-name": self.name, "meta.helm.sh/release-namespace": self.namespace}
        return {"annotations": names, "labels": {"app.kubernetes.io/managed-by": "Helm"}}

    def owns(self, live: Json) -> bool:
        return bool(self.ownership["annotations"].items() <= annotations(live).items())

    @cached_property
    def objects(self) -> list[Json]:
        """Return the objects and hooks of the deployed revision and later ones, since any may exist."""
        end = self.revisions.index(self.deployed) + 1 if self.deployed else None
        return [item for recent in self.revisions[:end] for item in self.objects_in(self.get_secret(recent))]

    def get_secret(self, revision: Json) -> Json:
        return self.api.request("GET", f"{self.secrets}/{revision['name']}")

    def objects_in(self, secret: Json) -> list[Json]:
        return self.parse_objects(_decode(secret))

    def edit_manifest(self, edit: Callable[[Json], bool]) -> None:
        """Rewrite Helm's copy of the deployed objects, if `edit` says that it has changed one."""
        if self.deployed:
            content = _decode(self.get_secret(self.deployed))
            items = sources.parse(content.get("manifest", ""))
            if sum(map(edit, items)):
                documents = (f"---\n{json.dumps(item, ensure_ascii=False)}\n" for item in items)
                packed = gzip.compress(json.dumps(content | {"manifest": "".join(documents)}).encode())
                data = {"release": base64.b64encode(base64.b64encode(packed)).decode()}
                self.api.patch(f"{self.secrets}/{self.deployed['name']}", {"data": data})

    def parse_objects(self, content: Json) -> list[Json]:
        """Return the objects in Helm's description of a revision, with the metadata that Helm gives them."""
        texts = (content.get("manifest", ""), *(hook["manifest"] for hook in content.get("hooks") or ()))
        try:
            items = [item for text in texts for item in sources.parse(text)]
        except ValueError:
            raise ApiError(f"the chart {self.name} renders something other than Kubernetes objects") from None
        for item in items:
            metadata = item["metadata"]
            metadata["namespace"] = metadata.get("namespace") or self.namespace
            if not is_hook(item):
                metadata |= {key: (metadata.get(key) or {}) | added for key, added in self.ownership.items()}
        return items

    def delete_revisions(self, revisions: list[Json]) -> None:
        """Delete the oldest first, so that the newest always tells how things stand."""
        for revision in reversed(revisions):
            self.api.delete(f"{self.secrets}/{revision['name']}")

    def reread(self) -> "Release":
        return Release(self.api, self.name, self.namespace)


def _decode(secret: Json) -> Json:
    return dict(json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"])))))
