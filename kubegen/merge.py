"""Finish a git merge or rebase in which both sides have rendered."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from kubegen.cluster import Cluster, Lock, branches, derive, lock
from kubegen.cluster.branches import Clash
from kubegen.errors import KubegenError
from kubegen.operation import probe_all
from kubegen.operation.kubectl import Api
from kubegen.pki.store import age, archive
from kubegen.pki.store import branches as key_branches
from kubegen.pki.store.encrypted import EncryptedStore
from kubegen.project import Project, git, job
from kubegen.project.git import Conflict
from kubegen.project.result import RenderOptions, RenderResult
from kubegen.render import stamp
from kubegen.render.stamp import Origin
from kubegen.support import files


@dataclass(frozen=True)
class Merged:
    result: RenderResult
    moved: list[str]
    """These nodes have given their pod ranges up."""


def merge(project: Project, keep: Collection[str] = (), *, keys: bool = True) -> Merged:
    """Join the two sides, and render. git keeps both until `git add`, so this can be repeated."""
    conflicts = git.conflicts(project.out) | git.conflicts(project.inventory.source.file.parent)
    file = (project.out / lock.FILE).resolve()
    joined = _lock(file, conflicts.get(file))
    clashes = branches.clashes(joined)
    cluster = derive(project.inventory, branches.settled(joined, [clash.theirs for clash in clashes]))
    moved = list(_moving(cluster, clashes, keep))
    own = {path: conflict for path, conflict in conflicts.items() if path.is_relative_to(file.parent)}
    contents = {path: side for path, conflict in own.items() if (side := _generated(conflict))}
    contents[file] = branches.settled(joined, moved).dump()

    if joined.id:
        for store_file in (path.resolve() for path in project.encrypted_files(joined.id)):
            if store_file in conflicts and not keys:
                raise KubegenError("both branches have changed the keys", "Leave out --no-keys.", store_file)
            if store_file in conflicts:
                _join_keys(project.encrypted_store(joined.id, store_file), conflicts[store_file])
    with files.locked(project.out):
        for path, content in contents.items():
            files.write(path.parent, {path.name: content})
    return Merged(job.render(project, RenderOptions(keys=keys, new_ranges=tuple(moved))), moved)


def _lock(file: Path, conflict: Conflict | None) -> Lock:
    if conflict is None:
        return Lock.parse(file.read_bytes(), file, clashes=True)  # git or the user has joined it.
    if not (conflict.ours and conflict.theirs):
        raise KubegenError("one branch has deleted the lock", lock.RESTORE, file)
    base = Lock.parse(conflict.base, file) if conflict.base else None
    return branches.join(base, Lock.parse(conflict.ours, file), Lock.parse(conflict.theirs, file))


def _generated(conflict: Conflict) -> bytes | None:
    """Return either side of a file that nobody has edited on any. The render then replaces it."""
    sides = [side for side in (conflict.ours, conflict.theirs) if side is not None]
    return sides[0] if sides and all(stamp.origin(side) is Origin.OURS for side in sides) else None


def _join_keys(store: EncryptedStore, conflict: Conflict) -> None:
    sides = (conflict.base, conflict.ours, conflict.theirs)
    joined = key_branches.join(*(archive.unpack(age.decrypt(s, str(store))) if s else {} for s in sides))
    files.make_folder(store.root, private=True)
    with files.locked(store.root), store.batch():
        store.remove(store.paths("") - joined.keys())
        store.write(joined)


def _moving(cluster: Cluster, clashes: list[Clash], keep: Collection[str]) -> Iterator[str]:
    """Yield, of each pair, the node to which the cluster has not given the range."""
    listed = {node.name for node in cluster.nodes}
    for name in keep:
        cluster.node(name)
    open_ones = [c for c in clashes if {c.ours, c.theirs} <= listed and {c.ours, c.theirs}.isdisjoint(keep)]
    running = _running_ranges(cluster, open_ones[0]) if open_ones else {}
    for clash in clashes:
        pair = (clash.ours, clash.theirs)
        staying = [name for name in pair if name in keep or str(clash.range) in running.get(name, ())]
        if len(staying) == 2:
            raise KubegenError(
                f"{clash.ours} and {clash.theirs} cannot both keep the pod range {clash.range}",
                "Choose one with --keep, and run `kubegen remove NODE` for the other before you deploy it.",
            )
        stays = next(iter([*staying, *filter(listed.__contains__, pair), clash.ours]))
        yield clash.theirs if stays == clash.ours else clash.ours


def _running_ranges(cluster: Cluster, clash: Clash) -> dict[str, tuple[str, ...]]:
    machines = probe_all(cluster, (), cluster.control_planes)
    if any(machine.api_ready for machine in machines.values()):
        return {name: node.pod_ranges for name, node in Api.through(cluster, machines).nodes().items()}
    if any(machine.error or machine.facts for machine in machines.values()):
        raise KubegenError(
            f"{clash.ours} and {clash.theirs} both have the pod range {clash.range}, "
            "and no API server answers to say which of them was deployed",
            "Name that one with --keep; or either, if neither was.",
        )
    return {}
