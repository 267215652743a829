"""Give a person a kubeconfig: make one, save or merge it, and record that."""

import base64
import getpass
import json
import os
import sys
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import yaml
from cryptography import x509

from kubegen.errors import KubegenError, Problem, format_names
from kubegen.inventory.types.freeform import Json
from kubegen.pki import grants
from kubegen.pki.catalogue import Leaf, client_ca
from kubegen.pki.certificates import fingerprint, key_pem
from kubegen.pki.grants import Grant
from kubegen.pki.issuing import Keyring
from kubegen.pki.kubeconfig_merge import Merge
from kubegen.support import files, ownership, yaml_text
from kubegen.support.tables import CONSTANTS

# This has the server that kubegen last wrote into each of the operator's files. No node can have its name.
_SERVERS = "delivered/_kubeconfigs.json"


class Project(Protocol):
    def keyring(self) -> AbstractContextManager[Keyring]: ...

    def refuse_inside(self, path: Path, what: str) -> None: ...


class Certificate(NamedTuple):
    """This login is for `user`, or else for an operator, who by default has the local login name."""

    operator: str | None
    user: str | None
    groups: tuple[str, ...]
    lifetime: timedelta


class Oidc(NamedTuple):
    client_secret_file: Path | None


@dataclass
class Access:
    context: str
    grant: Grant | None = None
    warnings: list[Problem] = field(default_factory=list)
    merged_into: Path | None = None
    unsaved: bytes = b""  # the kubeconfig, if it went to no file


def give(
    project: Project, login: Certificate | Oidc, output: Path | None, *, merge: bool, force: bool
) -> Access:
    """Make a kubeconfig. Without `output`, return it, or with `merge` add it to kubectl's own files."""
    secret = _read_client_secret(project, login.client_secret_file) if isinstance(login, Oidc) else None
    with project.keyring() as keyring:
        if isinstance(login, Oidc):
            config = _for_oidc(keyring, secret)
            result = Access(config["current-context"])
        else:
            config, result = _with_certificate(keyring, login)
    # The store is no longer locked: a stream may wait for its reader, and the file may be in the store.
    written, text = [], yaml_text.dump(yaml_text.quoted(config)).encode()
    if merge:
        merged = _merge(project, keyring, config, [output] if output else _kubectl_files(), force=force)
        result.merged_into, result.warnings = merged.first.path, [*merged.warnings, *result.warnings]
        written = [file.path for file in merged.files]
    elif output:
        if not ownership.is_stream(output):
            project.refuse_inside(output, "the file")
            keyring.store.refuse_own(output)
            written = [output]
        remedy = "Add to it with --merge, or replace it with --force."
        is_ours = partial(_is_earlier_output, keyring)
        ownership.write_output(output, text, is_ours, remedy, force=force)
    else:
        result.unsaved = text
    _record(keyring, written, result.grant)
    return result


def _read_client_secret(project: Project, file: Path | None) -> str | None:
    if file is None:
        return None
    if named := None if str(file) == "-" else file:
        project.refuse_inside(named, "the client's secret")
    remedy = "Give a file that holds the client's secret alone, on one line."
    try:
        secret = (named.read_bytes() if named else sys.stdin.buffer.read()).decode("utf-8-sig").strip()
    except OSError as error:
        raise KubegenError(f"cannot read the client's secret: {error.strerror}", remedy, named) from None
    except UnicodeDecodeError:
        secret = ""
    if not (secret and secret.isprintable()):
        raise KubegenError("the client's secret is not one line of text", remedy, named)
    return secret


def _with_certificate(keyring: Keyring, login: Certificate) -> tuple[Json, Access]:
    """Issue a certificate, which is not kept in the store. It cannot be revoked, so keep it short-lived."""
    name, groups = (login.user, login.groups) if login.user else _operator(keyring, login)
    person = Leaf("user", client_ca(keyring.cluster.spec), name, groups)
    pair, ca = keyring.issue(person, login.lifetime), keyring.authority.cas[person.ca]
    data = {"client-certificate-data": _base64(pair.pem), "client-key-data": _base64(key_pem(pair.key))}
    config = _kubeconfig(keyring, login.user or "admin", data)
    expires = min(keyring.now.replace(microsecond=0) + login.lifetime, ca.expires)
    result = Access(config["current-context"], Grant(name, groups, expires, fingerprint(ca.key)))
    if login.user or groups:  # a listed operator can be withdrawn
        result.warnings += grants.warnings(login.groups, login.lifetime)
    return config, result


def _operator(keyring: Keyring, login: Certificate) -> tuple[str, tuple[str, ...]]:
    """Return the user and the groups. Where the inventory lists operators, each has rights by name."""
    name, listed = login.operator or getpass.getuser(), keyring.cluster.spec.operators
    if listed and name not in listed:
        remedy = f"Add that name and deploy, or give --operator with one of {format_names(listed)}."
        raise KubegenError(f"`operators` does not list {name}", remedy)
    return CONSTANTS["operatorPrefix"] + name, () if listed else (CONSTANTS["adminGroup"],)


def _for_oidc(keyring: Keyring, client_secret: str | None) -> Json:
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


def _is_earlier_output(keyring: Keyring, content: bytes) -> bool:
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


def _kubectl_files() -> list[Path]:
    listed = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
    return list(map(Path, listed)) or [Path.home() / ".kube/config"]


def _merge(project: Project, keyring: Keyring, config: Json, paths: list[Path], *, force: bool) -> Merge:
    names = {"kubernetes-ca", client_ca(keyring.cluster.spec)}
    cas = [ca for name in names for ca in keyring.authority.ever_trusted(name)]
    while True:
        merge, servers = Merge.into(paths, cas, force=force), keyring.store.read_table(_SERVERS)
        merge.add(config, next(filter(None, (servers.get(str(path.resolve())) for path in paths)), None))
        for file in merge.changed:
            project.refuse_inside(file.path, "the kubeconfig")
            keyring.store.refuse_own(file.path)
        if merge.write():
            return merge


def _record(keyring: Keyring, written: list[Path], grant: Grant | None) -> None:
    with files.locked(keyring.store.root):
        keyring.store.refresh()
        before = keyring.store.read_table(_SERVERS)
        if (servers := before | {str(path.resolve()): keyring.cluster.server for path in written}) != before:
            with suppress(OSError):  # a read-only store can give kubeconfigs too
                keyring.store.write({_SERVERS: json.dumps(servers, indent=2).encode()})
        if grant:
            grants.record(keyring.store, grant, keyring.now)
