"""The ConfigMap kube-system/kubegen: the cluster's state, what has been applied, and who is applying now."""

import json
import time
from typing import Any

from api import Api, ApiError, Json

FOLDER = "/api/v1/namespaces/kube-system/configmaps"
# How long a control plane that died while applying keeps the others waiting.
_LEASE_SECONDS = 30


class Record:
    """Each write names the version that was read, so of two control planes only one can go on."""

    def __init__(self, api: Api):
        self.api = api
        self.object: Json = api.get(f"{FOLDER}/kubegen") or {"metadata": {"name": "kubegen"}}

    def get(self, key: str, default: Any) -> Any:
        data = self.object.get("data", {})
        return json.loads(data[key]) if key in data else default

    @property
    def serial(self) -> int:
        return int(self.get("serial", 0))

    def held_by_other(self, name: str) -> bool:
        return bool(self.get("holder", None) not in (None, name) and self.get("until", 0) > time.time())

    def hold(self, **values: Any) -> None:
        """Write `values`, and renew the lease. Raises Lost if somebody else has written meanwhile."""
        values["until"] = int(time.time()) + _LEASE_SECONDS
        data = self.object.get("data", {}) | {key: json.dumps(value) for key, value in values.items()}
        exists = "resourceVersion" in self.object["metadata"]
        method, path = ("PUT", f"{FOLDER}/kubegen") if exists else ("POST", FOLDER)
        try:
            self.object = self.api.request(method, path, self.object | {"data": data})
        except ApiError as error:
            raise Lost(str(error)) from None

    def keep(self) -> None:
        """Call before each change to the cluster."""
        if self.get("until", 0) - time.time() < _LEASE_SECONDS - 5:
            self.hold()


class Lost(Exception):
    """The lease could not be taken or kept."""
