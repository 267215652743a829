"""Put the nodes of a rollout in a safe order. It does no I/O."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubegen.cluster import Node
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.steps import Step
from kubegen.errors import KubegenError
from kubegen.operation import Machine, Operation, is_core
from kubegen.operation.quorum import Quorum

LARGEST_BATCH = 10


@dataclass(frozen=True)
class Stage:
    """Its steps run together. The next stage begins when those in `gate` are healthy."""

    steps: tuple[Step, ...]
    gate: tuple[Node, ...] = ()
    bootstraps: Node | None = None


def stages(operation: Operation, steps: Sequence[Step], options: DeployOptions) -> list[Stage]:
    core = sorted((s for s in steps if is_core(s.node)), key=lambda s: _rank(operation, s.node))
    if operation.quorum.stands:
        planned = list(_rolling(operation, core, options))
    else:
        planned = list(_without_quorum(operation, core, options))
    gated = {node.name for stage in planned for node in stage.gate}
    serves = operation.api_ready or any(node.name in gated for node in operation.cluster.control_planes)
    workers = [s for s in steps if not is_core(s.node)]
    for batch in _batches(operation, workers, options):
        planned.append(Stage(batch, _gate(operation, batch) if serves else ()))
    return planned


def require_quorum(quorum: Quorum, step: Step, options: DeployOptions) -> None:
    if step.restarts_member and quorum.needs(step.node.name) and not options.allow_downtime:
        raise KubegenError(
            f"this would restart etcd on {step.node.name}, which the quorum needs: {quorum}",
            "First fix a member, add one, or run `kubegen remove NODE`. "
            "--allow-downtime accepts a pause of the API.",
        )


def _rolling(operation: Operation, steps: Sequence[Step], options: DeployOptions) -> Iterator[Stage]:
    quorum, switched = operation.quorum, {step.node.name for step in steps if step.starts_system}
    for step in steps:
        require_quorum(quorum, step, options)
        if step.starts_system and step.node.runs_etcd:
            _require_admitted(operation, step.node, switched)
        gate = _gate(operation, [step])
        if gate and step.node.runs_etcd:
            quorum = quorum.joined_by(step.node.name)
        yield Stage((step,), gate)


def _require_admitted(operation: Operation, node: Node, switched: set[str]) -> None:
    # A member's firewall admits only the members that it was deployed with.
    for name in sorted(operation.quorum.healthy - switched):
        if node.name not in operation.machines[name].facts.get("MEMBERS", node.name).split(","):
            message = f"{name} does not know the new member {node.name}"
            raise KubegenError(message, "Deploy the other etcd members in the same run.")


def _without_quorum(operation: Operation, steps: Sequence[Step], options: DeployOptions) -> Iterator[Stage]:
    # There is no health to protect, and none to wait for until enough members have had their turn.
    members = operation.machines_for(operation.cluster.etcd_members)
    switching = [step.node for step in steps if step.starts_system and step.node.runs_etcd]
    empty = not any(machine.has_data for machine in members)
    first_member = None
    if empty and switching and options.bootstrap:
        _require_new(members, started=operation.cluster.started)
        first_member = switching[0]
    if first_member and (founder := operation.cluster.founder):
        # Left out, it might start another cluster later.
        if first_member.name != founder and any(machine.name == founder for machine in members):
            raise KubegenError(f"{founder} starts this cluster, and has not run yet", "Deploy it as well.")
        yield from (Stage((s,), (s.node,), first_member if s.node == first_member else None) for s in steps)
        return
    chosen = {step.node.name for step in steps}
    returning = sum(machine.has_data and machine.name in chosen for machine in members)
    heals = first_member or returning >= operation.quorum.needed
    planned = [Stage((step,)) for step in steps]
    if planned and heals:
        planned[-1] = replace(planned[-1], gate=_gate(operation, steps), bootstraps=first_member)
    yield from planned


def _require_new(members: Sequence[Machine], *, started: bool | None) -> None:
    if unseen := [machine.name for machine in members if machine.error]:
        message = f"no member that answers has data, but {', '.join(unseen)} may have"
        raise KubegenError(message, "Bring every member up, or deploy with --no-bootstrap.")
    if (former := [machine.name for machine in members if machine.was_member]) or started:
        raise KubegenError(
            f"no member has data, but {former[0] if former else 'etcd'} had: this cluster has run before",
            "Deploy with --no-bootstrap, then run `kubegen etcd restore FILE`; "
            "or start over with `kubegen bootstrap --force`.",
        )
    if started is None:
        raise KubegenError(
            "no member has data, and the lock is too old to tell whether this cluster has run before",
            "Deploy with --no-bootstrap. Then run `kubegen etcd restore FILE`, "
            "or `kubegen bootstrap` if the cluster is new.",
        )


def _gate(operation: Operation, steps: Sequence[Step]) -> tuple[Node, ...]:
    # Keys alone start nothing on a machine that has no units yet.
    has_units = {name for name, machine in operation.machines.items() if machine.facts}
    return tuple(s.node for s in steps if s.starts_system or (not s.idle and s.node.name in has_units))


def _rank(operation: Operation, node: Node) -> tuple[object, ...]:
    """Put etcd before the API servers. What is down costs nothing, so it goes first.

    Newcomers go last, when the others let them in. The leader goes late, so that it changes once.
    """
    machine = operation.machines[node.name]
    known = node.name in operation.quorum.voters if node.runs_etcd else bool(machine.facts)
    works = node.name in operation.quorum.healthy if node.runs_etcd else machine.api_ready
    well = not machine.problems(operation.distribution)
    leads = bool(machine.etcd and machine.etcd.leads)
    is_founder = node.name == operation.cluster.founder
    return not node.runs_etcd, not known, works, well, leads, not is_founder, node.name


def _batches(operation: Operation, steps: list[Step], options: DeployOptions) -> Iterator[tuple[Step, ...]]:
    """Let one node try the change first: one that an earlier run left broken, if there is any."""

    def urgency(step: Step) -> tuple[bool, bool]:
        machine = operation.machines[step.node.name]
        return step.idle, not (machine.facts and machine.service_problems)

    ordered = sorted(steps, key=urgency)
    workers = sum(not is_core(node) for node in operation.cluster.nodes)
    size = options.batch or max(1, min(math.ceil(workers / 10), LARGEST_BATCH))
    if ordered:
        yield (ordered[0],)
    yield from (tuple(ordered[at : at + size]) for at in range(1, len(ordered), size))
