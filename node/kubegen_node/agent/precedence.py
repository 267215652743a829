"""Whether this control plane's state is the one that the cluster should have.

A newer state is applied at once. Any other only when every control plane runs it, whatever its serial:
so a revert or a rollback takes effect, but one control plane that lags behind undoes nothing.
Each says in a ConfigMap of its own what it runs, whether that is on trial, and which files it has.
"""

import json
from pathlib import Path

from kubegen_node.agent import copies
from kubegen_node.agent.api import Api, Json
from kubegen_node.agent.record import FOLDER, Record

_LABEL = "kubegen.io/control-plane"
_PREFIX = "kubegen-node-"


class Precedence:
    def __init__(self, api: Api, state: Json):
        self.api = api
        self.state = state
        self.name: str = state["self"]
        self.listed: list[str] = state["controlPlanes"]
        self.serial: int = state["serial"]
        self.digest: str = state["digest"]

    def is_recorded(self, record: Record) -> bool:
        return (record.serial, record.get("digest", None)) == (self.serial, self.digest)

    def waiting_for(self, record: Record) -> list[str]:
        """The control planes that keep this state from being applied. It tells the others so.

        `record` must have been read first: whoever changes that has published before.
        """
        published = self._published()
        if self.is_recorded(record):
            names = []
        elif not record.serial:  # a new cluster, or a deleted record
            names = [name for name, other in self._others(published).items() if self._is_ahead(other)]
        elif self._is_newer(record):
            names = []
        else:
            names = [
                name for name, other in self._others(published).items() if other.get("digest") != self.digest
            ]
        own = {"serial": self.serial, "digest": self.digest, "waitingFor": names}
        # The files are read first, since a system that brings new ones is on trial by then.
        own |= {"files": copies.digests(self.api, self.state), "onTrial": self._is_on_trial()}
        if published.get(self.name) != own:
            self._publish(own)
        return names

    def ahead(self, record: Record) -> set[str]:
        """The digests of other control planes' states that are about to be applied."""
        past = {self.digest, *record.get("superseded", [])}
        others = self._others(self._published()).values()
        return {other["digest"] for other in others if other.get("serial", 0) >= self.serial} - past

    def trials(self) -> list[str]:
        """Returns the control planes that may still go back to their previous system."""
        others = [name for name, other in self._others(self._published()).items() if other.get("onTrial")]
        return sorted(others + [self.name] * self._is_on_trial())

    def files(self) -> tuple[dict[str, str], dict[str, str]]:
        """Returns each file's digest, and what is wrong with those of which others have other copies."""
        if not (own := copies.digests(self.api, self.state)):
            return {}, {}
        theirs = {
            name: {file: digest for file, digest in other["files"].items() if file in own}
            for name, other in self._others(self._published()).items()
            if "files" in other
        }
        if not copies.disputes(by_node := theirs | {self.name: own}):
            return own, {}
        awake = (name for name in by_node if name == self.name or not self._is_down(name))
        return own, copies.disputes({name: by_node[name] for name in awake})

    def forget_former(self) -> None:
        """One that still runs publishes again."""
        for name in self._published().keys() - {self.name, *self.listed}:
            self.api.delete(f"{FOLDER}/{_PREFIX}{name}")

    def _is_on_trial(self) -> bool:
        try:
            return Path(self.state["trialPhase"]).read_text().strip() not in ("kept", "undone", "left")
        except OSError:  # there has been none, since each makes that file readable
            return False

    def _is_down(self, name: str) -> bool:
        node = self.api.get(f"/api/v1/nodes/{name}") or {}
        conditions = node.get("status", {}).get("conditions", ())
        return any((found["type"], found["status"]) == ("Ready", "Unknown") for found in conditions)

    def _is_newer(self, record: Record) -> bool:
        """Two states have one serial after a change in Nix alone, or on two branches. The later one wins."""
        unseen = self.digest not in record.get("superseded", [])
        return self.serial > record.serial or (self.serial == record.serial and unseen)

    def _is_ahead(self, other: Json) -> bool:
        return bool(other.get("serial", 0) > self.serial)

    def _others(self, published: dict[str, Json]) -> dict[str, Json]:
        """What each runs; nothing for one that has not said."""
        names = sorted({*self.listed, *published} - {self.name})
        return {name: published.get(name, {}) for name in names if self._counts(name, name in published)}

    def _counts(self, name: str, published: bool) -> bool:
        """An older state does not list the control planes that came later. A removed one has no Node."""
        return (published and name in self.listed) or self.api.exists(f"/api/v1/nodes/{name}")

    def _published(self) -> dict[str, Json]:
        items = self.api.request("GET", f"{FOLDER}?labelSelector={_LABEL}")["items"]
        return {
            item["metadata"]["labels"][_LABEL]: {key: json.loads(text) for key, text in item["data"].items()}
            for item in items
        }

    def _publish(self, values: Json) -> None:
        metadata = {"name": f"{_PREFIX}{self.name}", "labels": {_LABEL: self.name}}
        data = {key: json.dumps(value) for key, value in values.items()}
        item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        self.api.apply(f"{FOLDER}/{metadata['name']}", item)
