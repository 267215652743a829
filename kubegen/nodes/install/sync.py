"""What is known only once the machines exist goes into the lock, and from there into the output."""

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
    """Record what `tofu output -json` gives, or else `outputs`. Return None if the provider needs no sync."""
    cluster = project.current()
    if not cluster.provider.needs_sync:
        return None
    if outputs is None:
        outputs = process.run(["tofu", f"-chdir={project.out / FOLDER}", "output", "-json"]).stdout
    return update_lock(project, _parse_outputs(cluster, outputs))


def update_lock(project: Project, updates: Mapping[str, LockedMachine]) -> RenderResult:
    locked = project.lock()
    assert locked
    has_keys = bool(locked.fingerprints)
    job.render(project, RenderOptions(keys=has_keys, dry_run=True))  # A refusal must leave the lock as it is.
    with files.locked(project.out):
        locked = project.lock() or locked
        changed = locked.model_copy(update={"machines": {**locked.machines, **updates}})
        files.write(project.out, {lock.FILE: changed.dump()})
    return job.render(project, RenderOptions(keys=has_keys))


def _parse_outputs(cluster: Cluster, outputs: bytes) -> dict[str, LockedMachine]:
    try:
        parsed = json.loads(outputs)
        if OUTPUT not in parsed:
            raise KubegenError("OpenTofu has made no machines yet", _APPLY)
        value = parsed[OUTPUT]["value"]
        owner = value["cluster"]
        created = {name: LockedMachine.model_validate(fields) for name, fields in value["machines"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise KubegenError("this is not what `tofu output -json` gives for a cluster", _APPLY) from None
    if owner != cluster.name:
        remedy = "Check OpenTofu's backend and workspace."
        raise KubegenError(f"this state is of the cluster {owner!r}", remedy)
    updates = {}
    for node in cluster.nodes:
        machine = created.get(node.name, LockedMachine())
        if not machines.is_synced(cluster, node, machine):
            raise KubegenError(f"OpenTofu has not made {node.name} as the inventory describes it", _APPLY)
        update = {"public_addresses": machine.public_addresses, "volume_id": machine.volume_id}
        updates[node.name] = node.machine.model_copy(update=update)
    return updates
