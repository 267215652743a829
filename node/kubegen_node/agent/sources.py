"""The objects that the state lists: those in it, and those in files on the host."""

from kubegen_node.agent import host_files, kube_yaml
from kubegen_node.agent.api import Json


def groups(state: Json) -> tuple[dict[str, list[Json] | None], dict[str, str]]:
    """Each group's objects; and the problem of each file that cannot be read, whose group is None."""
    found, problems = dict(state["objects"]), {}
    for name, file in state["hostFiles"].items():
        try:
            # An empty file is more likely a delivery that went wrong than a wish to delete everything.
            found[name] = parse(host_files.read(file), required=True)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else "not a YAML file of objects"
            found[name], problems[name] = None, f"{file}: {reason}"
    return found, problems


def parse(text: bytes | str, *, required: bool = False) -> list[Json]:
    """Returns the objects in this YAML. Raises ValueError."""
    documents = list(filter(None, kube_yaml.load(text)))
    try:
        items = [item for document in documents for item in _flat(dict(document))]
    except TypeError:
        raise ValueError from None
    if (required and not documents) or not all(isinstance(item.get("metadata"), dict) for item in items):
        raise ValueError
    return items


def _flat(document: Json) -> list[Json]:
    """The items of a SecretList, say, need not repeat their kind."""
    kind = str(document.get("kind"))
    if kind != "List" and not (kind.endswith("List") and "items" in document):
        return [document]
    implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
    return [found for item in document.get("items") or () for found in _flat(implied | dict(item))]
