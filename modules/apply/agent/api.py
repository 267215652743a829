"""The few requests that the agent makes to the Kubernetes API."""

import json
import ssl
from collections.abc import Sequence
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

Json = dict[str, Any]

_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"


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
        self.server = server
        self.opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))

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
        try:
            with self.opener.open(
                Request(self.server + path, data, headers, method=method), timeout=20
            ) as reply:
                return dict(json.load(reply))
        except HTTPError as error:
            raise _explained(error) from None
        except (OSError, HTTPException, ValueError) as error:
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


def _explained(error: HTTPError) -> ApiError:
    try:
        status = json.load(error)
        return ApiError(status["message"], error.code, status.get("details", {}).get("causes", ()))
    except (OSError, HTTPException, ValueError, KeyError):
        return ApiError(str(error), error.code)
