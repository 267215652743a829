"""Tell whether a snapshot is whole, and whether it is this cluster's."""

import mmap
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from kubegen import distributions
from kubegen.errors import KubegenError
from kubegen.operation import preflight
from kubegen.pki.encryption import Mark
from kubegen.pki.store.authority import Authority
from kubegen.snapshots import bolt
from kubegen_node.etcd.snapshot import has_right_checksum

SECRETS = b"/registry/secrets/"
ROOT_CA = b"/registry/configmaps/kube-system/kube-root-ca.crt"

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----.*-----END CERTIFICATE-----", re.DOTALL)


@dataclass(frozen=True)
class Snapshot:
    file: Path
    revision: int
    objects: int
    secrets: int
    keys: frozenset[int] = field(default=frozenset(), compare=False)
    """It needs these generations of the Secrets key."""

    def __str__(self) -> str:
        return f"{self.file}: revision {self.revision}, {self.objects} keys, {self.secrets} of them Secrets"


@dataclass(frozen=True)
class Contents:
    """This is what a whole snapshot holds, whichever cluster it is from."""

    file: Path
    revision: int
    marks: Mapping[bytes, Mark | None]
    """For each of etcd's keys, this tells what has encrypted its value."""
    root_ca: bytes

    @classmethod
    def read(cls, file: Path) -> Self:
        marks: dict[bytes, Mark | None] = {}
        revision, root_ca = 0, b""
        with file.open("rb") as opened:
            try:
                with mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    if not has_right_checksum(data):
                        raise ValueError("its checksum is wrong")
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
        """Return the generation of the key that each Secret needs, or None if the authority lacks it."""
        # Our keys are named after their hashes.
        known = {Mark("secretbox", name): generation for name, generation in authority.secrets_keys().items()}
        return {
            key.removeprefix(SECRETS).decode(errors="replace"): known.get(mark) if mark else None
            for key, mark in self.marks.items()
            if key.startswith(SECRETS)
        }

    def has_another_ca(self, authority: Authority) -> bool:
        match = _CERTIFICATE.search(self.root_ca)
        return bool(match and not preflight.trusts(match[0], authority.ever_trusted("kubernetes-ca")))


def examine(file: Path, authority: Authority) -> Snapshot:
    return verify(Contents.read(file), authority)


def verify(contents: Contents, authority: Authority) -> Snapshot:
    # A distribution that keeps its own keys in etcd encrypts them with a token of ours.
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
