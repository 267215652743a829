"""Gives a person a kubeconfig: makes one, saves or merges it, and records that."""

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

from kubegen.errors import KubegenError, Problem
from kubegen.inventory.types.freeform import Json
from kubegen.pki import grants, kubeconfig
from kubegen.pki.catalogue import client_ca
from kubegen.pki.certificates import fingerprint
from kubegen.pki.grants import Grant
from kubegen.pki.issuing import Keyring
from kubegen.pki.kubeconfig_merge import Merge
from kubegen.support import files, ownership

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
            config = kubeconfig.for_oidc(keyring, secret)
            result = Access(config["current-context"])
        else:
            config, result = _with_certificate(keyring, login)
    # The store is no longer locked: a stream may wait for its reader, and the file may be in the store.
    written = []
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
        is_ours = partial(kubeconfig.is_earlier_output, keyring)
        ownership.emit(output, kubeconfig.dump(config), is_ours, remedy, force=force)
    else:
        result.unsaved = kubeconfig.dump(config)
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
    if login.user:
        person = kubeconfig.user(keyring, login.user, login.groups)
    else:
        person = kubeconfig.operator(keyring, login.operator or getpass.getuser())
    config = kubeconfig.with_certificate(keyring, login.user or "admin", person, login.lifetime)
    ca = keyring.authority.cas[person.ca]
    expires = min(keyring.now.replace(microsecond=0) + login.lifetime, ca.expires)
    grant = Grant(person.common_name, person.groups, expires, fingerprint(ca.key))
    result = Access(config["current-context"], grant)
    if login.user or person.groups:  # a listed operator can be withdrawn
        result.warnings += grants.warnings(login.groups, login.lifetime)
    return config, result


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
    """Note the server that the files were given, and the certificate."""
    with files.locked(keyring.store.root):
        keyring.store.refresh()
        before = keyring.store.read_table(_SERVERS)
        if (servers := before | {str(path.resolve()): keyring.cluster.server for path in written}) != before:
            with suppress(OSError):  # a read-only store can give kubeconfigs too
                keyring.store.write({_SERVERS: json.dumps(servers, indent=2).encode()})
        if grant:
            grants.record(keyring.store, grant, keyring.now)
