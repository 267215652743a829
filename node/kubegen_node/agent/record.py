"""The record is the ConfigMap kube-system/kubegen. It names the state, what is applied, and who applies."""

import json
import time
from typing import Any

from kubegen_node.agent.api import Api, Json
from kubegen_node.agent.lease import Lease, compare_and_swap

CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
# An older kubegen knows no Lease. It stays away from a pass until the time that the record gives.
_LONGEST_PASS = 3600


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
        self.object = compare_and_swap(self.api, CONFIG_MAPS, self.object | changes)
