"""Check everything, then write in an order from which any interruption can be resumed.

1. The lock, with the cluster's id, so that a later run finds the same store.
2. The CAs, all at once. A run that finds them under a lock that names none takes them.
3. The leaves, then the output, with the lock first: from there on the lock names the CAs.
"""

import secrets
from collections.abc import Iterable
from contextlib import ExitStack, nullcontext
from datetime import UTC, datetime

from kubegen.cluster import Cluster, Lock, derive, lock
from kubegen.cluster.checks import changes
from kubegen.errors import KubegenError, Problem
from kubegen.pki import decrypted
from kubegen.pki.issuing import Keyring
from kubegen.pki.store import encrypted, moving, sealing
from kubegen.pki.store.directory import Store
from kubegen.pki.store.encrypted import EncryptedStore
from kubegen.project import Project, keying
from kubegen.project.result import Progress, RenderOptions, RenderResult
from kubegen.render import line_ends, output, writer
from kubegen.support import files


def render(
    project: Project, options: RenderOptions = RenderOptions(), progress: Progress = iter
) -> RenderResult:
    with ExitStack() as held:
        result = None
        if not project.out.is_dir():
            result = _plan(project, options)  # A refusal must not leave even the folder behind.
            if not options.dry_run:
                files.make_folder(project.out, private=False)
        if project.out.is_dir():
            held.enter_context(files.locked(project.out))
        if result is None or (project.out / lock.FILE).exists():
            result = _plan(project, options)
        if result.store:
            keying.update(result, held, options, progress, datetime.now(UTC))
        content = result.lock.dump()
        if not line_ends.is_current(lock.FILE, files.read(project.out / lock.FILE), content):
            result.changes.write = {lock.FILE: content, **result.changes.write}
        if not options.dry_run:
            if result.store and result.store.read(lock.FILE) != content:
                result.store.write({lock.FILE: content})
            result.changes.apply()
        return result


def renew(project: Project, progress: Progress = iter) -> tuple[list[str], int]:
    """Reissue every leaf, and the ciphertexts with them. Return the extended CAs and the leaves' count."""
    # Without the folder there is no lock either, which the keyring then says.
    with files.locked(project.out) if project.out.is_dir() else nullcontext(), project.keyring() as keyring:
        _require_room(project, keyring)
        with keyring.store.batch():
            renewed = keyring.renew(progress)
            ciphertexts = _sealed(project, keyring.reread())
        files.write(project.out, ciphertexts)
    return renewed


def reseal(project: Project) -> None:
    """Bring the nodes' ciphertexts in line with a store that has changed outside a render."""
    if project.inventory.spec.keys.recipients:
        with files.locked(project.out), project.keyring() as keyring:
            _require_room(project, keyring)
            files.write(project.out, _sealed(project, keyring))


def _sealed(project: Project, keyring: Keyring) -> dict[str, bytes]:
    if isinstance(keyring.store, EncryptedStore) and project.inventory.spec.keys.recipients:
        return sealing.seal(keyring, sealing.plan(keyring, project.out))
    return {}


def _require_room(project: Project, keyring: Keyring) -> None:
    where = keyring.cluster, keyring.store, project.out
    if problems := list(sealing.obstacles(*where, sealing.owned(*where))):
        raise KubegenError.of(problems)


def _plan(project: Project, options: RenderOptions) -> RenderResult:
    """Work out the changes, and run every check that can refuse the render."""
    previous = None if options.new_cluster else project.lock()
    first = not (project.out / lock.FILE).exists() and not writer.has_output(project.out)
    if options.keys and not options.new_cluster and not (previous and previous.id):
        previous = _adopt(project, previous)
    if previous and options.forget:
        previous = changes.forgetting(previous, options.forget)
    cluster = derive(project.inventory, previous, fresh=options.fresh)
    if options.imported:
        cluster.distribution.require(cluster, "keys import")
    built = output.build(cluster, previous, project.out)
    planned = writer.plan(project.out, built, force=options.force, first=first)
    if errors := [problem for problem in planned.problems if not problem.warning]:
        raise KubegenError.of(errors)
    result = RenderResult(cluster, built.lock, planned, [*cluster.warnings, *planned.problems], first)
    if previous:
        result.warnings += _lost_ranges(cluster, previous, planned, options.forget + options.new_ranges)
    if options.keys:
        cluster_id = built.lock.id or secrets.token_hex(16)
        result.lock = built.lock.model_copy(update={"id": cluster_id})
        result.store = project.store(cluster_id, new=not result.lock.fingerprints)
        result.new_keys = (authority := result.store.authority(result.lock)) is None
        if options.imported and authority and not options.imported.is_in(authority):
            remedy = "If it has never been deployed, or holds nothing that you need, add --new-cluster."
            raise KubegenError(f"this cluster has other keys already, in {result.store}", remedy)
        result.decrypted = decrypted.read(cluster, result.store)
        wanted = project.wanted_store(result.store, cluster_id)
        if isinstance(wanted, EncryptedStore):
            wanted.check_recipients()
        result.moves_to = None if wanted is result.store else wanted
        result.warnings += moving.warnings(result.store, wanted)
        if result.new_keys and not project.named_store and not options.new_cluster:
            result.warnings += _namesakes(result.store, cluster.name)
        if result.new_keys:
            result.warnings += _neighbour(project, wanted, cluster_id, options)
    return result


def _lost_ranges(
    cluster: Cluster, previous: Lock, planned: writer.Changes, expected: Iterable[str]
) -> Iterable[Problem]:
    # A node that has output, but no range in the lock, comes from a branch whose lock was dropped.
    known = {*previous.pod_ranges, *previous.released_pod_ranges, *previous.etcd_members, *expected}
    for node in (node for node in cluster.nodes if node.pod_ranges and node.name not in known):
        if f"hosts/{node.name}/default.nix" not in planned.created:
            message = f"{node.name} gets the pod range {node.pod_ranges[0]}"
            remedy = "If it was deployed with another, redo the merge and finish it with `kubegen merge`."
            yield Problem(f"{message}: the lock has lost the one that it had", remedy, warning=True)


def _adopt(project: Project, previous: Lock | None) -> Lock | None:
    """Go on from the lock in a named store, if that holds a cluster of this name and so is this one's."""
    store = Store(project.named_store) if project.named_store else None
    if not (store and (owner := store.owner()) and owner.name == project.inventory.spec.name):
        return previous
    if (content := store.read(lock.FILE)) is None:
        return previous
    kept = Lock.parse(content, store.root / lock.FILE)
    identity = {"id": kept.id, "fingerprints": kept.fingerprints}
    return previous.model_copy(update=identity) if previous else kept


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


def _neighbour(project: Project, store: Store, cluster_id: str, options: RenderOptions) -> Iterable[Problem]:
    # A new cluster leaves alone the keys.age that it finds beside its inventory.
    file = project.inventory.path(encrypted.FILE)
    if not file.exists() or (isinstance(store, EncryptedStore) and store.file == file):
        return
    try:
        owner = project.encrypted_store(cluster_id, file).owner()
    except KubegenError:
        owner = None
    if owner and owner.name == project.inventory.spec.name and not options.new_cluster:
        remedy = f"Restore its {lock.FILE}. To make a second cluster of that name, render with --new-cluster."
        raise KubegenError(f"this is the key store of a cluster named {owner.name}", remedy, file)
    whose = f"holds the keys of another cluster, {owner.name}" if owner else "is not this cluster's key store"
    remedy = f"It stays as it is, and this cluster's keys are in {store}. In a copied folder, delete it."
    yield Problem(f"this file {whose}", remedy, file, warning=True)
