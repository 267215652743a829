"""Do the keys' part of a render. A dry run does the same, on a draft of the store."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import datetime

from kubegen.cluster import lock
from kubegen.errors import KubegenError, Problem
from kubegen.pki import certificates, decrypted, tokens
from kubegen.pki.issuing import Keyring
from kubegen.pki.store import encrypted, moving, sealing
from kubegen.pki.store.authority import Authority
from kubegen.pki.store.directory import Owner, Store, nodes_in
from kubegen.pki.store.draft import Draft
from kubegen.pki.store.encrypted import EncryptedStore
from kubegen.project.result import Progress, RenderOptions, RenderResult
from kubegen.support import files
from kubegen_node.keys import epoch


def update(
    result: RenderResult, held: ExitStack, options: RenderOptions, progress: Progress, now: datetime
) -> None:
    """Bring the store and the ciphertexts up to date. The stores' locks last as long as `held`."""
    assert result.store
    cluster, out, store = result.cluster, result.changes.root, result.store
    source, target = store, result.moves_to or store
    if options.dry_run:
        if store.root.is_dir():
            _hold(store, held)
        store = Draft(store)
    elif not result.new_keys:
        _hold(store, held)
    owned = sealing.owned(cluster, store, out, inherited=not result.lock.fingerprints)
    if not options.force and (problems := list(sealing.obstacles(cluster, store, out, owned))):
        raise KubegenError.of(problems)
    if result.new_keys and not options.dry_run:
        files.write(out, {lock.FILE: result.lock.dump()})
        _hold(store, held)

    before = target.version if isinstance(target, EncryptedStore) else None
    if (authority := store.authority(result.lock)) is None:
        assert result.lock.id
        with store.batch():
            store.claim(Owner(result.lock.id, cluster.name))
            given = options.imported.files if options.imported else None
            store.create_authority((authority := Authority.create(cluster.spec, now, given)).files)
    result.new_keys = not result.lock.fingerprints
    result.lock = result.lock.model_copy(update={"fingerprints": authority.fingerprints()})
    if result.moves_to and not options.dry_run:
        _hold(target, held)
        moving.move(store, target, result.lock, now)
        store = result.store = target

    if cluster.spec.runs_wireguard:
        store.keep(seeded := authority.with_wireguard(cluster.spec.keys, now), authority)
        authority = seeded
    keyring, names = Keyring(cluster, store, authority, now), {node.name for node in cluster.nodes}
    result.warnings += _reminders(keyring)
    result.new_nodes = names - store.nodes()
    result.issued = [finding for finding in keyring.inspect() if finding.fault]
    with store.batch():
        store.claim(store.owner() or Owner(str(result.lock.id), cluster.name))
        decrypted.keep(store, result.decrypted)
        result.retired = keyring.update(progress(result.issued), first=result.new_keys)
        _ciphertexts(result, keyring, owned)

    if isinstance(store, Draft):
        result.stale_copies = _copies(store, result)
    if isinstance(target, EncryptedStore) and _rewritten(result, target, store, before):
        result.store_written = os.path.relpath(target.file, out)
    if isinstance(source, EncryptedStore) and result.moves_to:
        result.store_deleted = os.path.relpath(source.file, out)
    if isinstance(store, Draft) and not (isinstance(target, EncryptedStore) and target.changes_recipients):
        result.routine = _routine(store, result)


def _hold(store: Store, held: ExitStack) -> None:
    files.make_folder(store.root, private=True)
    held.enter_context(files.locked(store.root))
    store.refresh()


def _reminders(keyring: Keyring) -> Iterable[Problem]:
    for name, ca in keyring.authority.cas.items():
        if early := keyring.check_ca_start(name):
            yield Problem(early.message, early.remedy, warning=True)
        elif certificates.expiring(ca.certificate, keyring.now):
            yield Problem(f"{name} lasts until {ca.expires:%Y-%m-%d}", keyring.how_to_extend, warning=True)
    if keyring.authority.generations.step:
        yield Problem("a rotation of keys is not finished", "Run `kubegen keys rotate`.", warning=True)


def _ciphertexts(result: RenderResult, keyring: Keyring, owned: set[str]) -> None:
    store, changes, planned = keyring.store, result.changes, sealing.Sealing()
    if result.cluster.spec.keys.recipients:
        planned = sealing.plan(keyring, changes.root)
        result.warnings += planned.warnings
        if isinstance(store, EncryptedStore):
            store.follow_recipients()
        changes.write |= sealing.seal(keyring, planned)
        changes.foreign |= set(map(sealing.path_of, planned.stale)) - owned
    # They go before the generated files that vouch for them.
    changes.delete[:0] = sorted(owned - set(map(sealing.path_of, planned.index)))


def _copies(draft: Draft, result: RenderResult) -> list[str]:
    """Return what would be written besides the leaves, and the epochs that follow them."""
    if result.new_keys:
        return []
    leaves = {f"{finding.path}{end}" for finding in result.issued for end in (".pem", "-key.pem")}
    written = {path for path in draft.changed if draft.read(path) is not None}
    own = {path for path in written if path.startswith("hosts/") or path == tokens.FILE}
    touched = nodes_in(path for path in own if not path.endswith(f"/{epoch.FILE}"))
    return sorted(own - leaves - {f"hosts/{node}/{epoch.FILE}" for node in touched})


def _rewritten(result: RenderResult, target: EncryptedStore, store: Store, before: bytes | None) -> bool:
    if not isinstance(store, Draft):
        return target.version != before
    inside = any(not encrypted.is_local(path) for path in store.changed)
    return inside or bool(result.moves_to) or target.changes_recipients


def _routine(draft: Draft, result: RenderResult) -> set[str]:
    before, after = (tokens.load(store.read(tokens.FILE)) for store in (draft.real, draft))
    if before == after or before.keys() != after.keys():
        return set()
    own = (tokens.FILE, tokens.NODE_FILE, tokens.CONTROL_PLANE_FILE)
    copies = {path for path in result.stale_copies if path.endswith(own)}
    return {*copies, *map(sealing.path_of, nodes_in(copies)), result.store_written or ""}
