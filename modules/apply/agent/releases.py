"""Reads Helm's own records of its releases."""

import base64
import gzip
import json

import yaml

import sources
from api import Api, Json


def revisions(api: Api, name: str, namespace: str) -> list[Json]:
    """The metadata of each, the newest first."""
    path = f"/api/v1/namespaces/{namespace}/secrets?labelSelector=owner%3Dhelm,name%3D{name}"
    found = [item["metadata"] for item in api.list_metadata(path)]
    return sorted(found, key=lambda metadata: -int(metadata["labels"]["version"]))


def marks(name: str, namespace: str) -> Json:
    """The metadata by which Helm knows a release's objects."""
    return {
        "annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace},
        "labels": {"app.kubernetes.io/managed-by": "Helm"},
    }


def objects(api: Api, revision: Json) -> list[Json]:
    """What this revision installed, with its marks. Hooks are not among them."""
    name, namespace = revision["labels"]["name"], revision["namespace"]
    secret = api.request("GET", f"/api/v1/namespaces/{namespace}/secrets/{revision['name']}")
    release = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))
    try:
        items = sources.parse(release.get("manifest", ""))
    except (yaml.YAMLError, TypeError, ValueError):
        print(f"Cannot read the manifest of the chart {name}, so its objects are not watched.")
        return []
    for metadata in (item["metadata"] for item in items):
        for key, added in marks(name, namespace).items():
            metadata[key] = (metadata.get(key) or {}) | added
        metadata["namespace"] = metadata.get("namespace") or namespace
    return items
