"""A dry run asks the API server what it would make of an object. Each function may raise ApiError."""

from contextlib import suppress

from kubegen_node.agent import objects
from kubegen_node.agent.api import ApiError, Conflict, Json
from kubegen_node.agent.objects import CLAIM, VOLUME, Cluster, Reference

_SET_BY_SERVER = ("managedFields", "resourceVersion", "generation")
# The server fills in immutable fields of these kinds, and so would refuse a chart's own copy.
_NOT_REPLACEABLE = (CLAIM, VOLUME, "Job", "Pod")


class MissingDependency(ApiError):
    """The object needs something that is missing, and that the same pass may create."""


class MissingNamespace(MissingDependency):
    pass


class MissingKind(MissingDependency):
    pass


def would_change(cluster: Cluster, item: Json, live: Json) -> bool:
    try:
        result = cluster.api.apply(cluster.require_path(item), objects.prepare(item, live), dry_run=True)
    except ApiError as error:
        if len(error.causes) == 1 and objects.stale_defaults_patch(item, error):
            return True
        raise
    return _content(result) != _content(live)


def replace(cluster: Cluster, item: Json, live: Json) -> None:
    if item["kind"] not in _NOT_REPLACEABLE:
        taken_over = {key: live["metadata"].get(key) for key in ("namespace", "resourceVersion")}
        path = f"{cluster.require_path(item)}?dryRun=All&fieldValidation=Ignore"
        with suppress(Conflict):
            cluster.api.request("PUT", path, objects.with_metadata(item, **taken_over))


def create(cluster: Cluster, item: Json, *, strict: bool) -> None:
    reference = Reference.to(item)
    try:
        path = cluster.require_path(item)
    except ApiError as error:
        is_built_in = "." not in reference.api_version
        raise (error if is_built_in else MissingKind(str(error))) from None
    try:
        cluster.api.apply(path, item, strict=strict, dry_run=True)
    except ApiError as error:
        if error.is_rejection or not ("not found" in str(error) or "was found" in str(error)):
            raise
        if f'namespaces "{reference.namespace}"' not in str(error):
            raise MissingDependency(str(error)) from None
        _validate(cluster, objects.with_metadata(item, namespace="kube-public"), strict=strict)
        raise MissingNamespace(str(error)) from None


def _validate(cluster: Cluster, item: Json, *, strict: bool) -> None:
    """Raise only for a fault in the object itself, since its real namespace has other rules."""
    try:
        cluster.api.apply(cluster.require_path(item), item, strict=strict, dry_run=True)
    except ApiError as error:
        if error.is_rejection and "admission webhook" not in str(error):
            raise


def _content(item: Json) -> Json:
    return objects.with_metadata(item, **dict.fromkeys(_SET_BY_SERVER)) | {"status": None}
