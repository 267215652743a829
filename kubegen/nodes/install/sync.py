"""Brings what is known only once the machines exist into the lock, and from there into the output."""

import json
from collections.abc import Mapping

from kubegen.cluster import Cluster, lock, machines
from kubegen.cluster.lock import LockedMachine
from kubegen.errors import KubegenError
from kubegen.project import Project, job
from kubegen.project.result import RenderOptions, RenderResult
from kubegen.providers.tofu import OUTPUT
from kubegen.render.opentofu import FOLDER
from kubegen.support import files, process

_APPLY = f"Run `tofu apply` in {FOLDER}/, then try again."


def sync(project: Project, outputs: bytes | None) -> RenderResult | None:
    """`outputs` stands for `tofu output -json`. None when the provider leaves nothing to be learnt."""
    cluster = project.current()
    if not cluster.provider.needs_sync:
        return None
    if outputs is None:
        outputs = process.run(["tofu", f"-chdir={project.out / FOLDER}", "output", "-json"]).stdout
    return remember(project, _machines(cluster, outputs))


def remember(project: Project, learnt: Mapping[str, LockedMachine]) -> RenderResult:
    locked = project.lock()
    assert locked
    has_keys = bool(locked.fingerprints)
    job.render(project, RenderOptions(keys=has_keys, dry_run=True))  # a refusal must leave the lock as it is
    with files.locked(project.out):
        locked = project.lock() or locked
        changed = locked.model_copy(update={"machines": {**locked.machines, **learnt}})
        files.write(project.out, {lock.FILE: changed.dump()})
    return job.render(project, RenderOptions(keys=has_keys))


def _machines(cluster: Cluster, outputs: bytes) -> dict[str, LockedMachine]:
    try:
        everything = json.loads(outputs)
        if OUTPUT not in everything:
            raise KubegenError("OpenTofu has made no machines yet", _APPLY)
        value = everything[OUTPUT]["value"]
        owner, made = (
            value["cluster"],
            {n: LockedMachine.model_validate(m) for n, m in value["machines"].items()},
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise KubegenError("this is not what `tofu output -json` gives for a cluster", _APPLY) from None
    if owner != cluster.name:
        raise KubegenError(
            f"this state is of the cluster {owner!r}", "Check OpenTofu's backend and workspace."
        )
    learnt = {}
    for node in cluster.nodes:
        found = made.get(node.name, LockedMachine())
        if not machines.is_synced(cluster, node, found):
            raise KubegenError(f"OpenTofu has not made {node.name} as the inventory describes it", _APPLY)
        update = {"public_addresses": found.public_addresses, "volume_id": found.volume_id}
        learnt[node.name] = node.machine.model_copy(update=update)
    return learnt
