"""The few requests that the agent makes to the Kubernetes API."""

import json
import select
import ssl
import threading
import time
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
# The server turns requests away under load, and while it fills its cache of a new kind.
_TRIES_WHILE_BUSY = 10


class ApiError(Exception):
    def __init__(self, message: str, status: int | None = None, causes: Sequence[Json] = ()):
        super().__init__(message)
        self.status = status
        self.causes = causes

    @property
    def is_rejection(self) -> bool:
        """Whether the object itself is at fault, so that waiting cannot help."""
        return self.status in (400, 413, 422) or "failed to create typed patch object" in str(self)


class Api:
    def __init__(self, server: str, ca: str, certificate: str, key: str):
        context = ssl.create_default_context(cafile=ca)
        context.load_cert_chain(certificate, key)
        self.connect = partial(HTTPSConnection, urlsplit(server).netloc, timeout=20, context=context)
        self.of_thread = threading.local()

    def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        kind: str = "json",
        accept: str = "application/json",
    ) -> Json:
        headers = {"Content-Type": f"application/{kind}", "Accept": accept, "User-Agent": "kubegen"}
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        for _ in range(_TRIES_WHILE_BUSY):
            try:
                return self._send(method, path, data, headers)
            except ApiError as error:
                if error.status != HTTPStatus.TOO_MANY_REQUESTS:
                    raise
            time.sleep(1)
        return self._send(method, path, data, headers)

    def _send(self, method: str, path: str, data: bytes | None, headers: dict[str, str]) -> Json:
        """Each thread keeps its connection, since a handshake costs several requests' time."""
        connection = self.of_thread.connection = getattr(self.of_thread, "connection", None) or self.connect()
        try:
            if connection.sock and select.select([connection.sock], [], [], 0)[0]:
                connection.close()  # the server has hung up
            connection.request(method, path, data, headers)
            reply = connection.getresponse()
            text = reply.read()
            if reply.status >= 300:
                raise _explained(reply.status, text)
            return dict(json.loads(text))
        except (OSError, HTTPException, ValueError) as error:
            connection.close()
            raise ApiError(str(error)) from None

    def get(self, path: str) -> Json | None:
        return self._if_present("GET", path)

    def exists(self, path: str) -> bool:
        return self._if_present("GET", path, _METADATA.format("")) is not None

    def items(self, path: str) -> list[Json]:
        return self.request("GET", path)["items"] or []

    def list_metadata(self, path: str) -> list[Json]:
        return self.request("GET", path, accept=_METADATA.format("List"))["items"] or []

    def delete(self, path: str, uid: str | None = None) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
        self._if_present("DELETE", path, body=options)

    def patch(self, path: str, changes: Json, manager: str = "kubegen") -> Json:
        return self.request("PATCH", f"{path}?fieldManager={manager}", changes, "merge-patch+json")

    def apply(
        self,
        path: str,
        item: Json,
        manager: str = "kubegen",
        validation: str = "Strict",
        *,
        dry_run: bool = False,
    ) -> Json:
        query = f"fieldManager={manager}&force=true&fieldValidation={validation}" + (
            "&dryRun=All" if dry_run else ""
        )
        return self.request("PATCH", f"{path}?{query}", item, "apply-patch+yaml")

    def _if_present(
        self, method: str, path: str, accept: str = "application/json", body: Json | None = None
    ) -> Json | None:
        try:
            return self.request(method, path, body, accept=accept)
        except ApiError as error:
            if error.status == 404:
                return None
            raise


def _explained(code: int, text: bytes) -> ApiError:
    try:
        status = json.loads(text)
        return ApiError(status["message"], code, status.get("details", {}).get("causes", ()))
    except (ValueError, KeyError):
        return ApiError(f"the API server answers with status {code}", code)
