"""Fetch a verified snapshot of etcd."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from kubegen.errors import KubegenError, followed_by
from kubegen.operation import Log, Machine, Operation, begin, preflight
from kubegen.pki.issuing import Keyring
from kubegen.project import Project
from kubegen.snapshots.contents import ROOT_CA, Contents, Snapshot, examine, verify
from kubegen.ssh.host import Host, script
from kubegen.support import files, ownership

_WITHOUT = "--no-snapshot goes on without one."


def fetch(project: Project, file: Path | None, log: Log) -> Snapshot:
    """Fetch a new snapshot, by default into the key store, which is private and worth a backup already."""
    keyring = project.keys()
    own = _in_store(keyring)
    file = own if file is None else file / own.name if file.is_dir() else file
    if not (stream := ownership.is_stream(file)):
        project.refuse_inside(file, "the snapshot")
        keyring.store.refuse_own(file)
        _require_free(file)
    with begin(keyring, (), log, lock=False) as operation:
        remedy = "`kubegen status` tells more, and `kubegen etcd list` shows older ones."
        member = in_quorum(operation, remedy)
        with _fetched(operation, operation.host(member.node), own if stream else file.resolve()) as part:
            verified = examine(part, keyring.authority)
            _hand_over(part, file if stream else file.resolve())
    return replace(verified, file=file)


def take_before(operation: Operation, step: str, host: Host | None = None, otherwise: str = _WITHOUT) -> None:
    """Keep a verified snapshot in the key store, ahead of a step that cannot be undone."""
    if not operation.quorum.stands:
        if operation.has_data:
            operation.log("warning: no snapshot is taken first, since no member that answers has a quorum")
        return
    suffix = f"-{secrets.token_hex(2)}-before-{step}"
    file = _in_store(replace(operation.keyring, now=datetime.now(UTC)), suffix)
    host = host or operation.host(operation.machines[min(operation.quorum.healthy)].node)
    operation.log(f"{host.name}: taking a snapshot of etcd")
    reason = "what comes next cannot be undone, so it needs a snapshot"
    with followed_by(reason, f"Fix that. {otherwise}"), _fetched(operation, host, file) as part:
        if ROOT_CA in (contents := Contents.read(part)).marks:  # Otherwise Kubernetes has yet to start.
            verify(contents, operation.keyring.authority)
        _hand_over(part, file)
    operation.log(f"The snapshot is in {file}")


def in_key_store(keyring: Keyring) -> list[Path]:
    return list((keyring.store.root / "snapshots").glob("[!.]*.db"))


def _in_store(keyring: Keyring, suffix: str = "") -> Path:
    name = f"{keyring.cluster.name}-{keyring.now:%Y%m%dT%H%M%SZ}{suffix}.db"
    return keyring.store.root / "snapshots" / name


@contextmanager
def _fetched(operation: Operation, host: Host, beside: Path) -> Iterator[Path]:
    files.make_folder(beside.parent, private=True)
    descriptor, part = tempfile.mkstemp(dir=beside.parent, prefix=f".{beside.name}.")
    try:
        with os.fdopen(descriptor, "wb") as output:
            if operation.distribution.embeds_etcd:
                host.run(script("embedded"), "print", into=output, timeout=None)
            else:
                host.call("kubegen-snapshot", "print", into=output, timeout=None)
        yield Path(part)
    finally:
        Path(part).unlink(missing_ok=True)


def in_quorum(operation: Operation, remedy: str) -> Machine:
    """Return a member of this cluster that can speak for all."""
    members = [machine for machine in operation.machines.values() if machine.members]
    preflight.require(preflight.ownership(operation, *members))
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
    _require_free(file)  # Fetching takes a while, so this is checked again.
    part.rename(file)
    files.flush([file.parent])
