"""Decide whether this control plane's state is the one that the cluster should have.

A newer state is applied at once. Any other is applied only when every control plane runs it, whatever its
serial. So a revert or a rollback takes effect, but one control plane that lags behind undoes nothing.
Each says in a ConfigMap of its own what it runs, whether that is on trial, and which files it has.
"""

import base64
import hmac
import json
import secrets
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kubegen_node.agent import host_files
from kubegen_node.agent.api import Api, Conflict, Json
from kubegen_node.agent.objects import has_condition
from kubegen_node.agent.record import CONFIG_MAPS, Record
from kubegen_node.agent.releases import origin

_LABEL = "kubegen.io/control-plane"
_PREFIX = "kubegen-node-"
_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_KEY = "kubegen-apply"
_MISSING = ""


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
        status |= {"files": self._file_digests(), "onTrial": self._is_on_trial()}
        if published.get(self.name) != status:
            metadata = {"name": f"{_PREFIX}{self.name}", "labels": {_LABEL: self.name}}
            data = {key: json.dumps(value) for key, value in status.items()}
            item = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
            self.api.apply(f"{CONFIG_MAPS}/{metadata['name']}", item)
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
        if not (own := self._file_digests()):
            return {}, {}
        by_node = {
            name: {file: digest for file, digest in peer["files"].items() if file in own}
            for name, peer in self._peers(self._read_statuses())
            if "files" in peer
        } | {self.name: own}
        if not _mismatches(by_node):
            return own, {}
        running = (name for name in by_node if name == self.name or not self._is_down(name))
        return own, _mismatches({name: by_node[name] for name in running})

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

    def _file_digests(self) -> dict[str, str]:
        """The digests are published, so a secret key keeps weak passwords from being guessed."""
        if not (digests := dict.fromkeys(set(files_of(self.state).values()), _MISSING)):
            return {}
        while not (secret := self.api.get(f"{_SECRETS}/{_KEY}")):
            data = {"key": base64.b64encode(secrets.token_bytes(32)).decode()}
            with suppress(Conflict):
                self.api.request("POST", _SECRETS, {"metadata": {"name": _KEY}, "data": data})
        key = str(secret["data"]["key"]).encode()
        for file in digests:
            with suppress(OSError):
                digests[file] = hmac.digest(key, host_files.read(file), "sha256").hex()[:16]
        return digests


def files_of(state: Json) -> dict[str, str]:
    values = {origin(name): chart["valuesFile"] for name, chart in state["charts"].items()}
    return {name: path for name, path in (state["hostFiles"] | values).items() if path}


def _mismatches(by_node: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Return what is wrong with each file on which the nodes disagree. Nothing tells which copy is right."""
    holders: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, digests in sorted(by_node.items()):
        for file, digest in digests.items():
            holders[file][digest].append(node)
    return {
        file: f"{file} cannot be read on {', '.join(copies[_MISSING])}"
        if _MISSING in copies
        else f"{file} differs between {' and '.join(map(', '.join, copies.values()))}"
        for file, copies in holders.items()
        if len(copies) > 1
    }
