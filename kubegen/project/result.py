"""Describe what a render is asked to do, and what it has done."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from kubegen.cluster import Cluster, Lock
from kubegen.errors import Problem
from kubegen.pki.issuing import Finding
from kubegen.pki.store.authority import ImportedKeys
from kubegen.pki.store.directory import Store
from kubegen.render.writer import Changes

Progress = Callable[[list[Finding]], Iterable[Finding]]


@dataclass(frozen=True)
class RenderOptions:
    keys: bool = True
    fresh: bool = False
    new_cluster: bool = False
    force: bool = False
    dry_run: bool = False
    forget: tuple[str, ...] = ()
    """These members in the lock never joined etcd."""
    new_ranges: tuple[str, ...] = ()
    """The pod ranges of these nodes have been taken out of the lock on purpose."""
    imported: ImportedKeys | None = None
    """A new store starts from these keys of another cluster."""


@dataclass
class RenderResult:
    """This is what a render did or, in a dry run, would do."""

    cluster: Cluster
    lock: Lock
    changes: Changes
    warnings: list[Problem]
    first: bool
    store: Store | None = None
    moves_to: Store | None = None
    """This is the other kind of store, when `keys.recipients` has come or gone."""
    new_keys: bool = False
    new_nodes: set[str] = field(default_factory=set)
    issued: list[Finding] = field(default_factory=list)
    stale_copies: list[str] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)
    """No node needs these files in the store any more, so they move to its retired/."""
    store_written: str | None = None
    store_deleted: str | None = None
    """These two name an encrypted store's file, from the output folder."""
    decrypted: dict[str, bytes] = field(default_factory=dict, repr=False)
    routine: set[str] = field(default_factory=set)
    """These change only because bootstrap tokens age, as they do daily. That makes nothing stale."""

    @property
    def written(self) -> list[str]:
        return sorted([*self.changes.write, *filter(None, [self.store_written])])

    @property
    def deleted(self) -> list[str]:
        return sorted([*self.changes.delete, *filter(None, [self.store_deleted])])

    @property
    def stale(self) -> bool:
        paths = {*self.written, *self.deleted, *self.stale_copies, *self.retired} - self.routine
        return bool(paths or self.new_keys or self.issued or self.moves_to)
