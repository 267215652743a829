"""Deploys a project: it checks, builds and copies everything before it changes anything that runs."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from kubegen.cluster import Node
from kubegen.deploy import fitness, peers, program
from kubegen.deploy.forecast import Forecast
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.outline import Plan
from kubegen.deploy.rollout import Rollout, Watch
from kubegen.deploy.steps import Step, Steps
from kubegen.errors import some
from kubegen.etcd import bootstrap
from kubegen.health import links
from kubegen.nix import arguments, evaluation, preview
from kubegen.nix.building import Shipment
from kubegen.nix.flags import Flags
from kubegen.nix.preview import Preview, System
from kubegen.operation import barring, delivery, preflight
from kubegen.operation.checkout import Checkout
from kubegen.operation.context import Operation, Say, begin, quiet, select
from kubegen.operation.kubectl import NodeObject
from kubegen.pki.issuing import Keyring
from kubegen.project import Project
from kubegen.support import files
from kubegen.support.waiting import parallel_map
from kubegen_node.changes import Change
from kubegen_node.trial.rules import TrialOptions

PLACEHOLDER = b"modules/flake/placeholder.nix"


def plan(project: Project, options: DeployOptions = DeployOptions(), say: Say = quiet) -> Plan:
    """Return what `deploy` would do. The systems are built and copied, but nothing that runs changes."""
    return deploy(project, replace(options, dry_run=True), say)


def deploy(
    project: Project, options: DeployOptions = DeployOptions(), say: Say = quiet, watch: Watch = nullcontext
) -> Plan:
    """Bring the nodes to what was rendered, and return the plan with the state in which each has ended."""
    arguments.require_current(project)
    flags = Flags.parse(arguments.of(project, options.nix_flags))
    _renew(project, say, dry_run=options.dry_run)
    keyring, nodes, keys = _keys(project, options)
    preflight.require(preflight.placeholder(node) for node in nodes if is_placeholder(project, node))

    with begin(keyring, nodes, say, lock=not options.dry_run) as operation:
        preflight.identified(operation, nodes)
        objects, checkout = operation.node_objects(), Checkout.of(project, operation)
        preflight.require(() if options.allow_behind else checkout.problems(operation))
        _check_cluster(operation, nodes, objects)
        previews = _evaluate(project, operation, nodes, flags)
        _check_hosts(operation, previews, objects, options)
        systems = {name: found.system for name, found in previews.items() if found.system}
        new = {name: system for name, system in systems.items() if system.path != operation.seen[name].system}
        hosts = {node.name: operation.host(node) for node in nodes}
        Shipment(hosts, new, flags, say, options.dry_run).deliver()
        if new:
            operation = operation.refreshed()  # a build may take hours
            objects = operation.node_objects()

        planner = Steps(
            operation, objects, options.reboot, options.rollback, _barred(operation, nodes, objects)
        )
        steps = parallel_map(
            lambda node: _step(planner, node, keys[node.name], systems[node.name], flags), nodes
        )
        if not options.dry_run:
            delivery.note(keyring.store, (operation.seen[step.node.name] for step in steps if step.idle))
        copies = arguments.local_inputs(project, options.nix_flags).items()
        return Rollout.of(
            *(operation, steps, options, objects),
            applies_state=True,
            forecast=Forecast.of(
                operation, {name: s.path for name, s in systems.items()}, dry_run=options.dry_run
            ),
            warnings=[
                *fitness.warnings(operation, previews),
                *peers.unapplied(nodes, objects),
                *(f"{name} comes from {path}, not from flake.lock" for name, path in copies),
            ],
            on_keep=partial(checkout.record, operation),
            on_start=partial(bootstrap.note_start, project, operation),
        ).carry_out(watch)


def push_keys(project: Project, options: DeployOptions, say: Say, watch: Watch = nullcontext) -> Plan:
    keyring, nodes, keys = _keys(project, options)
    with begin(keyring, nodes, say, lock=not options.dry_run) as operation:
        preflight.identified(operation, nodes)
        objects = operation.node_objects()
        planner = Steps(operation, objects, barred=_barred(operation, nodes, objects))
        steps = [planner.pushing(node, keys[node.name]) for node in nodes]
        return Rollout.of(operation, steps, options, objects).carry_out(watch)


def _keys(
    project: Project, options: DeployOptions
) -> tuple[Keyring, list[Node], dict[str, dict[str, bytes]]]:
    """Return the chosen nodes with their key files, all read under one lock of the store."""
    with project.keyring() as keyring:
        nodes = select(keyring.cluster, options.names, options.without)
        return keyring, nodes, {node.name: keyring.node_files(node) for node in nodes}


def _barred(operation: Operation, nodes: Sequence[Node], objects: Mapping[str, NodeObject]) -> set[str]:
    is_absent = operation.api_ready and any(node.runs_kubelet and node.name not in objects for node in nodes)
    return barring.barred(operation.api) if is_absent else set()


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
    options: DeployOptions,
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


def _step(planner: Steps, node: Node, keys: Mapping[str, bytes], system: System, flags: Flags) -> Step:
    operation, node_program = planner.operation, program.in_system(system.path)
    due = sorted(delivery.changed(keys, operation.seen[node.name]))
    inspect = partial(
        operation.host(node).ask, Change, node_program, "changes", system.path, str(system.boot_entries), *due
    )
    if planner.is_settled(node, system.path) and not flags.install_bootloader:
        return planner.staying(node, keys, inspect() if due else None)
    options = TrialOptions(system.path, profile=flags.profile, install_bootloader=flags.install_bootloader)
    return planner.switching(node, keys, inspect(), options, node_program)


def is_placeholder(project: Project, node: Node) -> bool:
    content = files.read(project.out / f"hosts/{node.name}/configuration.nix") or b""
    code = (line.partition(b"#")[0] for line in content.splitlines())
    return not project.inventory.spec.flake and any(PLACEHOLDER in line for line in code)
