"""Gives each Node its pod ranges, labels and taints, and takes back only what kubegen gave."""

import json
from urllib.parse import quote

from api import Api, ApiError, Json
from record import Record

# A label, so that the API server can pick out the Nodes that are new or behind.
_SERIAL = "kubegen.io/serial"
_GIVEN = "kubegen.io/given"


class Nodes:
    def __init__(self, api: Api, state: Json):
        self.api = api
        self.serial: int = state["serial"]
        self.rows: dict[str, Json] = state["nodes"]
        self.selector = ""  # the first round looks at all

    def step(self) -> str:
        if Record(self.api).serial > self.serial:
            return ""
        notes = []
        for node in self.api.request("GET", f"/api/v1/nodes?labelSelector={self.selector}")["items"]:
            name, serial = node["metadata"]["name"], node["metadata"].get("labels", {}).get(_SERIAL, "")
            if (row := self.rows.get(name)) is None or (serial.isdigit() and int(serial) > self.serial):
                continue
            if (ranges := node["spec"].get("podCIDRs")) and ranges != row.get("podRanges"):
                notes.append(
                    f"The Node {name} has the pod ranges {ranges}, not the lock's. Delete that Node."
                )
            try:
                self.api.request("PATCH", f"/api/v1/nodes/{name}", self.patch(node, row), "merge-patch+json")
            except ApiError as error:
                if error.status != 409:  # a conflict only means that the next round must look again
                    notes.append(f"Cannot update the Node {name}: {error}")
        self.selector = quote(f"{_SERIAL}!={self.serial}")
        return "\n".join(notes)

    def patch(self, node: Json, row: Json) -> Json:
        metadata, labels, taints = node["metadata"], row.get("labels", {}), row.get("taints", [])
        given = {"labels": sorted(labels), "taints": sorted(map(_identity, taints))}
        try:
            before = json.loads(metadata.get("annotations", {})[_GIVEN])
            old_labels, old_taints = map(str, before["labels"]), map(str, before["taints"])
        except (KeyError, TypeError, ValueError):
            old_labels = old_taints = map(str, ())
        ours = {*old_taints, *given["taints"]}
        spec: Json = {
            "taints": [each for each in node["spec"].get("taints", ()) if _identity(each) not in ours]
        }
        spec["taints"] += taints
        if not node["spec"].get("podCIDRs") and (ranges := row.get("podRanges")):
            spec |= {"podCIDR": ranges[0], "podCIDRs": ranges}
        return {
            "metadata": {
                # Taints are replaced as a whole, so the patch must fail if somebody else has changed them.
                "resourceVersion": metadata["resourceVersion"],
                "labels": {**dict.fromkeys(old_labels), **labels, _SERIAL: str(self.serial)},
                "annotations": {_GIVEN: json.dumps(given)},
            },
            "spec": spec,
        }


def _identity(taint: Json) -> str:
    return f"{taint['key']}:{taint['effect']}"
