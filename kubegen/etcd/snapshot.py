"""Fetches a snapshot of etcd, and tells whether one is whole and ours."""

import hashlib
import mmap
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from kubegen import distributions
from kubegen.errors import KubegenError, Problem
from kubegen.etcd import bolt, embedded
from kubegen.operation import preflight
from kubegen.operation.context import Operation, Say, begin, keyring_of
from kubegen.operation.probe import Machine
from kubegen.pki.encryption import Mark
from kubegen.pki.issuing import Keyring
from kubegen.pki.store.authority import Authority
from kubegen.project import Project
from kubegen.ssh.host import Host
from kubegen.support import files, ownership

SECRETS = b"/registry/secrets/"
ROOT_CA = b"/registry/configmaps/kube-system/kube-root-ca.crt"

_CHECKSUM_BYTES = 32
_WITHOUT = "--no-snapshot goes on without one."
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


@dataclass(frozen=True)
class Contents:
    """What a whole snapshot holds, whoever's it is."""

    file: Path
    revision: int
    marks: Mapping[bytes, Mark | None]
    """Each of etcd's keys, with what has encrypted its value."""
    root_ca: bytes

    @classmethod
    def read(cls, file: Path) -> Self:
        marks: dict[bytes, Mark | None] = {}
        revision, root_ca = 0, b""
        with file.open("rb") as opened:
            try:
                with mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    _verify(data)
                    for change in bolt.history(data):
                        revision, key, value = change
                        if value is None:
                            marks.pop(key, None)
                            continue
                        marks[key] = Mark.on(value)
                        root_ca = value if key == ROOT_CA else root_ca
            except ValueError as error:
                remedy = (
                    "Use a file from `kubegen etcd snapshot` or `etcdctl snapshot save`, "
                    "or a name from `kubegen etcd list`."
                )
                raise KubegenError(f"this is not a whole snapshot: {error}", remedy, file) from None
        return cls(file, revision, marks, root_ca)

    def generations(self, authority: Authority) -> dict[str, int | None]:
        """Of the key that each Secret needs, or None for one that the authority cannot read.

        Our keys are named after their hashes.
        """
        ours = {Mark("secretbox", name): generation for name, generation in authority.secrets_keys().items()}
        return {
            key.removeprefix(SECRETS).decode(errors="replace"): ours.get(mark) if mark else None
            for key, mark in self.marks.items()
            if key.startswith(SECRETS)
        }

    def has_another_ca(self, authority: Authority) -> bool:
        found = _CERTIFICATE.search(self.root_ca)
        return bool(found and not preflight.trusts(found[0], authority.ever_trusted("kubernetes-ca")))


def examine(file: Path, authority: Authority) -> Snapshot:
    return judge(Contents.read(file), authority)


def judge(contents: Contents, authority: Authority) -> Snapshot:
    """A distribution that keeps its own keys in etcd encrypts them with a token of ours."""
    own_keys = distributions.named(authority.distribution).own_keys_entry(authority.shared)
    file, needs = contents.file, {} if own_keys else contents.generations(authority)
    remedy = "Restore it with the key store and the lock of the cluster that it was taken from."
    if lost := [name for name, need in needs.items() if need is None]:
        message = f"this cluster's key cannot decrypt {len(lost)} of its Secrets, such as {lost[0]}"
        raise KubegenError(message, remedy, file)
    if own_keys and own_keys not in contents.marks:
        raise KubegenError("it holds no keys that this cluster's token opens", remedy, file)
    if contents.has_another_ca(authority):
        raise KubegenError("it is of another cluster, which has another CA", remedy, file)
    if not any(key.startswith(b"/registry/") for key in contents.marks):
        raise KubegenError("it holds no Kubernetes objects", "Choose another snapshot.", file)
    count = sum(key.startswith(SECRETS) for key in contents.marks)
    keys = frozenset(filter(None, needs.values()))
    return Snapshot(file, contents.revision, len(contents.marks), count, keys)


def _verify(data: mmap.mmap) -> None:
    with memoryview(data) as view, view[:-_CHECKSUM_BYTES] as body:
        if hashlib.sha256(body).digest() != data[-_CHECKSUM_BYTES:]:
            raise ValueError("its checksum is wrong")


def fetch(project: Project, file: Path | None, say: Say) -> Snapshot:
    """By default into the key store, which is private and worth a backup already."""
    keyring = keyring_of(project)
    own = _in_store(keyring)
    file = own if file is None else file / own.name if file.is_dir() else file
    if not (stream := ownership.is_stream(file)):
        project.refuse_inside(file, "the snapshot")
        keyring.store.refuse_own(file)
        _require_free(file)
    with begin(keyring, (), say, lock=False) as operation:
        member = in_quorum(
            operation, "`kubegen status` tells more, and `kubegen etcd list` shows older ones."
        )
        with _fetched(operation, operation.host(member.node), own if stream else file.resolve()) as part:
            found = examine(part, keyring.authority)
            _hand_over(part, file if stream else file.resolve())
    return replace(found, file=file)


def before(operation: Operation, occasion: str, host: Host | None = None, otherwise: str = _WITHOUT) -> None:
    """Keeps a verified snapshot in the key store, ahead of a step that cannot be undone."""
    if not operation.quorum.stands:
        if any(machine.has_data for machine in operation.seen.values()):
            operation.say("warning: no snapshot is taken first, since no member that answers has a quorum")
        return
    file = _in_store(
        replace(operation.keyring, now=datetime.now(UTC)), f"-{secrets.token_hex(2)}-before-{occasion}"
    )
    host = host or operation.host(operation.seen[min(operation.quorum.healthy)].node)
    operation.say(f"{host.name}: taking a snapshot of etcd")
    try:
        with _fetched(operation, host, file) as part:
            if ROOT_CA in (contents := Contents.read(part)).marks:  # or Kubernetes has yet to start
                judge(contents, operation.keyring.authority)
            _hand_over(part, file)
    except KubegenError as error:
        refusal = Problem(
            "what comes next cannot be undone, so it needs a snapshot", f"Fix that. {otherwise}"
        )
        raise KubegenError.of([*error.problems, refusal]) from None
    operation.say(f"The snapshot is in {file}")


def in_key_store(keyring: Keyring) -> list[Path]:
    return list((keyring.store.root / "snapshots").glob("[!.]*.db"))


def _in_store(keyring: Keyring, suffix: str = "") -> Path:
    return (
        keyring.store.root / "snapshots" / f"{keyring.cluster.name}-{keyring.now:%Y%m%dT%H%M%SZ}{suffix}.db"
    )


@contextmanager
def _fetched(operation: Operation, host: Host, beside: Path) -> Iterator[Path]:
    files.make_folder(beside.parent, private=True)
    descriptor, part = tempfile.mkstemp(dir=beside.parent, prefix=f".{beside.name}.")
    try:
        with os.fdopen(descriptor, "wb") as output:
            if operation.distribution.embeds_etcd:
                embedded.take(host, output)
            else:
                host.run("kubegen-snapshot print", into=output, timeout=None)
        yield Path(part)
    finally:
        Path(part).unlink(missing_ok=True)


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


def _hand_over(part: Path, file: Path) -> None:
    if ownership.is_stream(file):
        with part.open("rb") as verified, ownership.open_stream(file) as stream:
            shutil.copyfileobj(verified, stream)
        return
    files.flush([part])
    _require_free(file)  # again, since fetching takes a while
    part.rename(file)
    files.flush([file.parent])
