"""Kubeconfigs for people."""

import base64
from datetime import timedelta
from pathlib import Path
from typing import Any

import yaml
from cryptography import x509

from kubegen import files
from kubegen.errors import KubegenError
from kubegen.inventory.freeform import Json
from kubegen.pki.catalogue import Leaf, admin
from kubegen.pki.certificates import Pair, key_pem
from kubegen.pki.issuing import Keyring

_LISTS = ("clusters", "users", "contexts")


def for_admin(keyring: Keyring) -> Json:
    return _kubeconfig(keyring, "admin", _credentials(keyring.admin()))


def for_user(keyring: Keyring, user: str, groups: tuple[str, ...], lifetime: timedelta) -> Json:
    """A certificate cannot be revoked, so this one is short-lived. It is not kept in the store."""
    pair = keyring.issue(Leaf("user", admin(keyring.cluster.spec).ca, user, groups), lifetime)
    return _kubeconfig(keyring, user, _credentials(pair))


def for_oidc(keyring: Keyring) -> Json:
    """It holds no secret: kubelogin fetches a token when kubectl needs one."""
    inventory = keyring.cluster.inventory
    if (oidc := inventory.spec.api_server.oidc) is None:
        raise KubegenError("the inventory has no `apiServer.oidc`", "Add it, or leave out --oidc.")
    arguments = [
        "oidc-login",
        "get-token",
        f"--oidc-issuer-url={oidc.issuer}",
        f"--oidc-client-id={oidc.client_id}",
    ]
    arguments += [f"--oidc-extra-scope={scope}" for scope in oidc.scopes]
    if oidc.ca:
        ca = _base64(inventory.attachments.certificates[oidc.ca].encode())
        arguments.append(f"--certificate-authority-data={ca}")
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "kubectl",
        "args": arguments,
        "interactiveMode": "IfAvailable",
    }
    return _kubeconfig(keyring, "oidc", {"exec": plugin})


def dump(kubeconfig: Json) -> bytes:
    return yaml.safe_dump(kubeconfig, sort_keys=False).encode()


def merge(keyring: Keyring, kubeconfig: Json, file: Path, *, force: bool = False) -> None:
    """Add to `file` and make this the current context. Its other entries stay."""
    try:
        merged = yaml.safe_load(files.read(file) or b"") or {"apiVersion": "v1", "kind": "Config"}
        entries = {key: {each["name"]: each for each in merged.get(key) or ()} for key in _LISTS}
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        raise KubegenError("this is not a kubeconfig", "Mend it, or use --output.", file) from None
    (ours,) = kubeconfig["clusters"]
    theirs = entries["clusters"].get(ours["name"])
    known = [ca.public_key() for ca in keyring.authority.ever_trusted("kubernetes-ca")]
    if theirs and not force and _ca_key(theirs) not in known:
        message = f"it has another cluster named {ours['name']}, with another CA"
        raise KubegenError(message, "Rename that entry, or replace it with --force.", file)
    for key in _LISTS:
        merged[key] = list((entries[key] | {each["name"]: each for each in kubeconfig[key]}).values())
    merged["current-context"] = kubeconfig["current-context"]
    files.write_secret(file, dump(merged))


def _ca_key(entry: Any) -> object:
    try:
        pem = base64.b64decode(entry["cluster"]["certificate-authority-data"])
        return x509.load_pem_x509_certificate(pem).public_key()
    except (KeyError, TypeError, ValueError):
        return None


def _credentials(pair: Pair) -> Json:
    return {"client-certificate-data": _base64(pair.pem), "client-key-data": _base64(key_pem(pair.key))}


def _kubeconfig(keyring: Keyring, user: str, credentials: Json) -> Json:
    name = keyring.cluster.name
    context = f"{user}@{name}"
    ca = _base64(keyring.authority.shared["kubernetes-ca.pem"])
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": name, "cluster": {"server": keyring.cluster.server, "certificate-authority-data": ca}}
        ],
        "users": [{"name": context, "user": credentials}],
        "contexts": [{"name": context, "context": {"cluster": name, "user": context}}],
        "current-context": context,
    }


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
