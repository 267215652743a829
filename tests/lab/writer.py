"""A client that keeps writing, and remembers which writes the API acknowledged."""

import base64
import contextlib
import http.client
import itertools
import json
import ssl
import tempfile
import threading
import time
import uuid
from urllib.parse import urlsplit

import yaml

from .cluster import Cluster
from .node import Node
from .waiting import eventually


class Writer:
    """Within `with`, creates ConfigMaps as the admin: from outside, or from a node as its kubelet would."""

    def __init__(self, cluster: Cluster, node: Node | None = None):
        self._cluster = cluster
        self._node = node
        self.read_kubeconfig()
        self._network = node.network if node else cluster.outside
        self._label = uuid.uuid4().hex[:8]
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)
        self.acknowledged: dict[str, float] = {}

    def read_kubeconfig(self) -> None:
        """From now on, write with the keys that the admin's kubeconfig has."""
        kubeconfig = yaml.safe_load(self._cluster.kubeconfig.read_text())
        server, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
        tls = ssl.create_default_context(
            cadata=base64.b64decode(server["certificate-authority-data"]).decode()
        )
        with tempfile.NamedTemporaryFile(buffering=0) as pair:
            pair.write(
                b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
            )
            tls.load_cert_chain(pair.name)
        self._tls = tls
        self._address = urlsplit(
            self._node.system.facts["apiServer"] if self._node else server["server"]
        ).netloc

    def __enter__(self) -> "Writer":
        with self._network():
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def wait_for_writes(self, count: int = 5, timeout: float = 60) -> None:
        """Until that many more have been acknowledged."""
        goal = len(self.acknowledged) + count
        eventually(
            lambda: len(self.acknowledged) >= goal, f"writes to {self._address}", timeout, interval=0.1
        )

    def longest_pause(self) -> float:
        return max(later - earlier for earlier, later in itertools.pairwise(self.acknowledged.values()))

    def lost(self) -> set[str]:
        stored = self._cluster.get("configmaps", f"--selector=writer={self._label}")["items"]
        return self.acknowledged.keys() - {item["metadata"]["name"] for item in stored}

    def _write(self) -> None:
        for number in itertools.count():
            if self._stop.wait(0.2):
                return
            name = f"write-{self._label}-{number}"
            body = json.dumps({"metadata": {"name": name, "labels": {"writer": self._label}}})
            connection = http.client.HTTPSConnection(self._address, context=self._tls, timeout=3)
            with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
                path = "/api/v1/namespaces/default/configmaps"
                connection.request("POST", path, body, {"Content-Type": "application/json"})
                if connection.getresponse().status == 201:
                    self.acknowledged[name] = time.monotonic()
