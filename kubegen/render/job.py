"""The render job: check everything, then write in an order that any interruption can be resumed from.

1. The lock, with the cluster's id, so that a later run finds the same store.
2. The CAs, all at once. A run that finds them under a lock that names none takes them.
3. The leaves, then the output, with the lock first: from there on the lock names the CAs.
"""

import secrets
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime

from kubegen import files
from kubegen.cluster import Cluster, Lock, derive, lock
from kubegen.errors import KubegenError, Problem
from kubegen.pki import certificates, sealed
from kubegen.pki.authority import Authority
from kubegen.pki.issuing import Finding, Keyring
from kubegen.pki.sealed import SealedStore
from kubegen.pki.store import Owner, Store
from kubegen.render import output, sealing, stores, writer
from kubegen.render.project import Project
from kubegen.render.writer import Changes

Progress = Callable[[list[Finding]], Iterable[Finding]]


@dataclass(frozen=True)
class Options:
    keys: bool = True
    fresh: bool = False
    new_cluster: bool = False
    force: bool = False
    dry_run: bool = False


@dataclass
class Result:
    """What a render did or, in a dry run, would do."""

    cluster: Cluster
    lock: Lock
    changes: Changes
    warnings: list[Problem]
    first: bool
    store: Store | None = None
    moves_to: Store | None = None
    """The other kind of store, when `keys.recipients` has come or gone."""
    new_keys: bool = False
    new_nodes: set[str] = field(default_factory=set)
    issued: list[Finding] = field(default_factory=list)
    stale_copies: list[str] = field(default_factory=list)

    @property
    def stale(self) -> bool:
        return bool(self.changes.paths or self.new_keys or self.issued or self.stale_copies or self.moves_to)


def render(project: Project, options: Options = Options(), progress: Progress = iter) -> Result:
    with ExitStack() as held:
        result = None
        if not project.out.is_dir():
            result = _plan(project, options)  # a refusal must not leave even the folder behind
            if not options.dry_run:
                files.make_folder(project.out, private=False)
        if project.out.is_dir():
            held.enter_context(files.locked(project.out))
        if result is None or (project.out / lock.FILE).exists():
            result = _plan(project, options)
        if result.store:
            _keys(result, result.store, held, options, progress)
        content = result.lock.dump()
        if files.read(project.out / lock.FILE) != content:
            result.changes.write = {lock.FILE: content, **result.changes.write}
        if not options.dry_run:
            if result.store and result.store.read(lock.FILE) != content:
                result.store.write({lock.FILE: content})
            result.changes.apply()
        return result


def renew(project: Project, progress: Progress = iter) -> tuple[list[str], int]:
    """Reissue every leaf, and the ciphertexts with them. Gives the extended CAs and the number of leaves."""
    with project.keyring() as keyring:
        renewed = keyring.renew(progress)
    reseal(project)
    return renewed


def reseal(project: Project) -> None:
    """Bring the nodes' ciphertexts in line with a store that has changed outside a render."""
    if project.inventory.spec.keys.recipients:
        with files.locked(project.out), project.keyring() as keyring:
            if isinstance(keyring.store, SealedStore):
                files.write(project.out, sealing.seal(keyring, sealing.plan(keyring, project.out)))


def _plan(project: Project, options: Options) -> Result:
    """Every check that can refuse the render."""
    previous = None if options.new_cluster else project.lock()
    first = not (project.out / lock.FILE).exists() and not writer.has_output(project.out)
    if options.keys and not options.new_cluster and not (previous and previous.id):
        previous = _adopt(project, previous)
    cluster = derive(project.inventory, previous, fresh=options.fresh)
    built = output.build(cluster, previous, project.out)
    changes = writer.plan(project.out, built, force=options.force, first=first)
    if errors := [problem for problem in changes.problems if not problem.warning]:
        raise KubegenError.of(errors)
    result = Result(cluster, built.lock, changes, [*cluster.warnings, *changes.problems], first)
    if options.keys:
        cluster_id = built.lock.id or secrets.token_hex(16)
        result.lock = built.lock.model_copy(update={"id": cluster_id})
        result.store = project.store(cluster_id)
        result.new_keys = result.store.authority(result.lock) is None
        wanted = project.wanted_store(result.store, cluster_id)
        if isinstance(wanted, SealedStore):
            wanted.check_recipients()
        result.moves_to = None if wanted is result.store else wanted
        result.warnings += stores.warnings(result.store, wanted)
        if result.new_keys and not project.named_store and not options.new_cluster:
            result.warnings += _namesakes(result.store, cluster.name)
    return result


def _adopt(project: Project, previous: Lock | None) -> Lock | None:
    """A store that is named, and holds a cluster of this name, is this cluster's: go on from its lock."""
    store = Store(project.named_store) if project.named_store else None
    if not (store and (owner := store.owner()) and owner.name == project.inventory.spec.name):
        return previous
    if (content := store.read(lock.FILE)) is None:
        return previous
    kept = Lock.parse(content, store.root / lock.FILE)
    return (
        previous.model_copy(update={"id": kept.id, "fingerprints": kept.fingerprints}) if previous else kept
    )


def _namesakes(store: Store, name: str) -> Iterable[Problem]:
    for file in sorted(store.root.parent.glob("*/store.json")):
        try:
            owner = Store(file.parent).owner()
        except KubegenError:
            continue
        if owner and owner.name == name and file.parent != store.root:
            message = f"this is a new cluster, with new keys; {file.parent} holds another one named {name}"
            remedy = f"If you meant that one, put its {lock.FILE} in place of this one and render again."
            yield Problem(message, remedy, warning=True)


def _keys(result: Result, store: Store, held: ExitStack, options: Options, progress: Progress) -> None:
    now, cluster = datetime.now(UTC), result.cluster
    if options.dry_run and result.new_keys:
        return
    if result.new_keys:
        files.write(result.changes.root, {lock.FILE: result.lock.dump()})
    _hold(store, held)
    if (authority := store.authority(result.lock)) is None:
        assert result.lock.id
        store.claim(Owner(result.lock.id, cluster.name))
        store.found((authority := Authority.create(cluster.spec, now)).files)
    result.new_keys = not result.lock.fingerprints
    result.lock = result.lock.model_copy(update={"fingerprints": authority.fingerprints()})
    if result.moves_to and not options.dry_run:
        _hold(result.moves_to, held)
        stores.move(store, result.moves_to, result.lock, now)
        store = result.store = result.moves_to

    keyring = Keyring(cluster, store, authority, now)
    result.warnings += _reminders(keyring)
    result.new_nodes = {node.name for node in cluster.nodes} - store.nodes()
    result.issued = [finding for finding in keyring.survey() if finding.fault]
    if options.dry_run:
        result.stale_copies = list(keyring.stale_copies())
    else:
        keyring.update(progress(result.issued), first=result.new_keys)
    _ciphertexts(result, keyring, dry_run=options.dry_run)


def _hold(store: Store, held: ExitStack) -> None:
    files.make_folder(store.root, private=True)
    held.enter_context(files.locked(store.root))
    store.refresh()


def _reminders(keyring: Keyring) -> Iterable[Problem]:
    for name, ca in keyring.authority.cas.items():
        if certificates.expiring(ca.certificate, keyring.now):
            yield Problem(f"{name} lasts until {ca.expires:%Y-%m-%d}", keyring.how_to_extend, warning=True)
    if keyring.authority.generations.step:
        yield Problem("a rotation of keys is not finished", "Run `kubegen keys rotate`.", warning=True)


def _ciphertexts(result: Result, keyring: Keyring, *, dry_run: bool) -> None:
    store, out, planned = keyring.store, result.changes.root, sealing.Sealing()
    if isinstance(store, SealedStore) and store.recipients:
        if dry_run and result.stale:
            return  # which ones change is known only once the keys have
        planned = sealing.plan(keyring, out)
        result.warnings += planned.warnings
        if dry_run:
            result.stale_copies += map(sealing.path_of, planned.stale)
            result.stale_copies += [sealed.FILE] if store.recipients != store.sealed_for else []
        else:
            store.follow_recipients()
            result.changes.write |= sealing.seal(keyring, planned)
    if not dry_run:
        result.changes.delete += sealing.present(out) - set(map(sealing.path_of, planned.index))
