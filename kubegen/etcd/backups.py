"""List and fetch the snapshots in the key store, on the members, and in their uploads."""

import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from kubegen.errors import KubegenError, Problem
from kubegen.etcd import snapshot
from kubegen.inventory.encrypted import is_age
from kubegen.operation import Log, Machine, Operation, begin, preflight
from kubegen.pki.issuing import Keyring
from kubegen.pki.store import age
from kubegen.project import Project
from kubegen.ssh.host import script
from kubegen.support import files
from kubegen_node.etcd.upload import as_folder

_STAMP = re.compile(r"[0-9]{8}T[0-9]{6}Z")
_LINE = re.compile(r"(?m)^(?:([0-9]+) )?([0-9]+) (.+)$")
_BY_HAND = "Or fetch one with your own rclone, and run `kubegen etcd restore FILE`."


@dataclass(frozen=True, order=True)
class Backup:
    taken: datetime
    name: str
    """`etcd restore` takes this: a path, MEMBER:FILE, or an upload as rclone names it."""
    size: int


@dataclass
class Listing:
    backups: list[Backup] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """These tell where kubegen could not look."""

    def add(self, prefix: str, name: str, size: int, otherwise: datetime) -> None:
        with suppress(ValueError):
            otherwise = datetime.strptime("".join(_STAMP.findall(name)), "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
        self.backups.append(Backup(otherwise, prefix + name, size))


def list_all(project: Project, log: Log) -> Listing:
    keyring, listing = project.keys(), Listing()

    def add(prefix: str, lines: bytes) -> None:
        """Add a listing whose lines have a size and a name, and before them a time if that is known."""
        for at, size, name in _LINE.findall(lines.decode(errors="replace")):
            listing.add(prefix, name, int(size), datetime.fromtimestamp(int(at), UTC) if at else keyring.now)

    for file in snapshot.in_key_store(keyring):
        info = file.stat()
        listing.add("", str(file), info.st_size, datetime.fromtimestamp(info.st_mtime, UTC))
    with begin(keyring, (), log, lock=False) as operation:
        members = _members(operation)
        listing.problems += (machine.error for machine in members if machine.error)
        for machine in (machine for machine in members if machine.facts):
            where = _folder(operation, machine), operation.distribution.snapshots[1]
            add(f"{machine.name}:", operation.host(machine.node).run(script("files"), "list", *where))
        if upload := keyring.cluster.spec.etcd.snapshots.upload:
            try:
                add(as_folder(upload.to), _through_a_member(operation, upload.to, "list"))
            except KubegenError as error:
                listing.problems += error.problems
    listing.backups.sort()
    return listing


@contextmanager
def private_folder(keyring: Keyring) -> Iterator[Path]:
    """Give a folder for snapshots that last only as long as the block."""
    files.make_folder(snapshots := keyring.store.root / "snapshots", private=True)
    with tempfile.TemporaryDirectory(dir=snapshots, prefix=".restore-") as folder:
        yield Path(folder)


@contextmanager
def plain_file(project: Project, name: str, log: Log) -> Iterator[Path]:
    """Give the snapshot for a backup's name or a path. What is fetched or unpacked goes with the block."""
    keyring = project.keys()
    with private_folder(keyring) as folder:
        if not (file := Path(name)).exists():
            log(f"Fetching {name}")
            _fetch(keyring, name, file := folder / "fetched", log)
        with file.open("rb") as opened:
            start = opened.read(100)
        if start.startswith(b"PK"):
            file = _unzipped(file, folder / "unzipped", name)
        elif is_age(start):
            remedy = "Name an identity of one of its recipients in $KUBEGEN_IDENTITY."
            age.decrypt_file(file, plain := folder / "decrypted", name, remedy)
            file = plain
        yield file


def _unzipped(file: Path, plain: Path, name: str) -> Path:
    # An embedded etcd can be told to compress its snapshots.
    try:
        with zipfile.ZipFile(file) as archive, plain.open("wb") as output:
            (only,) = archive.namelist()
            with archive.open(only) as packed:
                shutil.copyfileobj(packed, output)
    except (ValueError, zipfile.BadZipFile, zlib.error):
        raise KubegenError(f"{name} is not a whole archive of one snapshot", "Choose another.") from None
    return plain


def _fetch(keyring: Keyring, name: str, file: Path, log: Log) -> None:
    upload, (member, _, rest) = keyring.cluster.spec.etcd.snapshots.upload, name.partition(":")
    with begin(keyring, (), log, lock=False) as operation:
        members = {machine.name: machine for machine in _members(operation)}
        if upload and name.startswith(prefix := as_folder(upload.to)) and name.endswith(".age"):
            _through_a_member(operation, upload.to, "print", name.removeprefix(prefix), into=file)
        elif member in members:
            with file.open("wb") as output:
                path = f"{_folder(operation, members[member])}/{rest}"
                operation.host(members[member].node).call("cat", path, into=output, timeout=None)
    if not (file.exists() and file.stat().st_size):
        raise KubegenError(f"there is no snapshot {name}", "Give a file, or a name from `kubegen etcd list`.")


def _through_a_member(operation: Operation, to: str, *words: str, into: Path | None = None) -> bytes:
    """Run the upload's command on the first member that gets through. They have rclone and its login."""
    remedy = f"New machines get that from `kubegen deploy --no-bootstrap`. {_BY_HAND}"
    failure = Problem(f"no member that answers is set up for {to}", remedy)
    for machine in (machine for machine in _members(operation) if machine.facts.get("UPLOAD_TO") == to):
        host = operation.host(machine.node)
        try:
            if into is None:
                return host.call("kubegen-upload", *words)
            with into.open("wb") as output:
                return host.call("kubegen-upload", *words, into=output, timeout=None)
        except KubegenError as error:
            remedy = "Check the name, the server, and `configFile` on the members."
            failure = Problem(f"cannot read {to} {error.message}", f"{remedy} {_BY_HAND}")
    raise KubegenError.of([failure])


def _members(operation: Operation) -> list[Machine]:
    preflight.require(preflight.ownership(operation, *operation.members))
    return operation.members


def _folder(operation: Operation, machine: Machine) -> str:
    return machine.facts.get("SNAPSHOT_DIR") or operation.distribution.snapshots[0]
