"""This module decides whether this control plane's state is the one that the cluster should have.

A newer state is applied at once. Any other is applied only when every control plane runs it, whatever its
serial. So a revert or a rollback takes effect, but one control plane that lags behind undoes nothing.
Each says in a ConfigMap of its own what it runs, whether that is on trial, and which files it has.
"""

import json
from pathlib import Path

from kubegen_node.agent import file_digests
from kubegen_node.agent.api import Api, Json
from kubegen_node.agent.objects import has_condition
from kubegen_node.agent.record import CONFIG_MAPS, Record

_LABEL = "kubegen.io/control-plane"
_PREFIX = "kubegen-node-"


class Precedence:
    def __init__(self, api: Api, state: Json):
        self.api, self.state = api, state
        self.name: str = state["self"]
        self.listed: list[str] = state["controlPlanes"]
        self.serial: int = state["serial"]
        self.digest: str = state["digest"]

    def is_recorded(self, record: Record) -> bool:
        return (record.serial, record.get("digest")) == (self.serial, self.digest)

    def waiting_for(self, record: Record) -> list[str]:
        """Return the control planes that keep this state from being applied, and publish this one's status.

        `record` must have been read first, since whoever changes that has published before.
        """
        published = self._read_statuses()
        if self.is_recorded(record) or (record.serial and self._is_newer(record)):
            names = []
        elif record.serial:
            names = [name for name, peer in self._peers(published) if peer.get("digest") != self.digest]
        else:  # The cluster is new, or its record was deleted.
            names = [name for name, peer in self._peers(published) if peer.get("serial", 0) > self.serial]
        status = {"serial": self.serial, "digest": self.digest, "waitingFor": names}
        # The files are read first, since a system that brings new ones is on trial by then.
        status |= {"files": file_digests.compute(self.api, self.state), "onTrial": self._is_on_trial()}
        if published.get(self.name) != status:
            self._publish(status)
        return names

    def upcoming_digests(self, record: Record) -> set[str]:
        """Return the digests of other control planes' states that are about to be applied."""
        past = {self.digest, *record.get("superseded", [])}
        peers = self._peers(self._read_statuses())
        return {peer["digest"] for _, peer in peers if peer.get("serial", 0) >= self.serial} - past

    def on_trial(self) -> list[str]:
        """Return the control planes that may still go back to their previous system."""
        others = [name for name, peer in self._peers(self._read_statuses()) if peer.get("onTrial")]
        return sorted(others + [self.name] * self._is_on_trial())

    def compare_files(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return each file's digest, and what is wrong with those of which others have other copies."""
        if not (own := file_digests.compute(self.api, self.state)):
            return {}, {}
        by_node = {
            name: {file: digest for file, digest in peer["files"].items() if file in own}
            for name, peer in self._peers(self._read_statuses())
            if "files" in peer
        } | {self.name: own}
        if not file_digests.mismatches(by_node):
            return own, {}
        running = (name for name in by_node if name == self.name or not self._is_down(name))
        return own, file_digests.mismatches({name: by_node[name] for name in running})

    def forget_unlisted(self) -> None:
        """Delete the status of each former control plane. One that still runs publishes it again."""
        for name in self._read_statuses().keys() - {self.name, *self.listed}:
            self.api.delete(f"{CONFIG_MAPS}/{_PREFIX}{name}")

    def _is_on_trial(self) -> bool:
        try:
            return Path(self.state["trialPhase"]).read_text().strip() not in ("kept", "undone", "left")
        except OSError:  # There has been no trial, since each makes that file readable.
            return False

    def _is_down(self, name: str) -> bool:
        return has_condition(self.api.get(f"/api/v1/nodes/{name}") or {}, "Ready", "Unknown")

    def _is_newer(self, record: Record) -> bool:
        # Two states have one serial after a change in Nix alone, or on two branches. The later one wins.
        unseen = self.digest not in record.get("superseded", [])
        return self.serial > record.serial or (self.serial == record.serial and unseen)

    def _peers(self, published: dict[str, Json]) -> list[tuple[str, Json]]:
        """Return each other control plane with its status, which is empty if it has published none."""
        # An older state does not list the control planes that came later. A removed one has no Node.
        return [
            (name, published.get(name, {}))
            for name in sorted({*self.listed, *published} - {self.name})
            if (name in published and name in self.listed) or self.api.exists(f"/api/v1/nodes/{name}")
        ]

    def _read_statuses(self) -> dict[str, Json]:
        return {
            item["metadata"]["labels"][_LABEL]: {key: json.loads(text) for key, text in item["data"].items()}
            for item in self.api.items(f"{CONFIG_MAPS}?labelSelector={_LABEL}")
        }

    def _publish(self, status: Json) -> None:
        metadata = {"name": f"{_PREFIX}{self.name}", "labels": {_LABEL: self.name}}
        data = {key: json.dumps(value) for key, value in status.items()}
        item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self.api.apply(f"{CONFIG_MAPS}/{metadata['name']}", item)
