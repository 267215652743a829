"""Compares the control planes' copies of the files that the state names."""

import base64
import hmac
import secrets
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from kubegen_node.agent import host_files
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.releases import origin

_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_NAME = "kubegen-apply"
_MISSING = ""


def paths(state: Json) -> dict[str, str]:
    """Returns the file of each manifest and chart that has one."""
    values = {origin(name): chart["valuesFile"] for name, chart in state["charts"].items()}
    return {name: path for name, path in (state["hostFiles"] | values).items() if path}


def digests(api: Api, state: Json) -> dict[str, str]:
    """They are published, so they take a secret key. Otherwise a weak password could be guessed from them."""
    files = set(paths(state).values())
    key = _key(api) if files else b""
    found = dict.fromkeys(files, _MISSING)
    for file in files:
        with suppress(OSError):
            found[file] = hmac.digest(key, host_files.read(file), "sha256").hex()[:16]
    return found


def disputes(by_node: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Returns what is wrong with each file on which they disagree. Nothing tells which copy is right."""
    holders: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, found in sorted(by_node.items()):
        for file, digest in found.items():
            holders[file][digest].append(node)
    return {
        file: f"{file} cannot be read on {', '.join(copies[_MISSING])}"
        if _MISSING in copies
        else f"{file} differs between {' and '.join(map(', '.join, copies.values()))}"
        for file, copies in holders.items()
        if len(copies) > 1
    }


def _key(api: Api) -> bytes:
    while not (found := api.get(f"{_SECRETS}/{_NAME}")):
        try:
            api.request("POST", _SECRETS, {"metadata": {"name": _NAME}, "data": {"key": _random()}})
        except ApiError as error:
            if error.status != 409:  # another control plane was quicker
                raise
    return str(found["data"]["key"]).encode()


def _random() -> str:
    return base64.b64encode(secrets.token_bytes(32)).decode()
