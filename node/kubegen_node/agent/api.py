"""The agent talks to the Kubernetes API through this small client."""

import json
import select
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

_JSON = "application/json"
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
_RETRIES = 10


class ApiError(Exception):
    """A request has failed, or what the cluster holds keeps the agent from going on."""

    def __init__(self, message: str, status: int | None = None, causes: Sequence[Json] = ()):
        super().__init__(message)
        self.status, self.causes = status, causes

    @property
    def is_rejection(self) -> bool:
        """Tell whether the object itself is at fault, so that waiting cannot help."""
        return self.status in (400, 413, 422) or "failed to create typed patch object" in str(self)


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """Somebody else, often another control plane, has written the object first."""


class TooManyRequests(ApiError):
    """The server is under load, or is filling its cache of a new kind."""


class Api:
    def __init__(self, server: str, ca: str, certificate: str, key: str):
        context = ssl.create_default_context(cafile=ca)
        context.load_cert_chain(certificate, key)
        self.connect = partial(HTTPSConnection, urlsplit(server).netloc, timeout=20, context=context)
        self.local = threading.local()

    def request(
        self, method: str, path: str, body: Json | None = None, media_type: str = "json", accept: str = _JSON
    ) -> Json:
        headers = {"Content-Type": f"application/{media_type}", "Accept": accept, "User-Agent": "kubegen"}
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        for _ in range(_RETRIES):
            with suppress(TooManyRequests):
                return self._send(method, path, data, headers)
            time.sleep(1)
        return self._send(method, path, data, headers)

    def _send(self, method: str, path: str, data: bytes | None, headers: dict[str, str]) -> Json:
        # Each thread keeps its connection, since a handshake takes as long as several requests.
        connection = self.local.connection = getattr(self.local, "connection", None) or self.connect()
        try:
            if connection.sock and select.select([connection.sock], [], [], 0)[0]:
                connection.close()  # The server has hung up.
            connection.request(method, path, data, headers)
            response = connection.getresponse()
            text = response.read()
            if response.status >= 300:
                raise _parse_error(response.status, text)
            return dict(json.loads(text))
        except (OSError, HTTPException, ValueError) as error:
            connection.close()
            raise ApiError(str(error)) from None

    def get(self, path: str, accept: str = _JSON) -> Json | None:
        with suppress(NotFound):
            return self.request("GET", path, accept=accept)
        return None

    def exists(self, path: str) -> bool:
        return self.get(path, _METADATA.format("")) is not None

    def items(self, path: str) -> list[Json]:
        return self.request("GET", path)["items"] or []

    def list_metadata(self, path: str) -> list[Json]:
        return self.request("GET", path, accept=_METADATA.format("List"))["items"] or []

    def watch(self, collection: str, name: str) -> Iterator[Json]:
        """Yield an object, and then each new version of it, for some minutes."""
        query = f"watch=true&fieldSelector=metadata.name={name}&allowWatchBookmarks=true&timeoutSeconds=600"
        try:
            with closing(self.connect(timeout=90)) as connection:  # A bookmark comes about once a minute.
                connection.request("GET", f"{collection}?{query}", headers={"User-Agent": "kubegen"})
                if (response := connection.getresponse()).status >= 300:
                    raise _parse_error(response.status, response.read())
                events = map(json.loads, response)
                yield from (event["object"] for event in events if event["type"] in ("ADDED", "MODIFIED"))
        except (OSError, HTTPException, ValueError) as error:
            raise ApiError(str(error)) from None

    def delete(self, path: str, uid: str | None = None) -> None:
        with suppress(NotFound):
            self.request("DELETE", path, {"propagationPolicy": "Background", "preconditions": {"uid": uid}})

    def patch(self, path: str, changes: Json, manager: str = "kubegen") -> Json:
        return self.request("PATCH", f"{path}?fieldManager={manager}", changes, "merge-patch+json")

    def apply(
        self, path: str, item: Json, manager: str = "kubegen", *, strict: bool = True, dry_run: bool = False
    ) -> Json:
        query = f"fieldManager={manager}&force=true&fieldValidation={'Strict' if strict else 'Ignore'}"
        return self.request("PATCH", f"{path}?{query}{'&dryRun=All' * dry_run}", item, "apply-patch+yaml")


def _parse_error(code: int, text: bytes) -> ApiError:
    error_type = {404: NotFound, 409: Conflict, 429: TooManyRequests}.get(code, ApiError)
    try:
        status = json.loads(text)
        return error_type(status["message"], code, status.get("details", {}).get("causes", ()))
    except (ValueError, KeyError):
        return error_type(f"the API server answers with status {code}", code)
