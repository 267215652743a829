"""Deploy a project. It checks, builds and copies all before it changes anything that runs."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from kubegen.cluster import Node
from kubegen.deploy import fitness, peers
from kubegen.deploy.forecast import Forecast
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.outline import Plan
from kubegen.deploy.rollout import Rollout, Watch
from kubegen.deploy.steps import Planner, Step
from kubegen.errors import format_names
from kubegen.etcd import bootstrap
from kubegen.health import links
from kubegen.nix import arguments, evaluation, hosts
from kubegen.nix.building import Builder
from kubegen.nix.flags import Flags
from kubegen.nix.preview import Preview, System
from kubegen.operation import Log, NodeObjects, Operation, begin, blocking, delivery, preflight, select
from kubegen.operation.checkout import Checkout
from kubegen.operation.context import quiet
from kubegen.pki.issuing import Keyring
from kubegen.project import Project
from kubegen.support import files
from kubegen.support.waiting import parallel_map
from kubegen_node.changes import Change
from kubegen_node.trial.rules import TrialOptions

PLACEHOLDER = b"modules/flake/placeholder.nix"
Files = Mapping[str, bytes]


def plan(project: Project, options: DeployOptions = DeployOptions(), say: Log = quiet) -> Plan:
    """Return what `deploy` would do. The systems are built and copied, but nothing that runs changes."""
    return deploy(project, replace(options, dry_run=True), say)


def deploy(
    project: Project, options: DeployOptions = DeployOptions(), say: Log = quiet, watch: Watch = nullcontext
) -> Plan:
    """Bring the nodes to what was rendered, and return the plan with the state in which each has ended."""
    arguments.require_current(project)
    flags = Flags.parse(arguments.with_local_inputs(project, options.nix_flags))
    _renew(project, say, dry_run=options.dry_run)
    keyring, nodes, keys = _keys(project, options)
    preflight.require(preflight.placeholder(node) for node in nodes if is_placeholder(project, node))

    with begin(keyring, nodes, say, lock=not options.dry_run) as operation:
        preflight.require_identified(operation, nodes)
        objects, checkout = operation.node_objects(), Checkout.read(project, operation)
        preflight.require(() if options.allow_behind else checkout.problems(operation))
        _check_cluster(operation, nodes, objects)
        running = {node.name: operation.machines[node.name].system for node in nodes}
        remembering = hosts.Remembering(project, not options.cache, running)
        with evaluation.reporting_lock_changes(project.flake, say):
            previews = hosts.evaluate(
                project.flake, nodes, flags.evaluate, lambda n: say(f"Evaluating {n}"), remembering
            )
        _check_hosts(operation, previews, objects, options)
        systems = {name: host.system for name, host in previews.items() if host.system}
        new = {name: s for name, s in systems.items() if s.path != running[name]}
        targets = {node.name: operation.host(node) for node in nodes}
        Builder(targets, new, flags, say, options.dry_run).build_and_copy()
        if new:
            operation = operation.refreshed()  # A build may take hours.
            objects = operation.node_objects()

        planner = _planner(operation, nodes, objects, options)
        steps = parallel_map(lambda n: _step(planner, n, keys[n.name], systems[n.name], flags), nodes)
        _record_idle(planner, steps)
        copies = arguments.local_inputs(project, options.nix_flags).items()
        paths = {name: system.path for name, system in systems.items()}
        return Rollout.ordered(
            planner,
            steps,
            applies_state=True,
            forecast=Forecast.ask(operation, paths, dry_run=options.dry_run),
            warnings=[
                *fitness.warnings(operation, previews),
                *peers.unapplied(nodes, objects),
                *(f"{name} comes from {path}, not from flake.lock" for name, path in copies),
            ],
            on_keep=partial(checkout.record, operation),
            on_start=partial(bootstrap.note_start, project, operation),
        ).execute(watch)


def push_keys(project: Project, options: DeployOptions, log: Log, watch: Watch = nullcontext) -> Plan:
    keyring, nodes, keys = _keys(project, options)
    with begin(keyring, nodes, log, lock=not options.dry_run) as operation:
        preflight.require_identified(operation, nodes)
        planner = _planner(operation, nodes, operation.node_objects(), options)
        steps = [planner.pushing_if_needed(node, keys[node.name]) for node in nodes]
        _record_idle(planner, steps)
        return Rollout.ordered(planner, steps).execute(watch)


def _keys(project: Project, options: DeployOptions) -> tuple[Keyring, list[Node], dict[str, Files]]:
    """Return the chosen nodes with their key files, all read under one lock of the store."""
    with project.keyring() as keyring:
        nodes = select(keyring.cluster, options.names, options.without)
        return keyring, nodes, {node.name: keyring.node_files(node) for node in nodes}


def _planner(operation: Operation, nodes: list[Node], known: NodeObjects, options: DeployOptions) -> Planner:
    is_absent = operation.api_ready and any(node.runs_kubelet and node.name not in known for node in nodes)
    return Planner(operation, known, options, blocking.blocked(operation.api) if is_absent else ())


def _record_idle(planner: Planner, steps: Sequence[Step]) -> None:
    if not planner.options.dry_run:
        idle = planner.operation.machines_for(step.node for step in steps if step.idle)
        delivery.record(planner.operation.keyring.store, idle)


def _renew(project: Project, log: Log, *, dry_run: bool) -> None:
    """Renew what is due, so that a cluster that is deployed now and then stays alive without a render."""
    with project.keyring() as keyring:
        due = [finding for finding in keyring.inspect() if finding.fault and finding.expires]
    names = format_names(sorted({finding.node for finding in due}))
    what = f"the certificates of {names} that are past half their life"
    if due and dry_run:
        log(f"A real run would also renew {what}, and restart the programs that use them.")
    elif due:
        changed = project.render().written
        log(f"Renewed {what}." + (f" Commit {format_names(changed)}." if changed else ""))


def _check_cluster(operation: Operation, nodes: Sequence[Node], objects: NodeObjects) -> None:
    machines = operation.machines.values()
    preflight.require(
        *map(fitness.clock, operation.machines_for(nodes)),
        *(preflight.same_ranges(operation, machine, objects.get(machine.name)) for machine in machines),
        *(preflight.same_network(operation, machine) for machine in machines),
        preflight.free_ranges(operation, objects),
        preflight.same_members(operation, nodes),
        peers.forgotten(operation, objects),
        peers.left_out(operation, nodes, objects),
        peers.unpublished(operation, nodes),
        links.problems(operation),
    )
    for note in links.notes(operation):
        operation.log(note)


def _check_hosts(
    operation: Operation, previews: Mapping[str, Preview], objects: NodeObjects, options: DeployOptions
) -> None:
    pairs = [(operation.machines[name], host) for name, host in previews.items()]
    preflight.require(*(preflight.deployable(operation, machine.node, host) for machine, host in pairs))
    systems = [(machine, host.system) for machine, host in pairs if host.system]
    downgrades = (fitness.release(machine, system.release, system.version) for machine, system in systems)
    reboots = bool(options.reboot)
    preflight.require(
        *(fitness.architecture(machine, system) for machine, system in systems),
        *(() if options.allow_downgrade else downgrades),
        *(fitness.memory_cgroup(machine, system, reboots=reboots) for machine, system in systems),
        *(fitness.quota(machine, host.facts) for machine, host in pairs),
        preflight.skew(operation, {name: host.facts for name, host in previews.items()}, objects),
    )


def _step(planner: Planner, node: Node, keys: Files, system: System, flags: Flags) -> Step:
    operation, node_program = planner.operation, f"{system.path}/sw/bin/kubegen-node"
    due = sorted(delivery.changed(keys, operation.machines[node.name]))
    command = (node_program, "changes", system.path, str(system.boot_entries), *due)
    inspect = partial(operation.host(node).ask, Change, *command)
    if planner.is_settled(node, system.path) and not flags.install_bootloader:
        return planner.staying(node, keys, inspect() if due else None)
    options = TrialOptions(system.path, profile=flags.profile, install_bootloader=flags.install_bootloader)
    return planner.switching(node, keys, inspect(), options, node_program)


def is_placeholder(project: Project, node: Node) -> bool:
    content = files.read(project.out / f"hosts/{node.name}/configuration.nix") or b""
    code = (line.partition(b"#")[0] for line in content.splitlines())
    return not project.inventory.spec.flake and any(PLACEHOLDER in line for line in code)
