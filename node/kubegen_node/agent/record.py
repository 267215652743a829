"""The record is the ConfigMap kube-system/kubegen. It names the state, what is applied, and who applies.

Only the control plane that holds the Lease kube-system/kubegen-apply writes it and applies the state.
"""

import json
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from kubegen_node.agent.api import Api, ApiError, Conflict, Json

CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
# An older kubegen knows no Lease. It stays away from a pass until the time that the record gives.
_LONGEST_PASS = 3600
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_LEASE = "kubegen-apply"
# A control plane that dies while applying keeps the others waiting for this many seconds.
_DURATION = 30
_RENEW_AFTER = 5


class LeaseLost(Exception):
    """Another control plane holds the lease."""


class Lease:
    """The lease expires once it is seen to stand still, so no two machines' clocks are ever compared."""

    def __init__(self, api: Api, identity: str):
        self.api, self.identity = api, identity
        self.object: Json = {}
        self.seen_versions: object = None
        self.seen_at = self.renewed_at = 0.0

    def acquire(self, record_holder: str | None, record_version: str | None) -> None:
        """Take the lease, or raise LeaseLost. The record's holder counts too, as old agents hold no Lease."""
        self.object = self.api.get(f"{_LEASES}/{_LEASE}") or {"metadata": {"name": _LEASE}, "spec": {}}
        versions = self.object["metadata"].get("resourceVersion"), record_version
        if versions != self.seen_versions:
            self.seen_versions, self.seen_at = versions, time.monotonic()
        others = {self.object["spec"].get("holderIdentity"), record_holder} - {None, "", self.identity}
        if others and time.monotonic() < self.seen_at + _DURATION:
            raise LeaseLost(f"{others.pop()} holds it")
        self._write(holderIdentity=self.identity, leaseDurationSeconds=_DURATION, acquireTime=_now())

    def renew(self) -> None:
        """Renew the lease if that is due, or raise LeaseLost. Call this before each change to the cluster."""
        if time.monotonic() >= self.renewed_at + _RENEW_AFTER:
            self._write()

    def release(self) -> None:
        with suppress(LeaseLost, ApiError):  # It then expires by itself.
            self._write(holderIdentity=None)

    def _write(self, **changes: object) -> None:
        started, spec = time.monotonic(), self.object["spec"] | changes | {"renewTime": _now()}
        self.object = _compare_and_swap(self.api, _LEASES, self.object | {"spec": spec})
        self.renewed_at = started


class Record:
    def __init__(self, api: Api):
        self.api = api
        self.object: Json = api.get(f"{CONFIG_MAPS}/kubegen") or {"metadata": {"name": "kubegen"}}

    def get(self, key: str, default: Any = None) -> Any:
        data = self.object.get("data", {})
        return json.loads(data[key]) if key in data else default

    @property
    def serial(self) -> int:
        return int(self.get("serial", 0))


class LockedRecord(Record):
    """This is the record under the lease. Each write names the version read, so a stale pass cannot go on."""

    def __init__(self, record: Record, lease: Lease):
        """Acquire the lease, or raise LeaseLost."""
        self.api, self.object, self.lease = record.api, record.object, lease
        lease.acquire(self.get("holder"), self.object["metadata"].get("resourceVersion"))

    def write(self, binary_data: Json | None = None, **values: Any) -> None:
        """Update these values, and replace the binary data if given. This may raise LeaseLost."""
        self.lease.renew()
        values["until"] = int(time.time()) + _LONGEST_PASS
        data = self.object.get("data", {}) | {key: json.dumps(value) for key, value in values.items()}
        changes = {"data": data} | ({"binaryData": binary_data} if binary_data else {})
        self.object = _compare_and_swap(self.api, CONFIG_MAPS, self.object | changes)


def _compare_and_swap(api: Api, collection: str, item: Json) -> Json:
    """Create or update the object. Raise LeaseLost if somebody else has written it since it was read."""
    try:
        if "resourceVersion" in item["metadata"]:
            return api.request("PUT", f"{collection}/{item['metadata']['name']}", item)
        return api.request("POST", collection, item)
    except Conflict as error:
        raise LeaseLost(str(error)) from None


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
