"""Name the volumes that lie on a node's own disks, before somebody agrees to its leaving."""

from collections.abc import Collection, Iterator

from kubegen.inventory.types.freeform import Json
from kubegen.operation.context import Operation


def announce(operation: Operation, names: Collection[str]) -> None:
    if not operation.api_ready:
        if operation.has_data:
            operation.log("No API server is ready to name the volumes. Any here stay on their disks.")
        return
    volumes = operation.api.items("persistentvolumes")
    for name in names:
        if held := sorted(_describe(volume) for volume in volumes if set(hosts(volume)) == {name}):
            operation.log(f"{name} holds these volumes. Their data stay on its disk, out of the pods' reach:")
            for line in held:
                operation.log(f"  {line}")


def hosts(volume: Json) -> Iterator[str]:
    for term in volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ()):
        for rule in (*term.get("matchExpressions", ()), *term.get("matchFields", ())):
            if rule["operator"] == "In" and rule["key"].endswith(("hostname", "nodename", "/node", ".name")):
                yield from rule["values"]


def _describe(volume: Json) -> str:
    spec, claim = volume["spec"], volume["spec"].get("claimRef")
    name = f"{claim['namespace']}/{claim['name']}" if claim else volume["metadata"]["name"]
    folder = spec.get("local") or spec.get("hostPath")
    return f"{name} ({spec['capacity']['storage']})" + (f" in {folder['path']}" if folder else "")
