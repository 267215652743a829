"""Each Node gets its pod ranges, labels and taints. Only what kubegen gave is ever taken back."""

import json
import re
import time
from contextlib import suppress
from urllib.parse import quote

from kubegen_node.agent.api import ApiError, Conflict, Json
from kubegen_node.agent.controller import Controller
from kubegen_node.agent.objects import name_of
from kubegen_node.agent.record import Record

# These two are labels, so that the API server can pick out the Nodes that are new or behind.
_SERIAL = "kubegen.io/serial"
_STATE = "kubegen.io/state"
# The policy in control-plane/node-limits.nix keeps a kubelet from changing this, and those labels.
_GIVEN = "kubegen.io/given"
_RESYNC_SECONDS = 30
# A Node starts with such a taint so that somebody else, when ready, takes it off.
_STARTUP_TAINT = re.compile(r"not-?ready|uninitiali[sz]ed|unregistered|startup")


class NodeController(Controller):
    resync_at = 0.0

    def reconcile(self) -> str | None:
        # A newer state need not wait for the lease, which a slow chart may hold.
        record, rows = Record(self.api), self.state["nodes"]
        if self.precedence.waiting_for(record):
            return None
        selector = quote(f"{_STATE}!={self.state['digest']}")
        if time.monotonic() >= self.resync_at:
            selector, self.resync_at = "", time.monotonic() + _RESYNC_SECONDS
        nodes = self.api.items(f"/api/v1/nodes?labelSelector={selector}")
        stale = [node for node in nodes if name_of(node) in rows and self.is_stale(node, rows[name_of(node)])]
        # Both are asked after the Nodes were read, so that no newer state's work is among what this undoes.
        if not stale or Record(self.api).get("digest") != record.get("digest"):
            return None
        upcoming, notes = self.precedence.upcoming_digests(record), []
        for node in stale:
            if node["metadata"].get("labels", {}).get(_STATE) in upcoming:
                continue
            name, cidrs = name_of(node), node["spec"].get("podCIDRs")
            if cidrs and (rows[name].get("podRanges") or cidrs) != cidrs:
                notes.append(f"The Node {name} has the pod ranges {cidrs}, not the lock's. Delete that Node.")
            try:
                with suppress(Conflict):  # The next round looks again.
                    self.api.patch(f"/api/v1/nodes/{name}", self.make_patch(node, rows[name]))
            except ApiError as error:
                notes.append(f"Cannot update the Node {name}: {error}")
        return "\n".join(notes)

    def is_stale(self, node: Json, row: Json) -> bool:
        labels = {**row.get("labels", {}), _STATE: self.state["digest"]}
        live = set(map(_taint_id, node["spec"].get("taints", ())))
        lasting = {_taint_id(taint) for taint in row.get("taints", ()) if not _is_for_startup(taint)}
        return not (labels.items() <= node["metadata"].get("labels", {}).items() and lasting <= live)

    def make_patch(self, node: Json, row: Json) -> Json:
        metadata, labels, taints = node["metadata"], row.get("labels", {}), row.get("taints", [])
        given = {"labels": sorted(labels), "taints": sorted(map(_taint_id, taints))}
        try:
            before = json.loads(metadata.get("annotations", {})[_GIVEN])
            old_labels, old_taints = set(map(str, before["labels"])), set(map(str, before["taints"]))
        except (KeyError, TypeError, ValueError):
            old_labels = old_taints = set()
        live = node["spec"].get("taints", ())
        ours, lifted = {*old_taints, *given["taints"]}, old_taints - set(map(_taint_id, live))
        wanted = [taint for taint in taints if not (_taint_id(taint) in lifted and _is_for_startup(taint))]
        spec = {"taints": [taint for taint in live if _taint_id(taint) not in ours] + wanted}
        if not node["spec"].get("podCIDRs") and (ranges := row.get("podRanges")):
            spec |= {"podCIDR": ranges[0], "podCIDRs": ranges}
        state_labels = {_SERIAL: str(self.state["serial"]), _STATE: self.state["digest"]}
        return {
            "metadata": {
                # Taints are replaced as a whole, so the patch must fail if somebody else has changed them.
                "resourceVersion": metadata["resourceVersion"],
                "labels": dict.fromkeys(old_labels) | labels | state_labels,
                "annotations": {_GIVEN: json.dumps(given)},
            },
            "spec": spec,
        }


def _taint_id(taint: Json) -> str:
    return f"{taint['key']}:{taint['effect']}"


def _is_for_startup(taint: Json) -> bool:
    return bool(_STARTUP_TAINT.search(taint["key"]))
