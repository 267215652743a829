"""`rollback`: takes nodes back by one generation, through the same gates as a deployment."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from kubegen.cluster import Node
from kubegen.deploy import changes, fitness, ordering, peers
from kubegen.deploy.changes import Change
from kubegen.deploy.forecast import Forecast
from kubegen.deploy.prepare import Request
from kubegen.deploy.rollout import Rollout
from kubegen.deploy.steps import Steps
from kubegen.deploy.trial import Terms
from kubegen.errors import KubegenError, Problem
from kubegen.operation import preflight
from kubegen.operation.context import Operation, Say, begin, keyring_of, select
from kubegen.operation.probe import Machine, is_core
from kubegen.project import Project
from kubegen.ssh.host import script
from kubegen.support.waiting import parallel_map

# A system that differs in one of these is of another node, or of an earlier cluster.
_FIXED = ("NODE", "CLUSTER", "KEY_DIR", "PODS", "SERVICES", "DOMAIN")


@contextmanager
def prepare(project: Project, request: Request, say: Say) -> Iterator[Rollout]:
    keyring, options = keyring_of(project), request.options
    nodes = select(keyring.cluster, request.names, request.without)
    with begin(keyring, nodes, say, lock=not request.dry_run) as operation:
        preflight.identified(operation, nodes)
        preflight.require(preflight.deployed(operation, nodes))
        objects, found = (
            operation.node_objects(),
            parallel_map(lambda node: _previous(operation, node), nodes),
        )
        earlier = {node.name: change for node, (_, change) in zip(nodes, found, strict=True)}
        pairs = [(operation.seen[name], change) for name, change in earlier.items()]
        preflight.require(*(_fits(operation, machine, change, objects) for machine, change in pairs))
        preflight.require(
            *(fitness.release(m, c.release, allow_downgrade=options.allow_downgrade) for m, c in pairs),
            preflight.skew(operation, {name: found.facts for name, found in earlier.items()}, objects),
        )
        maker, steps = Steps(operation, objects, options.reboot, options.rollback), []
        for node, (number, change) in zip(nodes, found, strict=True):
            steps.append(maker.switching(node, None, change, Terms(change.system, generation=number)))
        stages, systems = (
            ordering.stages(operation, steps, options),
            {n: c.system for n, c in earlier.items()},
        )
        forecast = Forecast.of(operation, systems, dry_run=False)
        yield Rollout(operation, stages, options, objects, applies_state=True, forecast=forecast)


def _previous(operation: Operation, node: Node) -> tuple[int, Change]:
    host, running = operation.host(node), operation.seen[node.name].system
    rows = [line.split() for line in host.run(script("generations")).decode().splitlines()]
    systems = {int(row[0]): row[1] for row in rows}
    boots = next((int(row[0]) for row in rows if "*" in row), 0)
    number = max((each for each in systems if each < boots), default=None)
    # What --no-rollback has left running never became a generation.
    if boots and running not in (systems[boots], systems.get(number or 0)):
        number = boots
    if number is None:
        raise KubegenError(f"{node.name} has no earlier generation", "Revert the change, and deploy.")
    return number, changes.inspect(host, systems[number])


def _fits(
    operation: Operation, machine: Machine, change: Change, present: Collection[str]
) -> Iterator[Problem]:
    name, now, then = machine.name, machine.facts, change.facts
    remedy = f"Deploy what you want it to run, or go on without it: --except {name}."
    if not then:
        yield Problem(f"the previous system of {name} is from before it joined the cluster", remedy)
        return
    networks = {now.get("CNI", "none"), then.get("CNI", "none")}
    for fact in (*_FIXED, *(["CNI"] if "none" not in networks else [])):
        if now.get(fact) != then.get(fact):
            yield Problem(
                f"the previous system of {name} has {fact} {then.get(fact)}, not {now.get(fact)}", remedy
            )
    unknown = operation.quorum.voters - set(then.get("MEMBERS", "").split(","))
    if unknown and is_core(machine.node):
        yield Problem(f"the previous system of {name} would block the etcd member {min(unknown)}", remedy)
    others = (node for node in operation.cluster.nodes if node.name in present and peers.knows(now, node))
    if "PEERS" in then and (lost := next((node for node in others if not peers.knows(then, node)), None)):
        message = f"the previous system of {name} would not reach the pods on {lost.name}"
        yield Problem(message, f"Run `kubegen remove {lost.name}` first, or revert the change and deploy.")
