"""Carry a plan out, stage by stage, and keep track of where each node stands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from kubegen.cluster import Node
from kubegen.deploy import ordering, outline
from kubegen.deploy.actions import Action, Target
from kubegen.deploy.forecast import Forecast
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.ordering import Stage
from kubegen.deploy.outline import NodePlan, Plan
from kubegen.deploy.steps import Planner, Step
from kubegen.errors import SEE_STATUS, KubegenError, Problem
from kubegen.etcd import bootstrap, snapshot
from kubegen.health import dns, state, workloads
from kubegen.operation import Log, NodeObjects, Operation, begin, preflight, select
from kubegen.operation.context import Unhealthy
from kubegen.project import Project
from kubegen.ssh.host import NoAnswer
from kubegen.support.waiting import parallel_map
from kubegen_node.trial.rules import Phase

_DNS_SECONDS = 90

# It surrounds a rollout's run, as the command line does to show the plan and the progress.
Watch = Callable[["Rollout"], AbstractContextManager[object]]


@dataclass
class Rollout:
    operation: Operation
    stages: Sequence[Stage]
    options: DeployOptions
    objects: NodeObjects
    applies_state: bool = False
    """If so, the in-cluster state is waited for even if no node changes."""
    forecast: Forecast = field(default_factory=Forecast)
    on_keep: Callable[[], None] = field(default=lambda: None)
    """It is called once: before the first node keeps what it has been given, or at the end."""
    on_start: Callable[[], None] = field(default=lambda: None)
    """It is called once etcd is known to have data."""
    warnings: Sequence[str] = ()

    def __post_init__(self) -> None:
        drained = {name for name, known in self.objects.items() if known.drained}
        nodes, timeout = (step.node for step in self.steps), self.options.timeout
        self.targets = {n.name: Target(self.operation, n, timeout, cordoned=n.name in drained) for n in nodes}
        self._had_quorum = self.operation.quorum.stands

    @property
    def steps(self) -> list[Step]:
        return [step for stage in self.stages for step in stage.steps]

    @property
    def takes_snapshot(self) -> bool:
        is_final = any(step.switching and step.switching.no_way_back for step in self.steps)
        return is_final and self.options.snapshot

    @classmethod
    def ordered(cls, planner: Planner, steps: Sequence[Step], **more: Any) -> Self:
        operation, options = planner.operation, planner.options
        return cls(operation, ordering.stages(operation, steps, options), options, planner.objects, **more)

    def plan(self) -> Plan:
        """Return what the rollout does, with the state that each node has reached so far."""
        states, nodes, lines = dict(self.report()), dict[str, NodePlan](), ["Plan:"]
        if self.takes_snapshot and self.operation.quorum.stands:
            lines.append("First, take a snapshot of etcd and keep it in the key store.")
        for number, stage in enumerate(self.stages, 1):
            for step in stage.steps:
                name = step.node.name
                nodes[name] = outline.plan_node(step, self.operation.machines[name], number, states[name])
            lines.append(f"{number:2}. " + "\n    ".join(outline.stage_lines(stage, nodes)))
        warnings = list(filter(None, (*self.warnings, self.forecast.unknown)))
        text = "\n".join([*lines, *self.forecast.lines(), *(f"warning: {warning}" for warning in warnings)])
        return Plan(list(nodes.values()), self.forecast.differences, warnings, self.takes_snapshot, text)

    def execute(self, watch: Watch = nullcontext) -> Plan:
        """Run the rollout. A dry run only fails if the manifests or charts would."""
        if not self.operation.quorum.stands and self.operation.has_data:
            reason = "No member that answers has a quorum"
            self.operation.log(f"{reason}, so none is waited for before the next is updated.")
        with watch(self):
            if self.options.dry_run:
                preflight.require(self.forecast.failures())
            else:
                self.run()
        return self.plan()

    def report(self) -> Iterator[tuple[str, str]]:
        for name, target in self.targets.items():
            yield name, target.state + ("; cordoned" if target.cordoned else "")

    def run(self) -> None:
        steps = {step.node.name: step for step in self.steps}
        if self.operation.has_data:
            self.on_start()
        if self.takes_snapshot:
            snapshot.take_before(self.operation, "deploying")
        for stage in self.stages:
            self._check_quorum(stage)
            # Members that can only become healthy together are not checked, or undone, one by one.
            alone = {node.name for node in stage.gate} <= {step.node.name for step in stage.steps}
            checked = {node.name for node in stage.gate if alone and not stage.bootstraps}
            work = [(step, step.node.name in checked) for step in stage.steps]
            parallel_map(lambda pair: self._run_step(*pair), work, len(work), self.operation.locks.give_up)
            if stage.bootstraps:
                bootstrap.bootstrap_on(self.operation, stage.bootstraps)
                self.on_start()
            for step in (steps[node.name] for node in stage.gate if node.name not in checked):
                with self._undoing(step, []):
                    self._wait_until_healthy(step)
                self._finish(step)
        self._note_kept()
        gated = [steps[node.name] for stage in self.stages for node in stage.gate]
        for step in gated:
            if step.starts_system and not self._is_known(step) and self.operation.cluster.spec.cni != "none":
                self._wait_until_ready(step)
                self._finish(step, late=True)
        if self.applies_state or any(step.starts_system for step in gated):
            self._wait_for_workloads()
        self.operation.locks.require()

    def _note_kept(self) -> None:
        on_keep, self.on_keep = self.on_keep, lambda: None
        on_keep()

    def _check_quorum(self, stage: Stage) -> None:
        # A member may have failed since the plan was made.
        if self._had_quorum and not all(step.idle for step in stage.steps):
            quorum = self.operation.with_quorum().quorum
            if not quorum.stands and not self.options.allow_downtime:
                raise KubegenError("etcd has lost its quorum since the rollout began", SEE_STATUS)
            ordering.require_quorum(quorum, stage.steps[0], self.options)

    def _run_step(self, step: Step, checked: bool) -> None:
        target, begun = self.targets[step.node.name], list[Action]()
        with self._undoing(step, begun):
            for action in step.actions:
                action.prepare(target)
            for action in step.actions:
                begun.append(action)
                action.run(target)
            if checked:
                self._wait_until_healthy(step)
            if not step.idle:
                self._note_kept()
            for action in step.actions:
                action.confirm(target)
        if checked:
            self._finish(step)
        target.state = target.state if step.actions else "unchanged"
        target.doing, target.done = "", True

    @contextmanager
    def _undoing(self, step: Step, begun: list[Action]) -> Iterator[None]:
        target = self.targets[step.node.name]
        try:
            yield
        except KubegenError as error:
            with suppress(KubegenError):  # The first error is raised, and the report shows the rest.
                if isinstance(error, Unhealthy) and not target.trial:
                    last_lines = target.host.call("kubegen-node", "health", "last-lines", retry=False)
                    target.excerpt = last_lines.decode(errors="replace").strip()
            with suppress(KubegenError):
                for action in reversed(begun):
                    if not action.undo(target):
                        break
            first, *others = error.problems
            if isinstance(error, NoAnswer) and target.trial and target.trial.phase == Phase.UNDONE:
                first = Problem(f"{first.message}; it has since returned on its previous system")
            shown = "\n    ".join(filter(None, [first.remedy, *target.excerpt.splitlines()]))
            error.problems = (Problem(first.message, shown), *others, *target.notes)
            target.doing = ""
            raise

    def _is_known(self, step: Step) -> bool:
        # A Node that never was Ready may need other nodes, or their pods, to become so: it waits.
        return step.node.name in self.objects and any(known.ready for known in self.objects.values())

    def _wait_until_healthy(self, step: Step) -> None:
        target = self.targets[step.node.name]
        target.log("waiting until it is healthy")
        before, target.state = target.state, f"{target.state}, not healthy"
        self.operation.wait_for(target.node, self.options.timeout, target.require_trial)
        target.state = f"{before}, healthy"
        self._had_quorum |= target.node.runs_etcd
        if self._is_known(step):
            self._wait_until_ready(step)

    def _finish(self, step: Step, *, late: bool = False) -> None:
        target = self.targets[step.node.name]
        for action in reversed(step.actions) if late or self._is_known(step) else ():
            action.finish(target)
        target.doing = ""

    def _wait_until_ready(self, step: Step) -> None:
        node, name = step.node, step.node.name
        target, known = self.targets[name], self.objects.get(name)
        # Keys alone need not fix a Node that was not Ready before.
        expected = step.starts_system or (known and known.ready)
        if not (node.runs_kubelet and node.settings.kubelet.wait_for_ready and expected):
            return

        def problems() -> list[str]:
            target.require_trial()
            try:
                now = self.operation.api.node(name)
            except KubegenError as error:
                return [error.message]
            if now and target.boot_id not in (None, now.boot_id):
                return ["it has not reported since the reboot"]
            return [] if now and now.ready else ["it is not Ready" if now else "it has not registered"]

        before, target.state = target.state, f"{target.state}, Node not Ready"
        if left := self.operation.wait(problems, self.options.timeout):
            remedy = f"See `kubectl describe node {name}`. `kubelet.waitForReady: false` skips this wait."
            raise KubegenError(f"the Node {name} after {self.options.timeout:g} s: {left[0]}", remedy)
        target.state = before

    def _wait_for_workloads(self) -> None:
        """Wait for what runs in the cluster, which follows the healthy nodes by itself and may fail to."""
        is_idle, timeout = all(step.idle for step in self.steps), self.options.timeout
        operation = self.operation if is_idle else self.operation.refreshed()
        if not operation.api_ready:
            return
        changed = self.forecast.has_changes or not is_idle
        state.wait_until_applied(operation, self.targets, timeout, afresh=changed)
        for warning in state.unmet_needs(operation) if changed else ():
            operation.log(f"warning: {warning}")
        if self.applies_state and any(target.node.is_control_plane for target in self.targets.values()):
            operation.log("Waiting until their workloads are ready")
            objects = self.objects if is_idle else operation.node_objects()
            workloads.wait(operation, objects, timeout, changed=changed)
        if len(self.targets) == len(operation.cluster.nodes) and operation.cluster.spec.cni != "none":
            for problem in operation.wait(lambda: dns.problems(operation), min(timeout, _DNS_SECONDS)):
                operation.log(f"warning: {problem}")


@contextmanager
def on_deployed(project: Project, options: DeployOptions, log: Log) -> Iterator[tuple[Operation, list[Node]]]:
    """Begin an operation on the chosen nodes, which must answer and must have been deployed."""
    keyring = project.keys()
    nodes = select(keyring.cluster, options.names, options.without)
    with begin(keyring, nodes, log, lock=not options.dry_run) as operation:
        preflight.require_identified(operation, nodes)
        preflight.require(preflight.deployed(operation, nodes))
        yield operation, nodes
