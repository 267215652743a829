"""The keys move between the two kinds of store when `keys.recipients` comes, changes or goes."""

from collections.abc import Iterator
from datetime import datetime

from kubegen.cluster import Lock
from kubegen.errors import KubegenError, Problem
from kubegen.pki.store.directory import Store
from kubegen.pki.store.encrypted import EncryptedStore
from kubegen.support import files

_HISTORY = "Rotate them with `kubegen keys rotate`, and treat the Secrets in older snapshots as known."


def warnings(source: Store, target: Store) -> Iterator[Problem]:
    if isinstance(source, EncryptedStore):
        kept = target.recipients if isinstance(target, EncryptedStore) else []
        for recipient in (recipient for recipient in source.encrypted_for if recipient not in kept):
            message = f"{recipient} is no longer a recipient, but can still read the keys in git's history"
            yield Problem(message, _HISTORY, warning=True)
        if source is not target:
            message = f"without `keys.recipients`, {source} is deleted, and the keys move to {target}"
            remedy = "Make a backup of that folder: without it the cluster cannot be renewed or restored."
            yield Problem(message, remedy, warning=True)
    elif source is not target:
        message = f"the keys now live in {target}; their plain copy in {source} is no longer kept up to date"
        remedy = "Commit the encrypted file. Delete the plain copy, or keep it as a backup."
        yield Problem(message, remedy, warning=True)


def move(source: Store, target: Store, lock: Lock, now: datetime) -> None:
    """The encrypted file is the store for as long as it exists, so it is written at once and deleted last."""
    if not isinstance(target, EncryptedStore):
        _set_aside(target, lock, now)
    paths = (path for path in source.paths("") if not path.startswith(("snapshots/", "operation.lock", ".")))
    # store.json goes first, since it makes the folder a store.
    ordered = sorted(paths, key=lambda path: (path != "store.json", path))
    target.write({path: source.read(path) or b"" for path in ordered if path != "recipients.txt"})
    if isinstance(source, EncryptedStore):
        target.authority(lock)
        source.file.unlink()


def _set_aside(plain: Store, lock: Lock, now: datetime) -> None:
    """Rename what is left of an earlier plain store, which must not mix with the current keys."""
    owner = plain.owner()
    if owner and owner.id != lock.id:
        message = f"{plain} belongs to another cluster: {owner.name}"
        raise KubegenError(message, "Choose another `keys.store`.")
    if (plain.root / "authority").exists():
        (plain.root / "authority").rename(plain.root / f"authority-until-{now:%Y%m%dT%H%M%S.%fZ}")
    files.make_folder(plain.root, private=True)
