"""The control planes compare their copies of the files that the state names, by digests."""

import base64
import hmac
import secrets
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from kubegen_node.agent import host_files
from kubegen_node.agent.api import Api, Conflict, Json
from kubegen_node.agent.releases import origin

_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_NAME = "kubegen-apply"
_MISSING = ""


def paths(state: Json) -> dict[str, str]:
    """Return the file of each manifest and chart that has one."""
    values = {origin(name): chart["valuesFile"] for name, chart in state["charts"].items()}
    return {name: path for name, path in (state["hostFiles"] | values).items() if path}


def compute(api: Api, state: Json) -> dict[str, str]:
    """Return each file's digest. It is published, so a secret key keeps weak passwords from being guessed."""
    digests = dict.fromkeys(set(paths(state).values()), _MISSING)
    key = _get_or_create_key(api) if digests else b""
    for file in digests:
        with suppress(OSError):
            digests[file] = hmac.digest(key, host_files.read(file), "sha256").hex()[:16]
    return digests


def mismatches(by_node: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    """Return what is wrong with each file on which the nodes disagree. Nothing tells which copy is right."""
    holders: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node, digests in sorted(by_node.items()):
        for file, digest in digests.items():
            holders[file][digest].append(node)
    return {
        file: f"{file} cannot be read on {', '.join(copies[_MISSING])}"
        if _MISSING in copies
        else f"{file} differs between {' and '.join(map(', '.join, copies.values()))}"
        for file, copies in holders.items()
        if len(copies) > 1
    }


def _get_or_create_key(api: Api) -> bytes:
    while not (secret := api.get(f"{_SECRETS}/{_NAME}")):
        key = base64.b64encode(secrets.token_bytes(32)).decode()
        with suppress(Conflict):
            api.request("POST", _SECRETS, {"metadata": {"name": _NAME}, "data": {"key": key}})
    return str(secret["data"]["key"]).encode()
