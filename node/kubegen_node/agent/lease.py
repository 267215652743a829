"""The Lease kube-system/kubegen-apply, which one control plane holds while it applies the state."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from kubegen_node.agent.api import Api, ApiError, Json

_FOLDER = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
_NAME = "kubegen-apply"
# How long a control plane that died while applying keeps the others waiting.
_SECONDS = 30
_RENEW_AFTER = 5


class Lost(Exception):
    """Another control plane holds the lease."""


class Lease:
    """It has run out once it has been seen to stand still, so no two machines' clocks are ever compared."""

    def __init__(self, api: Api, name: str):
        self.api = api
        self.name = name
        self.object: Json = {}
        self.seen: tuple[object, float] = (None, 0.0)
        self.renewed_at = 0.0

    def take(self, record_holder: str | None, record_version: str | None) -> None:
        """Raises Lost. A holder that the record names counts too: an older kubegen holds no Lease."""
        self.object = self.api.get(f"{_FOLDER}/{_NAME}") or {"metadata": {"name": _NAME}, "spec": {}}
        versions = self.object["metadata"].get("resourceVersion"), record_version
        if versions != self.seen[0]:
            self.seen = versions, time.monotonic()
        others = {self.object["spec"].get("holderIdentity"), record_holder} - {None, "", self.name}
        if others and time.monotonic() < self.seen[1] + _SECONDS:
            raise Lost(f"{others.pop()} holds it")
        self._write(holderIdentity=self.name, leaseDurationSeconds=_SECONDS, acquireTime=_now())

    def keep(self) -> None:
        """Raises Lost if somebody else has written it meanwhile."""
        if time.monotonic() >= self.renewed_at + _RENEW_AFTER:
            self._write()

    def release(self) -> None:
        with suppress(Lost, ApiError):  # it then runs out by itself
            self._write(holderIdentity=None)

    def _write(self, **changes: object) -> None:
        exists, started = "resourceVersion" in self.object["metadata"], time.monotonic()
        method, path = ("PUT", f"{_FOLDER}/{_NAME}") if exists else ("POST", _FOLDER)
        spec = self.object["spec"] | changes | {"renewTime": _now()}
        try:
            self.object = self.api.request(method, path, self.object | {"spec": spec})
        except ApiError as error:
            raise (Lost(str(error)) if error.status == 409 else error) from None
        self.renewed_at = started


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
