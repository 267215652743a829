"""The ConfigMap kube-system/kubegen: the cluster's state, what has been applied, and who is applying now."""

import json
import time
from typing import Any

from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.lease import Lease, Lost

FOLDER = "/api/v1/namespaces/kube-system/configmaps"
# An older kubegen knows no Lease. It stays away from a pass until the time that the record gives.
_LONGEST_PASS = 3600


class Record:
    def __init__(self, api: Api):
        self.api = api
        self.object: Json = api.get(f"{FOLDER}/kubegen") or {"metadata": {"name": "kubegen"}}

    def get(self, key: str, default: Any) -> Any:
        data = self.object.get("data", {})
        return json.loads(data[key]) if key in data else default

    @property
    def serial(self) -> int:
        return int(self.get("serial", 0))


class HeldRecord(Record):
    """The record during a pass. Each write names the version that was read, so a stale pass cannot go on."""

    def __init__(self, record: Record, lease: Lease):
        """Raises Lost unless the lease can be taken."""
        self.api, self.object, self.lease = record.api, record.object, lease
        lease.take(self.get("holder", None), self.object["metadata"].get("resourceVersion"))

    def write(self, packed: Json | None = None, **values: Any) -> None:
        """Raises Lost if somebody else has written meanwhile. `packed` replaces its binary data."""
        self.keep()
        values["until"] = int(time.time()) + _LONGEST_PASS
        data = self.object.get("data", {}) | {key: json.dumps(value) for key, value in values.items()}
        changes = {"data": data} | ({"binaryData": packed} if packed else {})
        exists = "resourceVersion" in self.object["metadata"]
        method, path = ("PUT", f"{FOLDER}/kubegen") if exists else ("POST", FOLDER)
        try:
            self.object = self.api.request(method, path, self.object | changes)
        except ApiError as error:
            raise (Lost(str(error)) if error.status == 409 else error) from None

    def keep(self) -> None:
        """Call before each change to the cluster."""
        self.lease.keep()
