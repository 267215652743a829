"""Reads Helm's own records of a release. kubegen's labels on them tell what each revision was made from."""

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
NUMBER = "kubegen.io/revision"
# Somebody else has installed the release.
ADOPTED = "kubegen.io/adopted"


def origin(name: str) -> str:
    """Returns what the record calls a chart, beside the manifests."""
    return f"chart {name}"


def is_hook(item: Json) -> bool:
    return "helm.sh/hook" in annotations(item)


class Release:
    def __init__(self, api: Api, name: str, namespace: str):
        self.api, self.name, self.namespace = api, name, namespace
        self.folder = f"/api/v1/namespaces/{namespace}/secrets"

    @cached_property
    def revisions(self) -> list[Json]:
        """The metadata of each, the newest first."""
        found = self.api.list_metadata(f"{self.folder}?labelSelector=owner%3Dhelm,name%3D{self.name}")
        return sorted(
            (item["metadata"] for item in found), key=lambda found: -int(found["labels"]["version"])
        )

    @property
    def labels(self) -> dict[str, str]:
        """Those of the newest revision."""
        return dict(self.revisions[0]["labels"]) if self.revisions else {}

    @property
    def deployed(self) -> Json | None:
        return next((found for found in self.revisions if found["labels"]["status"] == "deployed"), None)

    @property
    def is_ours(self) -> bool:
        return all(DIGEST in found["labels"] and ADOPTED not in found["labels"] for found in self.revisions)

    @property
    def is_changed_by_hand(self) -> bool:
        return self.labels.get(NUMBER, self.labels.get("version")) != self.labels.get("version")

    @property
    def in_the_way(self) -> list[Json]:
        """The revisions that Helm would stop at, or after which it would skip the installation's hooks."""
        status, statuses = (
            self.labels.get("status", ""),
            {found["labels"]["status"] for found in self.revisions},
        )
        is_pending = status.startswith("pending")
        if is_pending and (self.is_changed_by_hand or DIGEST not in self.labels):
            return []  # somebody's Helm may still be at work
        if status.startswith("uninstall") or not statuses & {"deployed", "superseded"}:
            return self.revisions
        # The caller holds the lease, so the Helm of ours that began this is gone.
        return self.revisions[:1] if is_pending else []

    @property
    def marks(self) -> Json:
        """The metadata by which Helm knows the release's objects."""
        names = {"meta.helm.sh/release-name": self.name, "meta.helm.sh/release-namespace": self.namespace}
        return {"annotations": names, "labels": {"app.kubernetes.io/managed-by": "Helm"}}

    def owns(self, present: Json) -> bool:
        return bool(self.marks["annotations"].items() <= annotations(present).items())

    @cached_property
    def objects(self) -> list[Json]:
        """All that may be in the cluster: the objects and hooks of the deployed revision and later ones."""
        recent = (
            self.revisions[: self.revisions.index(self.deployed) + 1] if self.deployed else self.revisions
        )
        return [item for revision in recent for item in self.objects_in(self.record_of(revision))]

    def record_of(self, revision: Json) -> Json:
        return self.api.request("GET", f"{self.folder}/{revision['name']}")

    def objects_in(self, record: Json) -> list[Json]:
        return self.listed_by(_unpacked(record))

    def amend(self, change: Callable[[Json], bool]) -> None:
        """Rewrites Helm's memory of the deployed objects, if `change` says that it has changed one."""
        if self.deployed:
            described = _unpacked(self.record_of(self.deployed))
            items = sources.parse(described.get("manifest", ""))
            if sum(map(change, items)):
                described["manifest"] = "".join(
                    f"---\n{json.dumps(item, ensure_ascii=False)}\n" for item in items
                )
                packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(described).encode())))
                self.api.patch(
                    f"{self.folder}/{self.deployed['name']}", {"data": {"release": packed.decode()}}
                )

    def listed_by(self, described: Json) -> list[Json]:
        """Returns the objects in Helm's description of a revision, with the marks that Helm gives them."""
        texts = (described.get("manifest", ""), *(hook["manifest"] for hook in described.get("hooks") or ()))
        try:
            items = [item for text in texts for item in sources.parse(text)]
        except ValueError:
            raise ApiError(f"the chart {self.name} renders something other than Kubernetes objects") from None
        for item in items:
            metadata = item["metadata"]
            metadata["namespace"] = metadata.get("namespace") or self.namespace
            if not is_hook(item):
                metadata |= {key: (metadata.get(key) or {}) | added for key, added in self.marks.items()}
        return items

    def forget(self, revisions: list[Json]) -> None:
        """Deletes the oldest first, so that the newest always tells how things stand."""
        for revision in reversed(revisions):
            self.api.delete(f"{self.folder}/{revision['name']}")

    def reread(self) -> "Release":
        return Release(self.api, self.name, self.namespace)


def _unpacked(record: Json) -> Json:
    return dict(json.loads(gzip.decompress(base64.b64decode(base64.b64decode(record["data"]["release"])))))
