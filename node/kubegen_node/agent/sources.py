"""The state holds some manifests itself, and names files on the host for the others."""

from kubegen_node.agent import host_files, kube_yaml
from kubegen_node.agent.api import Json


def read_manifests(state: Json) -> tuple[dict[str, list[Json]], dict[str, str]]:
    """Return each manifest's objects, and the problem of each that cannot be read and so has none."""
    manifests, problems = dict(state["objects"]), {}
    for name, file in state["hostFiles"].items():
        try:
            # An empty file is more likely a delivery that went wrong than a wish to delete everything.
            manifests[name] = parse(host_files.read(file), required=True)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "not a YAML file of objects"
            manifests[name], problems[name] = [], f"{file}: {reason}"
    return manifests, problems


def parse(text: bytes | str, *, required: bool = False) -> list[Json]:
    """Return the objects in this YAML, or raise ValueError."""
    documents = list(filter(None, kube_yaml.load(text)))
    try:
        items = [item for document in documents for item in _flatten(dict(document))]
    except TypeError:
        raise ValueError from None
    if (required and not documents) or not all(isinstance(item.get("metadata"), dict) for item in items):
        raise ValueError
    return items


def _flatten(document: Json) -> list[Json]:
    """Unpack a list of objects. The items of a SecretList, say, need not repeat their kind."""
    kind = str(document.get("kind"))
    if kind != "List" and not (kind.endswith("List") and "items" in document):
        return [document]
    implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
    return [inner for item in document.get("items") or () for inner in _flatten(implied | dict(item))]
