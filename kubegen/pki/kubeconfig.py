"""Makes kubeconfigs for people."""

import base64
from contextlib import suppress
from datetime import timedelta

import yaml
from cryptography import x509

from kubegen.errors import KubegenError, some
from kubegen.inventory.types.freeform import Json
from kubegen.pki.catalogue import Leaf, client_ca
from kubegen.pki.certificates import key_pem
from kubegen.pki.issuing import Keyring
from kubegen.support import yaml_text
from kubegen.support.tables import CONSTANTS


def operator(keyring: Keyring, name: str) -> Leaf:
    """Describe an operator's certificate. Where the inventory lists operators, each has rights by name."""
    listed = keyring.cluster.spec.operators
    if listed and name not in listed:
        remedy = f"Add that name and deploy, or give --operator with one of {some(listed)}."
        raise KubegenError(f"`operators` does not list {name}", remedy)
    groups = () if listed else (CONSTANTS["adminGroup"],)
    return user(keyring, CONSTANTS["operatorPrefix"] + name, groups)


def user(keyring: Keyring, name: str, groups: tuple[str, ...]) -> Leaf:
    return Leaf("user", client_ca(keyring.cluster.spec), name, groups)


def with_certificate(keyring: Keyring, context: str, person: Leaf, lifetime: timedelta) -> Json:
    """Issue a certificate, which is not kept in the store. It cannot be revoked, so keep it short-lived."""
    pair = keyring.issue(person, lifetime)
    login = {"client-certificate-data": _base64(pair.pem), "client-key-data": _base64(key_pem(pair.key))}
    return _kubeconfig(keyring, context, login)


def for_oidc(keyring: Keyring, client_secret: str | None = None) -> Json:
    """Have kubelogin fetch a token when kubectl needs one. It takes a client's secret only as a flag."""
    inventory = keyring.cluster.inventory
    if (oidc := inventory.spec.api_server.oidc) is None:
        raise KubegenError("the inventory has no `apiServer.oidc`", "Add it, or leave out --oidc.")
    flags = [f"--oidc-issuer-url={oidc.issuer}", f"--oidc-client-id={oidc.client_id}"]
    flags += [f"--oidc-client-secret={client_secret}"] if client_secret else []
    flags += [f"--oidc-extra-scope={scope}" for scope in oidc.scopes]
    if oidc.ca:
        ca = _base64(inventory.attachments.certificates[oidc.ca].encode())
        flags.append(f"--certificate-authority-data={ca}")
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "kubectl",
        "args": ["oidc-login", "get-token", *flags],
        "interactiveMode": "IfAvailable",
    }
    return _kubeconfig(keyring, "oidc", {"exec": plugin})


def dump(kubeconfig: Json) -> bytes:
    return yaml_text.dump(yaml_text.quoted(kubeconfig)).encode()


def is_earlier_output(keyring: Keyring, content: bytes) -> bool:
    """Return whether this is a kubeconfig of this cluster to which nobody has added anything."""
    with suppress(yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        config = yaml_text.load(content.decode())
        (cluster,), (_,), (context,) = (config[key] for key in ("clusters", "users", "contexts"))
        pem = base64.b64decode(cluster["cluster"]["certificate-authority-data"])
        ca = x509.load_pem_x509_certificate(pem)
        known = [trusted.public_key() for trusted in keyring.authority.ever_trusted("kubernetes-ca")]
        return ca.public_key() in known and len(cluster["cluster"]) == len(context["context"]) == 2
    return False


def _kubeconfig(keyring: Keyring, user: str, credentials: Json) -> Json:
    name = keyring.cluster.name
    context = f"{user}@{name}"
    ca = _base64(keyring.authority.shared["kubernetes-ca.pem"])
    cluster = {"server": keyring.cluster.server, "certificate-authority-data": ca}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": context, "user": credentials}],
        "contexts": [{"name": context, "context": {"cluster": name, "user": context}}],
        "current-context": context,
    }


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
