"""Tie an inventory to its output folder and its key store. Every command starts from that."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from kubegen import loading
from kubegen.cluster import Cluster, Lock, derive, lock
from kubegen.errors import KubegenError
from kubegen.inventory.encrypted import Ciphertext
from kubegen.inventory.loading import Inventory
from kubegen.pki.issuing import Keyring
from kubegen.pki.store import directory, encrypted
from kubegen.pki.store.directory import Store
from kubegen.pki.store.encrypted import EncryptedStore
from kubegen.project import finding, git
from kubegen.project.result import RenderOptions, RenderResult
from kubegen.render import output, writer
from kubegen.support import files

INVENTORY = finding.INVENTORY
_Derived = tuple[Lock | None, Cluster]


@dataclass(frozen=True)
class Project:
    inventory: Inventory
    out: Path
    named_store: Path | None
    """It comes from --keys or `keys.store`. Without it, the store is found by the cluster's id."""
    _derived: list[_Derived] = field(default_factory=list, init=False, repr=False, compare=False)

    @classmethod
    def open(cls, file: Path, out: Path | None = None, keys: Path | None = None) -> Self:
        """Load the inventory, given its file or its folder. `out` and `keys` are as on the command line."""
        read = loading.load(finding.inventory_at(file))
        written = read.spec.keys.store
        project = cls(read, out or read.source.file.parent, keys or (read.path(written) if written else None))
        project._check_paths()
        project._check_disk_keys()
        return project

    @property
    def flake(self) -> Path:
        written = self.inventory.spec.flake
        return self.inventory.path(written) if written else self.out

    def render(self, options: RenderOptions | None = None) -> RenderResult:
        """Write the flake and its keys, as `kubegen render` does."""
        from kubegen.project import job  # That module builds on this class.

        return job.render(self, options or RenderOptions())

    def lock(self) -> Lock | None:
        file = self.out / lock.FILE
        if (content := files.read(file)) is not None:
            return Lock.parse(content, file)
        if writer.has_output(self.out):
            remedy = f"{lock.RESTORE} To start over with new keys, render with --new-cluster."
            raise KubegenError("there is generated output, but its lock is missing", remedy, file)
        return None

    def amend_lock(self, store: Store, change: Callable[[Lock], Mapping[str, object]]) -> None:
        """Record what an operation has done to the cluster."""
        with files.locked(self.out), files.locked(store.root):
            locked = self.lock()
            assert locked
            content = locked.model_copy(update=change(locked)).dump()
            files.write(self.out, {lock.FILE: content})
            store.write({lock.FILE: content})

    def cluster(self) -> Cluster:
        return self._derive(self.lock())

    def _derive(self, locked: Lock | None) -> Cluster:
        """Derive the cluster anew only if the lock has changed."""
        if not (self._derived and self._derived[0][0] == locked):
            self._derived[:] = [(locked, derive(self.inventory, locked))]
        return self._derived[0][1]

    def untracked(self, also: Iterable[str] = ()) -> list[str]:
        """Return the files that Nix would read, but cannot see since git does not track them."""
        return git.untracked(self.out, [lock.FILE, *writer.files_for_nix(self.out), *also])

    def store(self, cluster_id: str, *, new: bool = False) -> Store:
        """Return where the keys are now, which a render may change. With `new`, the lock names none yet."""
        plain, recipients = self._plain_store(cluster_id), self.inventory.spec.keys.recipients
        usual, second = self.encrypted_files(cluster_id)
        if second.exists():
            return self.encrypted_store(cluster_id, second)
        has_plain = bool(plain.paths("authority"))
        if usual.exists():
            # It may be another cluster's, or no store at all, unless ours could be nowhere else.
            try:
                store = self.encrypted_store(cluster_id, usual)
                owner = store.owner()
            except KubegenError:
                if not (new or (has_plain and not recipients)):
                    raise
            else:
                if (owner and owner.id == cluster_id) or not (new or has_plain):
                    return store
        return self._unused_encrypted_store(cluster_id) if recipients and not has_plain else plain

    def wanted_store(self, present: Store, cluster_id: str) -> Store:
        if bool(self.inventory.spec.keys.recipients) == isinstance(present, EncryptedStore):
            return present
        if isinstance(present, EncryptedStore):
            return self._plain_store(cluster_id)
        return self._unused_encrypted_store(cluster_id)

    def encrypted_store(self, cluster_id: str, file: Path | None = None) -> EncryptedStore:
        root = directory.default_parent() / f"{cluster_id}.local"
        self.refuse_inside(root, "the folder for snapshots")
        usual, second = self.encrypted_files(cluster_id)
        file = file or (second if second.exists() else usual)
        return EncryptedStore(root, file, self.inventory.spec.keys.recipients)

    def has_lost_keys(self) -> bool:
        locked = self.lock()
        if not (locked and locked.id and locked.fingerprints):
            return False
        keys = self.store(locked.id)
        owner = keys.owner()
        return (owner is None or owner.id == locked.id) and not keys.paths("authority")

    def _plain_store(self, cluster_id: str) -> Store:
        root = self.named_store or directory.default_parent() / cluster_id
        self.refuse_inside(root, "the key store")
        return Store(root)

    def encrypted_files(self, cluster_id: str) -> tuple[Path, Path]:
        """Return the usual file, and the one for a cluster that found the usual one taken."""
        return self.inventory.path(encrypted.FILE), self.inventory.path(f"keys-{cluster_id[:8]}.age")

    def _unused_encrypted_store(self, cluster_id: str) -> EncryptedStore:
        usual, second = self.encrypted_files(cluster_id)
        return self.encrypted_store(cluster_id, second if usual.exists() else usual)

    def refuse_inside(self, path: Path, what: str) -> None:
        directory.refuse_inside(path, (self.out, self.flake), what)

    @contextmanager
    def keyring(self) -> Iterator[Keyring]:
        """Give the cluster's keys, which no other kubegen changes until the block ends."""
        locked = self.lock()
        cluster = self._derive(locked)
        if not (locked and locked.id and locked.fingerprints):
            raise KubegenError("this cluster has no keys yet", "Run `kubegen render`.", self.out / lock.FILE)
        keys = self.store(locked.id)
        keys.authority(locked)  # A refusal must not leave a folder behind.
        files.make_folder(keys.root, private=True)
        with files.locked(keys.root):
            keys.refresh()
            authority = keys.authority(locked)
            assert authority
            yield Keyring(cluster, keys, authority, datetime.now(UTC))

    def keys(self) -> Keyring:
        """Return the keys without keeping the store locked, so others can read it in a long operation."""
        with self.keyring() as keyring:
            return keyring

    def current(self) -> Cluster:
        """Return the cluster, provided that the output is what a render would write now."""
        return self.current_output()[0]

    def current_output(self) -> tuple[Cluster, output.Output]:
        locked = self.lock()
        cluster = self._derive(locked)
        wanted = output.build(cluster, locked, self.out)
        stale = writer.plan(self.out, wanted, force=False, first=locked is None).paths
        if stale or wanted.lock != locked:
            raise KubegenError(f"{(stale or [lock.FILE])[0]} is not up to date", "Run `kubegen render`.")
        return cluster, wanted

    def _check_disk_keys(self) -> None:
        source = self.inventory.source
        owners = {
            file: (node, target)
            for node in self.inventory.nodes
            if node.settings.machine
            for target, file in node.settings.machine.key_files().items()
        }
        for file, (node, target) in owners.items():
            try:
                if not Ciphertext.at(self.inventory.path(file)):
                    self.refuse_inside(self.inventory.path(file), "the disk's key")
            except KubegenError as error:
                (problem,) = error.problems
                remedy = f"{problem.remedy} Or encrypt it with sops or age."
                source.error(node.origin(source, "machine", "diskKeys", target), problem.message, remedy)

    def _check_paths(self) -> None:
        # Nix sees only what is inside the flake.
        source, root = self.inventory.source, self.flake.resolve()
        if self.inventory.spec.flake:
            if not (root / "flake.nix").is_file():
                source.error(("flake",), f"there is no flake.nix in {root}", "Give your flake's folder.")
            elif not self.out.resolve().is_relative_to(root):
                source.error(("flake",), f"the output {self.out} is outside {root}", "Render into the flake.")
        nodes, charts = self.inventory.nodes, self.inventory.spec.charts
        users = {path: (node, key) for node in nodes for path, key in node.settings.nix_files()}
        places = {path: node.origin(source, *key) for path, (node, key) in users.items()}
        places |= {chart.path: ("charts", name, "path") for name, chart in charts.items() if chart.path}
        for path, at in places.items():
            if not self.inventory.path(path).resolve().is_relative_to(root):
                message = f"{path} is outside the flake {root}, where Nix cannot see it"
                source.error(at, message, "Move it in.")
