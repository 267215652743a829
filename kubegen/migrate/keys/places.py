"""This module knows where each tool keeps its CAs and its service-account key."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubegen.errors import KubegenError
from kubegen.migrate.keys import documents
from kubegen.pki.catalogue import SERVICE_ACCOUNT

# Each key has a public and a private file. kubeadm, k0s and kubespray share the first four.
_FILES = (
    ("kubernetes-ca", "ca.crt", "ca.key"),
    ("front-proxy-ca", "front-proxy-ca.crt", "front-proxy-ca.key"),
    ("etcd-ca", "etcd/ca.crt", "etcd/ca.key"),
    (SERVICE_ACCOUNT, "sa.pub", "sa.key"),
    ("etcd-ca", "ca.pem", "ca-key.pem"),  # kubespray's /etc/ssl/etcd/ssl
)
# The folder above will do too, such as /etc/kubernetes.
_BELOW = (".", "pki", "ssl")
_IN_TALOS = {
    "kubernetes-ca": "k8s",
    "front-proxy-ca": "k8saggregator",
    "etcd-ca": "etcd",
    SERVICE_ACCOUNT: "k8sserviceaccount",
}
SOURCES = (
    "Give a copy of a control plane's /etc/kubernetes/pki, /etc/kubernetes/ssl or /var/lib/k0s/pki, "
    "or Talos' secrets file. Name other files with --kubernetes-ca and --service-account-key."
)


@dataclass(frozen=True)
class Pem:
    content: bytes
    file: Path
    line: int | None = None

    @classmethod
    def read(cls, file: Path) -> Self:
        return cls(file.read_bytes(), file)

    def error(self, message: str, remedy: str) -> KubegenError:
        return KubegenError(message, remedy, self.file, self.line)


@dataclass(frozen=True)
class SourceKey:
    """This is one key of the old cluster, by its name in the store. At least one of its halves is there."""

    name: str
    public: Pem | None
    private: Pem | None

    @property
    def place(self) -> Pem:
        place = self.public or self.private
        assert place
        return place

    @property
    def contents(self) -> list[bytes | None]:
        return [half.content if half else None for half in (self.public, self.private)]


def search(sources: Iterable[Path], named: Iterable[SourceKey] = ()) -> dict[str, SourceKey]:
    """Return the keys in `sources`. A key that is `named` takes the place of the one there."""
    chosen = {key.name: key for key in named}
    keys: dict[str, SourceKey] = {}
    for key in (key for source in sources for key in _keys_in(source) if key.name not in chosen):
        if (first := keys.setdefault(key.name, key)).contents != key.contents:
            remedy = f"Leave one out, or choose with {option(key.name)}."
            raise key.place.error(f"{first.place.file} holds another {key.name}", remedy)
    return keys | chosen


def option(name: str) -> str:
    return f"--{name}-key FILE" if name == SERVICE_ACCOUNT else f"--{name} CERT KEY"


def _keys_in(source: Path) -> list[SourceKey]:
    if not (keys := list(_in_folder(source) if source.is_dir() else _in_talos_secrets(source))):
        remedy = SOURCES if source.is_dir() else f"{SOURCES} {documents.TALOS_SECRETS}"
        raise KubegenError("kubegen knows no keys in here", remedy, source)
    return keys


def _in_folder(folder: Path) -> Iterator[SourceKey]:
    for below in _BELOW:
        for name, *paths in _FILES:
            files = (folder / below / path for path in paths)
            if any(halves := [Pem.read(file) if file.is_file() else None for file in files]):
                yield SourceKey(name, *halves)


def _in_talos_secrets(file: Path) -> Iterator[SourceKey]:
    root = documents.load(file)
    for name, key in _IN_TALOS.items():
        entry = documents.find(root, "certs", key)
        halves = [
            Pem(documents.decode_base64(entry, half, file), file, entry.lines[half])
            if documents.find(entry, half)
            else None
            for half in ("crt", "key")
        ]
        if any(halves):
            yield SourceKey(name, *halves)
