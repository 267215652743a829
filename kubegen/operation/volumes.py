"""Names the volumes that lie on a node's own disks, before somebody agrees to its leaving."""

import json
from collections.abc import Collection, Iterator

from kubegen.inventory.types.freeform import Json
from kubegen.operation.context import Operation


def announce(operation: Operation, names: Collection[str]) -> None:
    if not operation.api_ready:
        if any(machine.has_data for machine in operation.seen.values()):
            operation.say("No API server is ready to name the volumes. Any here stay on their disks.")
        return
    volumes = json.loads(operation.api.kubectl("get", "persistentvolumes", "--output=json"))["items"]
    for name in names:
        if held := sorted(_described(volume) for volume in volumes if set(hosts(volume)) == {name}):
            operation.say(f"{name} holds these volumes. Their data stay on its disk, out of the pods' reach:")
            for line in held:
                operation.say(f"  {line}")


def hosts(volume: Json) -> Iterator[str]:
    for term in volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ()):
        for each in (*term.get("matchExpressions", ()), *term.get("matchFields", ())):
            if each["operator"] == "In" and each["key"].endswith(("hostname", "nodename", "/node", ".name")):
                yield from each["values"]


def _described(volume: Json) -> str:
    spec, claim = volume["spec"], volume["spec"].get("claimRef")
    name = f"{claim['namespace']}/{claim['name']}" if claim else volume["metadata"]["name"]
    folder = spec.get("local") or spec.get("hostPath")
    return f"{name} ({spec['capacity']['storage']})" + (f" in {folder['path']}" if folder else "")
