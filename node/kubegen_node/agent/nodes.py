"""Gives each Node its pod ranges, labels and taints, and takes back only what kubegen gave."""

import json
import re
import time
from urllib.parse import quote

from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.precedence import Precedence
from kubegen_node.agent.record import Record

# Labels, so that the API server can pick out the Nodes that are new or behind.
_SERIAL = "kubegen.io/serial"
_STATE = "kubegen.io/state"
# The policy in control-plane/node-limits.nix keeps a kubelet from changing this, and those labels.
_GIVEN = "kubegen.io/given"
_SECONDS_BETWEEN_REPAIRS = 30
# A Node starts with such a taint so that somebody else, when ready, takes it off.
_AT_STARTUP = re.compile(r"not-?ready|uninitiali[sz]ed|unregistered|startup")


class Nodes:
    def __init__(self, api: Api, state: Json):
        self.api = api
        self.precedence = Precedence(api, state)
        self.serial: int = state["serial"]
        self.digest: str = state["digest"]
        self.rows: dict[str, Json] = state["nodes"]
        self.repair_at = 0.0

    def step(self) -> str:
        # A newer state need not wait for the lease, which a slow chart may hold.
        record = Record(self.api)
        if self.precedence.waiting_for(record):
            return ""
        selector = quote(f"{_STATE}!={self.digest}")
        if time.monotonic() >= self.repair_at:
            selector, self.repair_at = "", time.monotonic() + _SECONDS_BETWEEN_REPAIRS
        nodes = self.api.request("GET", f"/api/v1/nodes?labelSelector={selector}")["items"]
        listed = (node for node in nodes if node["metadata"]["name"] in self.rows)
        due = [node for node in listed if self.is_due(node, self.rows[node["metadata"]["name"]])]
        # Both asked after the Nodes were read, so that no newer state's work is among what this undoes.
        if not due or Record(self.api).get("digest", None) != record.get("digest", None):
            return ""
        ahead, notes = self.precedence.ahead(record), []
        for node in due:
            name, row = node["metadata"]["name"], self.rows[node["metadata"]["name"]]
            if node["metadata"].get("labels", {}).get(_STATE) in ahead:
                continue
            ranges = node["spec"].get("podCIDRs")
            if ranges and (row.get("podRanges") or ranges) != ranges:
                notes.append(
                    f"The Node {name} has the pod ranges {ranges}, not the lock's. Delete that Node."
                )
            try:
                self.api.request("PATCH", f"/api/v1/nodes/{name}", self.patch(node, row), "merge-patch+json")
            except ApiError as error:
                if error.status != 409:  # a conflict only means that the next round must look again
                    notes.append(f"Cannot update the Node {name}: {error}")
        return "\n".join(notes)

    def is_due(self, node: Json, row: Json) -> bool:
        labels = {**row.get("labels", {}), _STATE: self.digest}
        present = set(map(_identity, node["spec"].get("taints", ())))
        lasting = {
            _identity(taint) for taint in row.get("taints", ()) if not _AT_STARTUP.search(taint["key"])
        }
        return not (labels.items() <= node["metadata"].get("labels", {}).items() and lasting <= present)

    def patch(self, node: Json, row: Json) -> Json:
        metadata, labels, taints = node["metadata"], row.get("labels", {}), row.get("taints", [])
        given = {"labels": sorted(labels), "taints": sorted(map(_identity, taints))}
        try:
            before = json.loads(metadata.get("annotations", {})[_GIVEN])
            old_labels, old_taints = set(map(str, before["labels"])), set(map(str, before["taints"]))
        except (KeyError, TypeError, ValueError):
            old_labels = old_taints = set()
        ours = {*old_taints, *given["taints"]}
        spec: Json = {
            "taints": [each for each in node["spec"].get("taints", ()) if _identity(each) not in ours]
        }
        lifted = old_taints - set(map(_identity, node["spec"].get("taints", ())))
        spec["taints"] += [t for t in taints if not (_identity(t) in lifted and _AT_STARTUP.search(t["key"]))]
        if not node["spec"].get("podCIDRs") and (ranges := row.get("podRanges")):
            spec |= {"podCIDR": ranges[0], "podCIDRs": ranges}
        return {
            "metadata": {
                # Taints are replaced as a whole, so the patch must fail if somebody else has changed them.
                "resourceVersion": metadata["resourceVersion"],
                "labels": {
                    **dict.fromkeys(old_labels),
                    **labels,
                    _SERIAL: str(self.serial),
                    _STATE: self.digest,
                },
                "annotations": {_GIVEN: json.dumps(given)},
            },
            "spec": spec,
        }


def _identity(taint: Json) -> str:
    return f"{taint['key']}:{taint['effect']}"
