"""Find another tool's CAs and service-account key, in a folder or a YAML file. No message quotes a value."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kubegen.errors import KubegenError
from kubegen.inventory.reader import document
from kubegen.inventory.reader.document import Map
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
TALOS_SECRETS = (
    "`talosctl gen secrets --from-controlplane-config` makes a secrets file from a machine's configuration."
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
        remedy = SOURCES if source.is_dir() else f"{SOURCES} {TALOS_SECRETS}"
        raise KubegenError("kubegen knows no keys in here", remedy, source)
    return keys


def _in_folder(folder: Path) -> Iterator[SourceKey]:
    for below in _BELOW:
        for name, *paths in _FILES:
            files = (folder / below / path for path in paths)
            if any(halves := [Pem.read(file) if file.is_file() else None for file in files]):
                yield SourceKey(name, *halves)


def _in_talos_secrets(file: Path) -> Iterator[SourceKey]:
    root = load(file)
    for name, key in _IN_TALOS.items():
        entry = find(root, "certs", key)
        halves = [
            Pem(decode_base64(entry, half, file), file, entry.lines[half]) if find(entry, half) else None
            for half in ("crt", "key")
        ]
        if any(halves):
            yield SourceKey(name, *halves)


def load(file: Path) -> Map:
    documents, problems = document.read(file.read_bytes(), file)
    if problems:
        raise KubegenError.of(problems)
    root = next((tree for tree in documents if isinstance(tree, Map)), Map())
    if "sops" in root:
        remedy = "Give what `sops --decrypt` makes of it, and keep that out of your repository."
        raise KubegenError("this file is encrypted with sops", remedy, file, root.lines["sops"])
    return root


def find(tree: Any, *path: str) -> Any:
    for key in path:
        tree = tree.get(key) if isinstance(tree, Map) else None
    return None if document.is_blank(tree) or document.is_null(tree) else tree


def decode_base64(parent: Map, key: str, file: Path) -> bytes:
    try:
        return base64.b64decode("".join(parent[key].split()), validate=True)
    except (AttributeError, ValueError):
        remedy = "Use the file as the old cluster has it."
        raise KubegenError(f"`{key}` is not base64", remedy, file, parent.lines[key]) from None
