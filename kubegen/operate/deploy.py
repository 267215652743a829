"""`deploy` and `keys push`: check everything, then give the plan."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from kubegen.cluster import Node
from kubegen.operate import preflight
from kubegen.operate.operation import Say, begin, select
from kubegen.operate.rollout import plan
from kubegen.operate.rollout.actions import Switch
from kubegen.operate.rollout.plan import RolloutOptions
from kubegen.operate.rollout.run import Rollout
from kubegen.project import Project
from kubegen.remote import preview, rebuild
from kubegen.remote.waiting import each
from kubegen.support import files, process

PLACEHOLDER = b"modules/flake/placeholder.nix"
# An evaluation takes most of a gigabyte.
_EVALUATIONS = min(os.cpu_count() or 1, 4)


@dataclass(frozen=True)
class Request:
    names: Sequence[str] = ()
    without: Sequence[str] = ()
    switch: bool = True
    passed: Sequence[str] = ()
    """More arguments for nixos-rebuild."""
    dry_run: bool = False
    options: RolloutOptions = field(default_factory=RolloutOptions)


@contextmanager
def prepare(project: Project, request: Request, say: Say) -> Iterator[Rollout]:
    """No machine has been changed when this gives the rollout. The locks last as long as the block."""
    for_nix = rebuild.for_evaluation(request.passed)
    if request.switch:
        project.current()
    with project.keyring() as keyring:
        nodes = select(keyring.cluster, request.names, request.without)
        contents = {node.name: keyring.node_files(node) for node in nodes}
    if request.switch:
        preflight.require(preflight.placeholder(node) for node in nodes if is_placeholder(project, node))
        if not request.dry_run and not shutil.which("nixos-rebuild"):
            raise process.missing("nixos-rebuild")

    with begin(keyring, nodes, say, lock=not request.dry_run) as operation:
        chosen = [operation.seen[node.name] for node in nodes]
        preflight.require(
            preflight.reachable(operation, nodes),
            *(preflight.ours(operation, machine) for machine in operation.seen.values()),
            *(preflight.same_etcd(operation, machine) for machine in chosen),
        )
        objects, previews = operation.node_objects(), {}
        if request.switch:
            seen = operation.seen.values()
            preflight.require(
                *(preflight.same_ranges(operation, m, objects.get(m.name)) for m in seen),
                *(preflight.same_network(operation, machine) for machine in seen),
                preflight.free_ranges(operation, objects),
                preflight.same_members(operation, nodes),
            )
            say(f"Evaluating {', '.join(contents) if len(nodes) < 10 else f'{len(nodes)} hosts'}")
            hosts = map(operation.host, nodes)
            evaluated = each(lambda host: preview.evaluate(project.flake, host, for_nix), hosts, _EVALUATIONS)
            previews = dict(zip(contents, evaluated, strict=True))
            preflight.require(*(preflight.deployable(operation, node, previews[node.name]) for node in nodes))
            preflight.require(preflight.skew(operation, previews, objects))
        switches = {name: Switch(found, project.flake, request.passed) for name, found in previews.items()}
        steps = [plan.step(operation, n, contents[n.name], objects, switches.get(n.name)) for n in nodes]
        yield Rollout(operation, plan.stages(operation, steps, request.options), request.options, objects)


def is_placeholder(project: Project, node: Node) -> bool:
    content = files.read(project.out / f"hosts/{node.name}/configuration.nix") or b""
    code = (line.partition(b"#")[0] for line in content.splitlines())
    return not project.inventory.spec.flake and any(PLACEHOLDER in line for line in code)
