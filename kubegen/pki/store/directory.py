"""The key store is one private folder for each cluster, which kubegen never deletes.

store.json          its format version, and the cluster's id and name
cluster.lock.json   a copy of the lock, to restore a lost one from
authority/          what cannot be made again, in every generation that a rotation has added
admin.pem, admin-key.pem    only in a store from format 1, and unused
hosts/<node>/       exactly what that node receives
decrypted/          the repository's encrypted files
retired/<node>/     the last files of a node that has left the inventory, and any that it no longer needs
granted.json        users' certificates that last long, or may do anything
issued.json         digests that spare a render from parsing each leaf again
tokens.json         the kubelets' bootstrap tokens, if they use any
delivered/, snapshots/, operation.lock    kept by the commands that operate the cluster
"""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from kubegen.cluster import Lock
from kubegen.errors import KubegenError
from kubegen.pki import generations
from kubegen.pki.store.authority import Authority
from kubegen.support import files

# Format 2 adds decrypted/ and the seeds of WireGuard. A render raises the number of an older store.
FORMAT = 2
_OWN_FOLDERS = ("authority", "hosts", "retired", "delivered", "decrypted")
_OWN_FILES = (
    *("store.json", "cluster.lock.json", "issued.json", "tokens.json", "granted.json", "sealed.json"),
    *("admin.pem", "admin-key.pem", "operation.lock"),
)
_RECOVER = (
    "Restore the store from your backup, or name its place with --keys or `keys.store`. "
    "`kubegen render --no-keys` works without it. "
    "If it is lost for good, `kubegen keys rotate` alone moves a running cluster to new keys."
)


class Owner(NamedTuple):
    id: str
    name: str


def default_parent() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data if data.is_absolute() else Path.home() / ".local/share") / "kubegen"


def refuse_inside(path: Path, folders: Iterable[Path], what: str) -> None:
    """Refuse a path in a flake's folder or git work tree, which Nix copies to where everyone can read it."""
    for folder in map(Path.resolve, folders):
        tree = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)
        # The path as written counts too: a link inside the flake may be followed by whatever copies it.
        if any(form.is_relative_to(tree) for form in (path.resolve(), Path(os.path.abspath(path)))):  # noqa: PTH100
            place = "the git work tree" if (tree / ".git").exists() else "the flake"
            message = f"{what} {path} is inside {place} {tree}, from where keys reach git and the Nix store"
            raise KubegenError(message, "Choose a place outside it; .gitignore is not enough.")


def nodes_in(paths: Iterable[str]) -> set[str]:
    return {path.split("/")[1] for path in paths if path.startswith("hosts/") and path.count("/") > 1}


class Store:
    def __init__(self, root: Path):
        self.root = root

    def __str__(self) -> str:
        return str(self.root)

    def refresh(self) -> None:
        """Catch up with other processes, after taking the lock. A folder is read anew each time anyway."""

    def batch(self) -> AbstractContextManager[None]:
        """Let the changes in this block wait for its end. In a folder none waits."""
        return nullcontext()

    def refuse_own(self, path: Path) -> None:
        """Refuse an output that would take the place of a key, or pass for one."""
        place, root = path.resolve(), self.root.resolve()
        if any(place.is_relative_to(root / name) for name in (*_OWN_FOLDERS, *_OWN_FILES)):
            raise KubegenError(f"{path} is part of the key store", "Choose another place.")

    def read(self, path: str) -> bytes | None:
        return files.read(f"{self.root}/{path}")

    def read_table(self, path: str) -> dict[str, Any]:
        return dict(json.loads(self.read(path) or b"{}"))

    def paths(self, folder: str = "hosts") -> set[str]:
        start, walk = len(str(self.root)) + 1, os.walk(self.root / folder)
        return {f"{above}/{name}"[start:] for above, _, names in walk for name in names}

    def write(self, contents: Mapping[str, bytes]) -> None:
        files.write(self.root, contents, private=True)

    def remove(self, paths: Iterable[str]) -> None:
        files.remove(self.root, paths)

    def create_authority(self, authority: Mapping[str, bytes]) -> None:
        """Keep the first keys: all of them or, when interrupted, none."""
        shutil.rmtree(self.root / "authority.new", ignore_errors=True)
        self.write({f"authority.new/{name}": content for name, content in authority.items()})
        (self.root / "authority.new").rename(self.root / "authority")
        files.flush([self.root, self.root.parent])

    def keep(self, authority: Authority, before: Authority) -> None:
        """Keep what has changed. The record goes in before the first new generation, and names it last."""
        changed = {path: new for path, new in authority.files.items() if before.files.get(path) != new}
        if record := changed.pop(generations.FILE, None):
            self.write({f"authority/{generations.FILE}": before.generations.dump()})
        self.write({f"authority/{path}": content for path, content in changed.items()})
        if record:
            self.write({f"authority/{generations.FILE}": record})

    def owner(self) -> Owner | None:
        """Return the cluster that this store belongs to, or None if it is absent or empty."""
        if (content := self.read("store.json")) is None:
            if any(not path.startswith(files.STAGING) for path in self.paths("")):
                raise KubegenError(f"{self} is not empty, and has no store.json of kubegen's", _RECOVER)
            return None
        try:
            fields = json.loads(content)
            if fields["format"] > FORMAT:
                message = f"the key store {self} has format {fields['format']}; this kubegen knows {FORMAT}"
                raise KubegenError(message, "Upgrade kubegen.")
            return Owner(str(fields["id"]), str(fields["name"]))
        except (ValueError, KeyError, TypeError):
            raise KubegenError(f"in {self}, store.json is damaged", _RECOVER) from None

    def claim(self, owner: Owner) -> None:
        self.make_private()
        fields = {"format": FORMAT, **owner._asdict()}
        if self.read("store.json") != (content := (json.dumps(fields, indent=2) + "\n").encode()):
            self.write({"store.json": content})

    def authority(self, lock: Lock) -> Authority | None:
        """Return the keys that the lock names, or None if it names none and none have been made."""
        owner = self.owner()
        if owner and owner.id != lock.id:
            message = f"the key store {self} belongs to another cluster: {owner.name}, id {owner.id}"
            raise KubegenError(message, _RECOVER if lock.fingerprints else "Move it away, or name another.")
        contents = self.authority_files()
        if not lock.fingerprints and not contents and not self.nodes():
            return None
        if owner is None:
            raise KubegenError(f"the lock names CAs, but there is no key store at {self}", _RECOVER)
        authority = Authority(contents, lock.distribution)
        try:
            authority.verify()
            other = [key for key, wanted in lock.fingerprints.items() if not authority.has(key, wanted)]
        except ValueError as error:
            raise KubegenError(f"in the key store {self}, authority/{error}", _RECOVER) from None
        if other:
            message = f"the keys in {self} are not those that the lock names: {', '.join(other)}"
            raise KubegenError(message, _RECOVER)
        return authority

    def authority_files(self) -> dict[str, bytes]:
        return {path.partition("/")[2]: self.read(path) or b"" for path in self.paths("authority")}

    def nodes(self) -> set[str]:
        hosts = self.root / "hosts"
        return {entry.name for entry in os.scandir(hosts) if entry.is_dir()} if hosts.is_dir() else set()

    def retire_files(self, paths: Iterable[str]) -> None:
        paths = sorted(paths)
        self.write({f"retired{path.removeprefix('hosts')}": self.read(path) or b"" for path in paths})
        self.remove(paths)

    def make_private(self) -> None:
        """Make the store private again, in case a careless copy has restored it."""
        if self.root.stat().st_mode & 0o077:
            for path in (self.root, *self.root.rglob("*")):
                if not path.is_symlink():
                    path.chmod(0o700 if path.is_dir() else 0o600)
