"""One control plane holds the Lease kube-system/kubegen-apply while it applies the state."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from kubegen_node.agent.api import Api, ApiError, Conflict, Json

_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_NAME = "kubegen-apply"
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
        self.object = self.api.get(f"{_LEASES}/{_NAME}") or {"metadata": {"name": _NAME}, "spec": {}}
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
        self.object = compare_and_swap(self.api, _LEASES, self.object | {"spec": spec})
        self.renewed_at = started


def compare_and_swap(api: Api, collection: str, item: Json) -> Json:
    """Create or update the object. Raise LeaseLost if somebody else has written it since it was read."""
    try:
        if "resourceVersion" in item["metadata"]:
            return api.request("PUT", f"{collection}/{item['metadata']['name']}", item)
        return api.request("POST", collection, item)
    except Conflict as error:
        raise LeaseLost(str(error)) from None


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
