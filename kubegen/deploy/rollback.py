"""Take nodes back by one generation, through the same gates as a deployment."""

from collections.abc import Iterator

from kubegen.deploy import fitness, peers, program
from kubegen.deploy.forecast import Forecast
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.outline import Plan
from kubegen.deploy.rollout import Rollout, Watch, on_deployed
from kubegen.deploy.steps import Planner
from kubegen.errors import KubegenError, Problem
from kubegen.operation import Log, Machine, NodeObjects, Operation, is_core, preflight
from kubegen.project import Project
from kubegen.ssh.host import Host, parse_json
from kubegen.support.waiting import parallel_map
from kubegen_node.changes import Change
from kubegen_node.trial.rules import TrialOptions

# A system that differs in one of these is of another node, or of an earlier cluster.
_FIXED = ("NODE", "CLUSTER", "KEY_DIR", "PODS", "SERVICES", "DOMAIN")


def rollback(project: Project, options: DeployOptions, log: Log, watch: Watch) -> Plan:
    with on_deployed(project, options, log) as (operation, nodes):
        objects, machines = operation.node_objects(), operation.machines_for(nodes)
        programs = program.provide(project, operation, machines)
        changes = parallel_map(lambda node: _previous(operation.host(node), programs[node.name]), nodes)
        pairs = list(zip(machines, changes, strict=True))
        preflight.require(*(_fits(operation, machine, change, objects) for machine, change in pairs))
        downgrades = (fitness.release(machine, change.release) for machine, change in pairs)
        skew = preflight.skew(operation, {machine.name: change.facts for machine, change in pairs}, objects)
        preflight.require(*(() if options.allow_downgrade else downgrades), skew)
        planner, steps = Planner(operation, objects, options), []
        for machine, change in pairs:
            trial = TrialOptions(change.system, generation=change.generation)
            steps.append(planner.switching(machine.node, None, change, trial, programs[machine.name]))
        systems = {machine.name: change.system for machine, change in pairs}
        forecast = Forecast.ask(operation, systems, dry_run=False)
        return Rollout.ordered(planner, steps, applies_state=True, forecast=forecast).execute(watch)


def _previous(host: Host, node_program: str) -> Change:
    if not (answer := host.call(node_program, "changes", "previous")):
        raise KubegenError(f"{host.name} has no earlier generation", "Revert the change, and deploy.")
    return parse_json(Change, answer)


def _fits(operation: Operation, machine: Machine, change: Change, present: NodeObjects) -> Iterator[Problem]:
    name, now, then = machine.name, machine.facts, change.facts
    remedy = f"Deploy what you want it to run, or go on without it: --except {name}."
    if not then:
        yield Problem(f"the previous system of {name} is from before it joined the cluster", remedy)
        return
    networks = {now.get("CNI", "none"), then.get("CNI", "none")}
    for fact in (*_FIXED, *(["CNI"] if "none" not in networks else [])):
        if now.get(fact) != then.get(fact):
            message = f"the previous system of {name} has {fact} {then.get(fact)}, not {now.get(fact)}"
            yield Problem(message, remedy)
    unknown = operation.quorum.voters - set(then.get("MEMBERS", "").split(","))
    if unknown and is_core(machine.node):
        yield Problem(f"the previous system of {name} would block the etcd member {min(unknown)}", remedy)
    others = (node for node in operation.cluster.nodes if node.name in present and peers.knows(now, node))
    if "PEERS" in then and (lost := next((node for node in others if not peers.knows(then, node)), None)):
        message = f"the previous system of {name} would not reach the pods on {lost.name}"
        yield Problem(message, f"Run `kubegen remove {lost.name}` first, or revert the change and deploy.")
