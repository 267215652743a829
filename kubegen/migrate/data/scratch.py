"""Drive `kubegen-scratch`, a control plane's spare etcd and API server for one snapshot."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubegen.errors import KubegenError
from kubegen.inventory.types.freeform import Json
from kubegen.ssh.host import Host, script

_COMMAND = "kubegen-scratch"


@dataclass(frozen=True)
class Scratch:
    host: Host

    @classmethod
    @contextmanager
    def holding(cls, snapshot: Path, host: Host) -> Iterator[Self]:
        host.call(_COMMAND, "load", stdin=snapshot, timeout=None)
        try:
            yield cls(host)
        finally:
            with suppress(KubegenError):  # Its units end by themselves too.
                host.call(_COMMAND, "stop", retry=False)

    def serve(self, encryption_configuration: bytes) -> None:
        self.host.call(_COMMAND, "serve", stdin=encryption_configuration, timeout=None)

    def stop_serving(self) -> None:
        self.host.call(_COMMAND, "stop-serving")

    def get(self, *arguments: str) -> list[Json]:
        output = self._kubectl("get", *arguments, "--ignore-not-found", "--output=json")
        return list(json.loads(output or b"{}").get("items", []))

    def resources(self, group: str) -> list[str]:
        listed = json.loads(self._kubectl("get", f"--raw=/apis/{group}/v1"))["resources"]
        return [resource["name"] for resource in listed]

    def create(self, item: Json) -> None:
        self._kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", items=[item])

    def delete(self, items: list[Json]) -> None:
        if items:
            self._kubectl("delete", "--wait=false", "--filename=-", items=items)

    def rewrite(self, resource: str) -> None:
        self.host.run(script("kubectl"), "rewrite", resource, _COMMAND, "kubectl", timeout=None)

    def erase(self, prefixes: Iterable[str]) -> None:
        """Delete straight from etcd, where no finalizer waits for a machine that is gone."""
        for prefix in prefixes:
            self.host.call(_COMMAND, "etcdctl", "del", "--prefix", prefix, timeout=None)

    def save(self, file: Path) -> None:
        with file.open("wb") as output:
            self.host.call(_COMMAND, "print", into=output, timeout=None)

    def _kubectl(self, *arguments: str, items: list[Json] | None = None) -> bytes:
        given = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode() if items else b""
        return self.host.call(_COMMAND, "kubectl", *arguments, stdin=given, timeout=None)
