"""The few requests that the agent makes to the Kubernetes API."""

import json
import ssl
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

Json = dict[str, Any]


class ApiError(Exception):
    def __init__(self, message: str, status: int | None = None):
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, server: str, ca: str, certificate: str, key: str):
        context = ssl.create_default_context(cafile=ca)
        context.load_cert_chain(certificate, key)
        self.server = server
        self.opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))

    def request(self, method: str, path: str, body: Json | None = None, kind: str = "json") -> Json:
        headers = {"Content-Type": f"application/{kind}", "User-Agent": "kubegen"}
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode()
        try:
            with self.opener.open(
                Request(self.server + path, data, headers, method=method), timeout=20
            ) as reply:
                return dict(json.load(reply))
        except HTTPError as error:
            raise ApiError(_message(error), error.code) from None
        except (OSError, HTTPException, ValueError) as error:
            raise ApiError(str(error)) from None

    def get(self, path: str) -> Json | None:
        try:
            return self.request("GET", path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise


def _message(error: HTTPError) -> str:
    try:
        return str(json.load(error)["message"])
    except (OSError, HTTPException, ValueError, KeyError):
        return str(error)
