"""Asks the API server what it would make of an object, by a dry run."""

from kubegen_node.agent import objects
from kubegen_node.agent.api import ApiError, Json
from kubegen_node.agent.objects import Cluster, Reference

_NOT_OURS_TO_SET = ("managedFields", "resourceVersion", "generation")
# The server fills in fields of these that may never change, so that it would refuse a chart's own copy.
_COMPLETED = ("PersistentVolumeClaim", "PersistentVolume", "Job", "Pod")


class NotYet(ApiError):
    """The object needs something that is missing, and that the same pass may create."""


class NoNamespace(NotYet):
    """That is its namespace."""


def of_manifest(cluster: Cluster, item: Json) -> str | None:
    """Returns "create" or "change". Raises ApiError."""
    if not (present := cluster.get(Reference.to(item))):
        _create(cluster, objects.prepared(item, None), "Strict")
        return "create"
    try:
        would_be = cluster.api.apply(cluster.place(item), objects.prepared(item, present), dry_run=True)
    except ApiError as error:
        if len(error.causes) == 1 and objects.without_old_defaults(item, error):
            return "change"
        raise
    return None if _content(would_be) == _content(present) else "change"


def of_chart(cluster: Cluster, item: Json, present: Json | None) -> None:
    """Raises ApiError."""
    if not present:
        _create(cluster, item, "Ignore")
    elif item["kind"] not in _COMPLETED:
        metadata = item["metadata"] | {
            key: present["metadata"].get(key) for key in ("namespace", "resourceVersion")
        }
        path = f"{cluster.place(item)}?dryRun=All&fieldValidation=Ignore"
        try:
            cluster.api.request("PUT", path, item | {"metadata": metadata})
        except ApiError as error:
            if error.status != 409:  # it has changed this moment
                raise


def _create(cluster: Cluster, item: Json, validation: str) -> None:
    reference = Reference.to(item)
    try:
        path = cluster.place(item)
    except ApiError as error:
        is_built_in = "." not in reference.api_version
        raise (error if is_built_in else NotYet(str(error))) from None
    try:
        cluster.api.apply(path, item, validation=validation, dry_run=True)
    except ApiError as error:
        if error.is_rejection or not ("not found" in str(error) or "was found" in str(error)):
            raise
        if f'namespaces "{reference.namespace}"' not in str(error):
            raise NotYet(str(error)) from None
        _validate_elsewhere(cluster, item, validation)
        raise NoNamespace(str(error)) from None


def _validate_elsewhere(cluster: Cluster, item: Json, validation: str) -> None:
    """Only a fault in the object itself counts, since another namespace has other rules."""
    moved = item | {"metadata": item["metadata"] | {"namespace": "kube-public"}}
    try:
        cluster.api.apply(cluster.place(moved), moved, validation=validation, dry_run=True)
    except ApiError as error:
        if error.is_rejection and "admission webhook" not in str(error):
            raise


def _content(item: Json) -> Json:
    metadata = {key: value for key, value in item["metadata"].items() if key not in _NOT_OURS_TO_SET}
    return item | {"metadata": metadata, "status": None}
