"""Tells what a pass would do to the cluster, and does none of it."""

from collections.abc import Iterator

import charts
import objects
import sources
from api import Api, ApiError, Json
from helm import Failed
from objects import Cluster, Reference
from record import Record

_NOT_OURS_TO_SET = ("managedFields", "resourceVersion", "generation")


def of(api: Api, state: Json) -> list[Json]:
    record = Record(api)
    return [*_objects(Cluster(api), record, state), *_charts(api, record, state["charts"])]


def _objects(cluster: Cluster, record: Record, state: Json) -> Iterator[Json]:
    groups, problems = sources.groups(state)
    for name, reason in problems.items():
        yield _entry("cannot read", "manifest", "", name, reason)
    listed = set()
    for _, item in objects.in_order(groups):
        listed.add((reference := Reference.to(item)).identity)
        try:
            if change := _change(cluster, item):
                yield _entry(change, *reference[1:])
        except ApiError as error:
            yield _entry("may fail to apply", *reference[1:], str(error))
    for name, kept in record.get("applied", {}).items():
        for reference in (Reference(*each) for each in kept if name not in problems):
            if reference.identity not in listed and cluster.deletable(reference):
                yield _entry("delete", *reference[1:])


def _change(cluster: Cluster, item: Json) -> str | None:
    """The API server says what the object would become."""
    path = cluster.path(Reference.to(item))
    if not (path and (present := cluster.api.get(path))):
        return "create"
    would_be = cluster.api.apply(path, objects.marked(item, present), dry_run=True)
    return None if _content(would_be) == _content(present) else "change"


def _content(item: Json) -> Json:
    metadata = {key: value for key, value in item["metadata"].items() if key not in _NOT_OURS_TO_SET}
    return item | {"metadata": metadata, "status": None}


def _charts(api: Api, record: Record, wanted: Json) -> Iterator[Json]:
    known = record.get("charts", {})
    for name, before in known.items():
        if not before["once"] and before["namespace"] != wanted.get(name, {}).get("namespace"):
            yield _entry("uninstall", "chart", before["namespace"], name)
    for name, chart in wanted.items():
        if chart["once"] and known.get(name, {}).get("once"):
            continue
        try:
            if change := charts.change(api, name, chart):
                yield _entry(change, "chart", chart["namespace"], name)
        except Failed as error:
            yield _entry("may fail to install", "chart", chart["namespace"], name, str(error))


def _entry(change: str, kind: str, namespace: str, name: str, reason: str = "") -> Json:
    return {"change": change, "kind": kind, "namespace": namespace, "name": name, "reason": reason}
