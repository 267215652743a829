"""Kubeconfigs for people."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import yaml
from cryptography import x509

from kubegen.errors import KubegenError, some
from kubegen.inventory.types.freeform import Json
from kubegen.pki import grants
from kubegen.pki.catalogue import Leaf, client_ca
from kubegen.pki.certificates import Pair, fingerprint, key_pem
from kubegen.pki.issuing import Keyring
from kubegen.pki.kubeconfig_merge import Merge
from kubegen.pki.store.directory import Store
from kubegen.support import yaml_text
from kubegen.support.tables import CONSTANTS

# The server that kubegen last wrote into each of this operator's files. No node can have this name.
_SERVERS = "delivered/_kubeconfigs.json"


def operator(keyring: Keyring, name: str) -> Leaf:
    """Where the inventory lists the operators, the cluster grants each their rights by name."""
    listed = keyring.cluster.spec.operators
    if listed and name not in listed:
        remedy = f"Add that name and deploy, or give --operator with one of {some(listed)}."
        raise KubegenError(f"`operators` does not list {name}", remedy)
    groups = () if listed else (CONSTANTS["adminGroup"],)
    return user(keyring, CONSTANTS["operatorPrefix"] + name, groups)


def user(keyring: Keyring, name: str, groups: tuple[str, ...]) -> Leaf:
    return Leaf("user", client_ca(keyring.cluster.spec), name, groups)


def with_certificate(keyring: Keyring, context: str, person: Leaf, lifetime: timedelta) -> Json:
    """A certificate cannot be revoked, so this one is short-lived. It is not kept in the store."""
    return _kubeconfig(keyring, context, _credentials(keyring.issue(person, lifetime)))


def for_oidc(keyring: Keyring, client_secret: str | None = None) -> Json:
    """kubelogin fetches a token when kubectl needs one. It takes a client's secret only as a flag."""
    inventory = keyring.cluster.inventory
    if (oidc := inventory.spec.api_server.oidc) is None:
        raise KubegenError("the inventory has no `apiServer.oidc`", "Add it, or leave out --oidc.")
    arguments = [
        "oidc-login",
        "get-token",
        f"--oidc-issuer-url={oidc.issuer}",
        f"--oidc-client-id={oidc.client_id}",
    ]
    arguments += [f"--oidc-client-secret={client_secret}"] if client_secret else []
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
    return yaml_text.dump(yaml_text.quoted(kubeconfig)).encode()


def is_earlier_output(keyring: Keyring, content: bytes) -> bool:
    """Whether this is a kubeconfig of this cluster's to which nobody has added anything."""
    with suppress(yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        found = yaml_text.load(content.decode())
        (cluster,), (_,), (context,) = (found[key] for key in ("clusters", "users", "contexts"))
        ca = x509.load_pem_x509_certificate(
            base64.b64decode(cluster["cluster"]["certificate-authority-data"])
        )
        known = [each.public_key() for each in keyring.authority.ever_trusted("kubernetes-ca")]
        return ca.public_key() in known and len(cluster["cluster"]) == len(context["context"]) == 2
    return False


def merged(keyring: Keyring, kubeconfig: Json, paths: Sequence[Path], *, force: bool = False) -> Merge:
    """What adding it to these files makes of them. Nothing is written yet."""
    names = {"kubernetes-ca", client_ca(keyring.cluster.spec)}
    result = Merge.into(
        paths, [ca for name in names for ca in keyring.authority.ever_trusted(name)], force=force
    )
    servers = _servers(keyring.store)
    result.add(kubeconfig, next(filter(None, (servers.get(str(path.resolve())) for path in paths)), None))
    return result


def remember(keyring: Keyring, paths: Sequence[Path]) -> None:
    """Note the server that these files were given. The caller holds the store's lock."""
    before = _servers(keyring.store)
    if (servers := before | {str(path.resolve()): keyring.cluster.server for path in paths}) != before:
        with suppress(OSError):  # a read-only store can give kubeconfigs too
            keyring.store.write({_SERVERS: json.dumps(servers, indent=2).encode()})


def remember_user(keyring: Keyring, user: str, groups: Sequence[str], lifetime: timedelta) -> None:
    ca = keyring.authority.cas[client_ca(keyring.cluster.spec)]
    expires = min(keyring.now.replace(microsecond=0) + lifetime, ca.expires)
    grants.record(keyring.store, grants.Grant(user, groups, expires, fingerprint(ca.key)), keyring.now)


def _servers(store: Store) -> dict[str, str]:
    return dict(json.loads(store.read(_SERVERS) or b"{}"))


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
