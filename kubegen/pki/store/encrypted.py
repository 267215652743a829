"""This key store is one age-encrypted file beside the inventory. Its plain keys exist in memory only."""

import hashlib
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from kubegen.cluster import lock
from kubegen.errors import KubegenError
from kubegen.pki.store import age, archive
from kubegen.pki.store.directory import Store, nodes_in
from kubegen.support import files

FILE = "keys.age"
_RECIPIENTS = "recipients.txt"
# These change without any key changing, so they stay with the operator.
_LOCAL = ("delivered/", lock.FILE)


def is_local(path: str) -> bool:
    return path.startswith(_LOCAL)


class EncryptedStore(Store):
    """`root` is a private folder outside the repository, for locks, snapshots and records of deliveries."""

    def __init__(self, root: Path, file: Path, recipients: Iterable[str]):
        super().__init__(root)
        self.file = file
        self.recipients = sorted(set(recipients))
        self.version: bytes | None = None  # a digest of the file
        self._plain: dict[str, bytes] = {}
        self._in_batch = False
        self.refresh()

    def __str__(self) -> str:
        return str(self.file)

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Encrypt once, at the end of the block, and not at all after an error."""
        self.refresh()
        before, was_in_batch, self._in_batch = self._plain, self._in_batch, True
        try:
            yield
            after = self._plain
        finally:
            self._plain, self._in_batch = before, was_in_batch
        self._seal(after)

    def refresh(self) -> None:
        if self._in_batch or _version(sealed := files.read(self.file)) == self.version:
            return
        try:
            self._plain = {} if sealed is None else archive.unpack(age.decrypt(sealed, str(self.file)))
        except tarfile.TarError:
            remedy = "Restore it from version control."
            raise KubegenError("this is not a key store", remedy, self.file) from None
        self.version = _version(sealed)

    def read(self, path: str) -> bytes | None:
        return super().read(path) if is_local(path) else self._plain.get(path)

    def paths(self, folder: str = "hosts") -> set[str]:
        return {path for path in self._plain if not folder or path.startswith(f"{folder}/")}

    def nodes(self) -> set[str]:
        return nodes_in(self._plain)

    def write(self, contents: Mapping[str, bytes]) -> None:
        local = {path: content for path, content in contents.items() if is_local(path)}
        super().write(local)
        if len(local) < len(contents):
            self.refresh()
            self._seal(self._plain | {path: contents[path] for path in contents.keys() - local.keys()})

    def remove(self, paths: Iterable[str]) -> None:
        gone = set(paths)
        super().remove(filter(is_local, gone))
        if not gone.isdisjoint(self._plain):
            self._seal({path: content for path, content in self._plain.items() if path not in gone})

    def create_authority(self, authority: Mapping[str, bytes]) -> None:
        self.write({f"authority/{path}": content for path, content in authority.items()})

    @property
    def encrypted_for(self) -> list[str]:
        return self._plain.get(_RECIPIENTS, b"").decode().splitlines()

    @property
    def changes_recipients(self) -> bool:
        return self.recipients != self.encrypted_for

    def check_recipients(self) -> None:
        """Refuse new recipients that would lock this operator out."""
        if self.changes_recipients:
            age.decrypt(age.encrypt(b"", self.recipients), "what is encrypted to `keys.recipients`")

    def follow_recipients(self) -> None:
        if self.changes_recipients:
            self.write({_RECIPIENTS: self._recipients_file})

    @property
    def _recipients_file(self) -> bytes:
        return "".join(f"{recipient}\n" for recipient in self.recipients).encode()

    def _seal(self, plain: dict[str, bytes]) -> None:
        """Encrypt to the recipients that the store had, until a render has told the user of any change."""
        if self._in_batch or plain == self._plain:
            self._plain = plain
            return
        plain.setdefault(_RECIPIENTS, self._recipients_file)
        recipients = plain[_RECIPIENTS].decode().splitlines()
        sealed = age.encrypt(archive.pack(dict(sorted(plain.items()))), recipients)
        files.write(self.file.parent, {self.file.name: sealed}, staging=f"{files.STAGING}-keys")
        self._plain, self.version = plain, _version(sealed)


def _version(sealed: bytes | None) -> bytes | None:
    return None if sealed is None else hashlib.sha256(sealed).digest()
