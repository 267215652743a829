"""Tell the formats apart by their content. Each has a module that fills in a draft."""

from collections.abc import Sequence
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.migrate.inventory import nodes, values
from kubegen.migrate.inventory.draft import Draft
from kubegen.migrate.inventory.formats import ansible, ini, k0sctl, kubeadm, kubespray, talhelper
from kubegen.migrate.inventory.values import Value

_TOOLS = {"talhelper": talhelper, "k0sctl": k0sctl, "kubeadm": kubeadm, "kubespray": kubespray}
_KNOWN = "Give talconfig.yaml, k0sctl.yaml, kubeadm's configuration, or a kubespray inventory or its folder."


def read(sources: Sequence[Path]) -> Draft:
    files = {file.resolve(): file for file in map(_file, sources)}
    by_file = {file: _documents(file) for file in files.values()}
    documents = [document for in_file in by_file.values() for document in in_file]
    objects = [item for document in documents for item in _objects(document)]
    listed = [item for item in objects if item["kind"].text == "Node"]
    by_tool = {name: own for name, tool in _TOOLS.items() if (own := list(filter(tool.claims, objects)))}
    known = {item.file for claimed in (listed, *by_tool.values()) for item in claimed}
    for file in (file for file in by_file if file not in known):
        is_variables = not {"group_vars", "host_vars"}.isdisjoint(file.parts)
        remedy = "Give only the inventory: the variables beside it are found." if is_variables else _KNOWN
        raise KubegenError("this is none of the formats that kubegen imports", remedy, file, 1)
    if not by_tool:
        raise listed[0].error("Nodes do not tell the cluster's ranges", f"{_KNOWN} Add this file to that.")
    (name, own), *others = by_tool.items()
    for other, claimed in others:
        message = f"this is {other}'s, and {own[0].place} is {name}'s"
        raise claimed[0].error(message, "Import one cluster at a time.")

    draft = Draft(name, documents)
    _TOOLS[name].fill(draft, own)
    if listed:
        nodes.merge_listed(draft, listed)
    return draft


def _file(source: Path) -> Path:
    """Return the file to read. A folder stands for the kubespray inventory in it."""
    if not source.is_dir():
        return source
    suffixes = ("", ".ini", ".cfg", ".yaml", ".yml", ".json")
    candidates = (file for file in sorted(source.iterdir()) if file.suffix in suffixes and file.is_file())
    inventories = [file for file in candidates if ansible.may_be_inventory(values.content_of(file))]
    if len(inventories) > 1:  # the sample's empty one often stays beside the real one
        claimed = {file: filter(kubespray.claims, _documents(file)) for file in inventories}
        inventories = [file for file in inventories if any(map(kubespray.has_hosts, claimed[file]))]
    if not inventories:
        raise KubegenError("it has no kubespray inventory", "Name the file.", source)
    if len(inventories) > 1:
        names = ", ".join(file.name for file in inventories)
        raise KubegenError(f"it has several kubespray inventories: {names}", "Name the file.", source)
    return inventories[0]


def _documents(file: Path) -> list[Value]:
    content = values.content_of(file)
    if ini.is_inventory(content):
        return [ini.read(file, content)]
    if not (documents := values.read(file, content)):
        raise KubegenError("this file is empty", _KNOWN, file, 1)
    return documents


def _objects(document: Value) -> list[Value]:
    """Return the objects in a document, since kubectl prints several as one list."""
    if not document["kind"].text.endswith("List"):
        return [document]
    for item in document["items"].items:
        item.move(())
    return document["items"].items
