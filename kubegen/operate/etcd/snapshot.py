"""Fetches a snapshot of etcd, and tells whether one is whole and ours."""

import hashlib
import mmap
import os
import re
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from kubegen import distributions
from kubegen.errors import KubegenError
from kubegen.operate import preflight
from kubegen.operate.etcd import bolt, embedded
from kubegen.operate.operation import Operation, Say, begin, keyring_of
from kubegen.pki.store.authority import Authority
from kubegen.project import Project
from kubegen.remote.probe import Machine
from kubegen.support import files, ownership

_CHECKSUM_BYTES = 32
_SECRETS = b"/registry/secrets/"
_ROOT_CA = b"/registry/configmaps/kube-system/kube-root-ca.crt"
_KEY_NAME = re.compile(rb"k8s:enc:secretbox:v1:([\w-]+):")
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True)
class Snapshot:
    file: Path
    revision: int
    objects: int
    secrets: int
    keys: frozenset[int] = field(default=frozenset(), compare=False)
    """The generations of the Secrets key that it needs."""

    def __str__(self) -> str:
        return f"{self.file}: revision {self.revision}, {self.objects} keys, {self.secrets} of them Secrets"


def examine(file: Path, authority: Authority) -> Snapshot:
    """Each Secret starts with the name of its key, and ours are named after their hashes.

    A distribution that keeps its own keys in etcd encrypts them with a token of ours.
    """
    own_keys = distributions.named(authority.distribution).own_keys_entry(authority.shared)
    ours = {} if own_keys else authority.secrets_keys()
    # The generation of the key that each object needs: 0 for none, None for a key that we do not have.
    needs: dict[bytes, int | None] = {}
    revision, root_ca = 0, b""
    with file.open("rb") as opened:
        try:
            with mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
                _verify(data)
                for change in bolt.history(data):
                    revision = change.revision
                    if change.value is None:
                        needs.pop(change.key, None)
                        continue
                    named = _KEY_NAME.match(change.value)
                    generation = ours.get(named[1].decode()) if named else None
                    needs[change.key] = generation if change.key.startswith(_SECRETS) and not own_keys else 0
                    root_ca = change.value if change.key == _ROOT_CA else root_ca
        except ValueError as error:
            remedy = "Use a file from `kubegen etcd snapshot`, or a name from `kubegen etcd list`."
            raise KubegenError(f"this is not a whole snapshot: {error}", remedy, file) from None

    remedy = "Restore it with the key store and the lock of the cluster that it was taken from."
    if lost := [
        key.removeprefix(_SECRETS).decode(errors="replace") for key, need in needs.items() if need is None
    ]:
        message = f"this cluster's key cannot decrypt {len(lost)} of its Secrets, such as {lost[0]}"
        raise KubegenError(message, remedy, file)
    if own_keys and own_keys not in needs:
        raise KubegenError("it holds no keys that this cluster's token opens", remedy, file)
    found = _CERTIFICATE.search(root_ca)
    if found and not preflight.trusts(found[0], authority.ever_trusted("kubernetes-ca")):
        raise KubegenError("it is of another cluster, which has another CA", remedy, file)
    if not any(key.startswith(b"/registry/") for key in needs):
        raise KubegenError("it holds no Kubernetes objects", "Choose another snapshot.", file)
    secrets = sum(key.startswith(_SECRETS) for key in needs)
    return Snapshot(file, revision, len(needs), secrets, frozenset(filter(None, needs.values())))


def _verify(data: mmap.mmap) -> None:
    with memoryview(data) as view, view[:-_CHECKSUM_BYTES] as body:
        if hashlib.sha256(body).digest() != data[-_CHECKSUM_BYTES:]:
            raise ValueError("its checksum is wrong")


def fetch(project: Project, file: Path | None, say: Say) -> Snapshot:
    """By default into the key store, which is private and worth a backup already."""
    keyring = keyring_of(project)
    name = f"{keyring.cluster.name}-{keyring.now:%Y%m%dT%H%M%SZ}.db"
    file = keyring.store.root / "snapshots" / name if file is None else file / name if file.is_dir() else file
    stream = ownership.is_stream(file)
    if not stream:
        project.refuse_inside(file, "the snapshot")
        keyring.store.refuse_own(file)
        _require_free(file)
    place = keyring.store.root / "snapshots" / name if stream else file.resolve()
    with begin(keyring, (), say, lock=False) as operation:
        member = in_quorum(
            operation, "`kubegen status` tells more, and `kubegen etcd list` shows older ones."
        )
        files.make_folder(place.parent, private=True)
        descriptor, part = tempfile.mkstemp(dir=place.parent, prefix=f".{place.name}.")
        try:
            with os.fdopen(descriptor, "w+b") as output:
                _take(operation, member, output)
                output.flush()
                found = examine(Path(part), keyring.authority)
                _hand_over(output, Path(part), file if stream else place)
        finally:
            Path(part).unlink(missing_ok=True)
    return replace(found, file=file)


def _take(operation: Operation, member: Machine, into: IO[bytes]) -> None:
    if operation.distro.embeds_etcd:
        embedded.take(operation.host(member.node), into)
    else:
        operation.host(member.node).run("kubegen-snapshot print", into=into, timeout=None)


def in_quorum(operation: Operation, remedy: str) -> Machine:
    """A member of this cluster that can speak for all."""
    members = [machine for machine in operation.seen.values() if machine.members]
    preflight.require(*(preflight.ours(operation, machine) for machine in members))
    preflight.require(preflight.one_cluster(operation))
    if not members:
        raise KubegenError("no member that answers is part of a quorum", remedy)
    return members[0]


def _require_free(file: Path) -> None:
    if file.exists():
        raise KubegenError(f"{file} exists", "Choose another name: kubegen replaces no snapshot.")


def _hand_over(verified: IO[bytes], part: Path, file: Path) -> None:
    if ownership.is_stream(file):
        verified.seek(0)
        with ownership.open_stream(file) as stream:
            shutil.copyfileobj(verified, stream)
        return
    files.flush([part])
    _require_free(file)  # again, since fetching takes a while
    part.rename(file)
    files.flush([file.parent])
