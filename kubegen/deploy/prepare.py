"""`deploy` and `keys push`: check, build and copy everything, then give the plan."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from kubegen.cluster import Node
from kubegen.deploy import changes, fitness, ordering, peers
from kubegen.deploy.forecast import Forecast
from kubegen.deploy.ordering import RolloutOptions
from kubegen.deploy.rollout import Rollout
from kubegen.deploy.steps import Step, Steps
from kubegen.deploy.trial import Terms
from kubegen.errors import some
from kubegen.etcd import bootstrap
from kubegen.health import links
from kubegen.nix import evaluation, preview
from kubegen.nix.building import Shipment
from kubegen.nix.flags import Flags
from kubegen.nix.preview import Preview, System
from kubegen.operation import barring, delivery, preflight
from kubegen.operation.checkout import Checkout
from kubegen.operation.context import Operation, Say, begin, select
from kubegen.operation.kubectl import NodeObject
from kubegen.project import Project
from kubegen.support import files
from kubegen.support.waiting import parallel_map

PLACEHOLDER = b"modules/flake/placeholder.nix"


@dataclass(frozen=True)
class Request:
    names: Sequence[str] = ()
    without: Sequence[str] = ()
    switch: bool = True
    passed: Sequence[str] = ()
    """Flags of nixos-rebuild."""
    dry_run: bool = False
    options: RolloutOptions = field(default_factory=RolloutOptions)


@contextmanager
def prepare(project: Project, request: Request, say: Say) -> Iterator[Rollout]:
    """Nothing that runs has been changed when this gives the rollout. The locks last as long as the block."""
    flags, options = Flags.parse(request.passed), request.options
    if request.switch:
        project.current()
        _renew(project, say, dry_run=request.dry_run)
    with project.keyring() as keyring:
        nodes = select(keyring.cluster, request.names, request.without)
        contents = {node.name: keyring.node_files(node) for node in nodes}
    if request.switch:
        preflight.require(preflight.placeholder(node) for node in nodes if is_placeholder(project, node))

    with begin(keyring, nodes, say, lock=not request.dry_run) as operation:
        preflight.identified(operation, nodes)
        objects = operation.node_objects()
        is_absent = operation.api_ready and any(n.runs_kubelet and n.name not in objects for n in nodes)
        barred = barring.barred(operation.api) if is_absent else set()
        if not request.switch:
            steps = [
                Steps(operation, objects, barred=barred).pushing(node, contents[node.name]) for node in nodes
            ]
            yield Rollout(operation, ordering.stages(operation, steps, options), options, objects)
            return
        checkout = Checkout.of(project, operation)
        preflight.require(() if options.allow_behind else checkout.problems(operation))
        _check_cluster(operation, nodes, objects)
        previews = _evaluate(project, operation, nodes, flags)
        _check_hosts(operation, previews, objects, options)
        systems = {name: found.system for name, found in previews.items() if found.system}
        new = {name: system for name, system in systems.items() if system.path != operation.seen[name].system}
        hosts = {node.name: operation.host(node) for node in nodes}
        Shipment(hosts, new, flags, say, request.dry_run).deliver()

        if new:  # a build may take hours
            operation = operation.refreshed()
            objects = operation.node_objects()
        maker = Steps(operation, objects, options.reboot, options.rollback, barred)
        steps = parallel_map(lambda n: _step(maker, n, contents[n.name], systems[n.name], flags), nodes)
        paths = {name: system.path for name, system in systems.items()}
        if not request.dry_run:
            delivery.note(keyring.store, (operation.seen[step.node.name] for step in steps if step.idle))
        yield Rollout(
            operation,
            ordering.stages(operation, steps, options),
            options,
            objects,
            applies_state=True,
            forecast=Forecast.of(operation, paths, dry_run=request.dry_run),
            warnings=[*fitness.warnings(operation, previews), *peers.unapplied(nodes, objects)],
            on_keep=partial(checkout.record, operation),
            on_start=partial(bootstrap.note_start, project, operation),
        )


def _renew(project: Project, say: Say, *, dry_run: bool) -> None:
    """A cluster that is deployed now and then stays alive, whether or not anybody renders."""
    with project.keyring() as keyring:
        due = [finding for finding in keyring.inspect() if finding.fault and finding.expires]
    what = f"the certificates of {some(sorted({each.node for each in due}))} that are past half their life"
    if due and dry_run:
        say(f"A real run would also renew {what}, and restart the programs that use them.")
    elif due:
        changed = project.render().written
        say(f"Renewed {what}." + (f" Commit {some(changed)}." if changed else ""))


def _check_cluster(operation: Operation, nodes: Sequence[Node], objects: Mapping[str, NodeObject]) -> None:
    seen = operation.seen.values()
    preflight.require(
        *(fitness.clock(operation.seen[node.name]) for node in nodes),
        *(preflight.same_ranges(operation, machine, objects.get(machine.name)) for machine in seen),
        *(preflight.same_network(operation, machine) for machine in seen),
        preflight.free_ranges(operation, objects),
        preflight.same_members(operation, nodes),
        peers.forgotten(operation, objects),
        peers.left_out(operation, nodes, objects),
        links.problems(operation),
    )
    for note in links.notes(operation):
        operation.say(note)


def _evaluate(
    project: Project, operation: Operation, nodes: Sequence[Node], flags: Flags
) -> dict[str, Preview]:
    with evaluation.telling_of_the_lock(project.flake, operation.say):
        return preview.of_all(
            project.flake, nodes, flags.evaluate, lambda n: operation.say(f"Evaluating {n}")
        )


def _check_hosts(
    operation: Operation,
    previews: Mapping[str, Preview],
    objects: Mapping[str, NodeObject],
    options: RolloutOptions,
) -> None:
    pairs = [(operation.seen[name], found) for name, found in previews.items()]
    preflight.require(*(preflight.deployable(operation, machine.node, found) for machine, found in pairs))
    systems = [(machine, found.system) for machine, found in pairs if found.system]
    preflight.require(
        *(fitness.architecture(machine, system) for machine, system in systems),
        *(
            fitness.release(m, system.release, system.version, allow_downgrade=options.allow_downgrade)
            for m, system in systems
        ),
        *(
            fitness.memory_cgroup(machine, system, reboots=bool(options.reboot))
            for machine, system in systems
        ),
        *(fitness.quota(machine, found.facts) for machine, found in pairs),
        preflight.skew(operation, {name: found.facts for name, found in previews.items()}, objects),
    )


def _step(steps: Steps, node: Node, keys: Mapping[str, bytes], system: System, flags: Flags) -> Step:
    host, due = steps.operation.host(node), delivery.changed(keys, steps.operation.seen[node.name])
    if steps.is_settled(node, system.path) and not flags.install_bootloader:
        return steps.staying(node, keys, changes.inspect(host, system.path, due) if due else None)
    terms = Terms(system.path, profile=flags.profile, install_bootloader=flags.install_bootloader)
    return steps.switching(node, keys, changes.inspect(host, system.path, due, system.boot_entries), terms)


def is_placeholder(project: Project, node: Node) -> bool:
    content = files.read(project.out / f"hosts/{node.name}/configuration.nix") or b""
    code = (line.partition(b"#")[0] for line in content.splitlines())
    return not project.inventory.spec.flake and any(PLACEHOLDER in line for line in code)
