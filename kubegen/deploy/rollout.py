"""Carries a plan out, stage by stage, and keeps track of where each node stands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Self

from kubegen.deploy import ordering, outline
from kubegen.deploy.actions import Action, Target
from kubegen.deploy.forecast import Forecast
from kubegen.deploy.options import DeployOptions
from kubegen.deploy.ordering import Stage
from kubegen.deploy.outline import Plan
from kubegen.deploy.steps import Step
from kubegen.errors import KubegenError, Problem
from kubegen.etcd import bootstrap, snapshot
from kubegen.health import dns, state, workloads
from kubegen.operation import preflight
from kubegen.operation.context import Operation, Unhealthy
from kubegen.operation.kubectl import NodeObject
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
    objects: Mapping[str, NodeObject]
    applies_state: bool = field(default=False, kw_only=True)
    """Whether the in-cluster state is waited for, even if no node changes."""
    forecast: Forecast = field(default_factory=Forecast, kw_only=True)
    on_keep: Callable[[], None] = field(default=lambda: None, kw_only=True)
    """Called once: before the first node keeps what it has been given, or at the end."""
    on_start: Callable[[], None] = field(default=lambda: None, kw_only=True)
    """Called once etcd is known to have data."""
    warnings: Sequence[str] = field(default=(), kw_only=True)
    targets: dict[str, Target] = field(init=False)
    _had_quorum: bool = field(init=False)

    def __post_init__(self) -> None:
        drained = {name for name, found in self.objects.items() if found.drained}
        self.targets = {
            node.name: Target(self.operation, node, self.options.timeout, cordoned=node.name in drained)
            for node in (step.node for step in self.steps)
        }
        self._had_quorum = self.operation.quorum.stands

    @property
    def steps(self) -> list[Step]:
        return [step for stage in self.stages for step in stage.steps]

    @property
    def takes_snapshot(self) -> bool:
        is_final = any(step.switching and step.switching.no_way_back for step in self.steps)
        return is_final and self.options.snapshot

    @classmethod
    def of(
        cls,
        operation: Operation,
        steps: Sequence[Step],
        options: DeployOptions,
        objects: Mapping[str, NodeObject],
        **more: Any,
    ) -> Self:
        return cls(operation, ordering.stages(operation, steps, options), options, objects, **more)

    def plan(self) -> Plan:
        """Return what the rollout does, with the state that each node has reached so far."""
        states, numbered = dict(self.report()), list(enumerate(self.stages, 1))
        nodes = {
            step.node.name: outline.of_node(
                step, self.operation.seen[step.node.name], number, states[step.node.name]
            )
            for number, stage in numbered
            for step in stage.steps
        }
        warnings = list(filter(None, (*self.warnings, self.forecast.unknown)))
        lines = ["Plan:"]
        if self.takes_snapshot and self.operation.quorum.stands:
            lines.append("First, take a snapshot of etcd and keep it in the key store.")
        lines += (
            f"{number:2}. " + "\n    ".join(outline.stage_lines(stage, nodes)) for number, stage in numbered
        )
        lines += (*self.forecast.lines(), *(f"warning: {warning}" for warning in warnings))
        return Plan(
            list(nodes.values()), self.forecast.differences, warnings, self.takes_snapshot, "\n".join(lines)
        )

    def carry_out(self, watch: Watch = nullcontext) -> Plan:
        """Run the rollout. A dry run only fails if the manifests or charts would."""
        operation = self.operation
        if not operation.quorum.stands and any(machine.has_data for machine in operation.seen.values()):
            operation.say(
                "No member that answers has a quorum, so none is waited for before the next is updated."
            )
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
        if any(machine.has_data for machine in self.operation.seen.values()):
            self.on_start()
        if self.takes_snapshot:
            snapshot.before(self.operation, "deploying")
        for stage in self.stages:
            self._check_quorum(stage)
            # Members that can only become healthy together are not judged, or undone, one by one.
            alone = {node.name for node in stage.gate} <= {step.node.name for step in stage.steps}
            judged = {node.name for node in stage.gate if alone and not stage.bootstraps}
            work = [(step, step.node.name in judged) for step in stage.steps]
            parallel_map(lambda pair: self._take(*pair), work, len(work), self.operation.locks.give_up)
            if stage.bootstraps:
                bootstrap.bootstrap_on(self.operation, stage.bootstraps)
                self.on_start()
            for step in (steps[node.name] for node in stage.gate if node.name not in judged):
                with self._undoing(step, []):
                    self._judge(step)
                self._finish(step)
        self._note_kept()
        gated = [steps[node.name] for stage in self.stages for node in stage.gate]
        for step in gated:
            if step.starts_system and not self._is_known(step) and self.operation.cluster.spec.cni != "none":
                self._wait_until_ready(step)
                self._finish(step, late=True)
        if self.applies_state or any(step.starts_system for step in gated):
            self._wait_for_workloads()
        self.operation.require_lock()

    def _note_kept(self) -> None:
        on_keep, self.on_keep = self.on_keep, lambda: None
        on_keep()

    def _check_quorum(self, stage: Stage) -> None:
        """A member may have failed since the plan was made."""
        if self._had_quorum and not all(step.idle for step in stage.steps):
            quorum = self.operation.with_quorum().quorum
            if not quorum.stands and not self.options.allow_downtime:
                raise KubegenError(
                    "etcd has lost its quorum since the rollout began", "Run `kubegen status` for details."
                )
            ordering.require_quorum(quorum, stage.steps[0], self.options)

    def _take(self, step: Step, judged: bool) -> None:
        """One node's transaction."""
        target, begun = self.targets[step.node.name], list[Action]()
        with self._undoing(step, begun):
            for action in step.actions:
                action.prepare(target)
            for action in step.actions:
                begun.append(action)
                action.run(target)
            if judged:
                self._judge(step)
            if not step.idle:
                self._note_kept()
            for action in step.actions:
                action.confirm(target)
        if judged:
            self._finish(step)
        target.state = target.state if step.actions else "unchanged"
        target.doing, target.done = "", True

    @contextmanager
    def _undoing(self, step: Step, begun: list[Action]) -> Iterator[None]:
        target = self.targets[step.node.name]
        try:
            yield
        except KubegenError as error:
            with suppress(KubegenError):  # the first error is the one to tell; the report shows the rest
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
        """A Node that never was Ready may need other nodes, or their pods, to become so: it waits."""
        return step.node.name in self.objects and any(found.ready for found in self.objects.values())

    def _judge(self, step: Step) -> None:
        target = self.targets[step.node.name]
        target.say("waiting until it is healthy")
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
        target, found = self.targets[name], self.objects.get(name)
        # Keys alone need not fix a Node that was not Ready before.
        expected = step.starts_system or (found and found.ready)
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
        """The nodes are healthy. What runs in the cluster follows by itself, and may fail to."""
        operation, timeout = self.operation.refreshed(), self.options.timeout
        if not operation.api_ready:
            return
        changed = self.forecast.has_changes or not all(step.idle for step in self.steps)
        state.wait_until_applied(operation, self.targets, timeout, afresh=changed)
        for warning in state.unmet_needs(operation) if changed else ():
            operation.say(f"warning: {warning}")
        if self.applies_state and any(target.node.is_control_plane for target in self.targets.values()):
            operation.say("Waiting until their workloads are ready")
            workloads.wait(operation, operation.node_objects(), timeout, changed=changed)
        if len(self.targets) == len(operation.cluster.nodes) and operation.cluster.spec.cni != "none":
            for problem in operation.wait(lambda: dns.problems(operation), min(timeout, _DNS_SECONDS)):
                operation.say(f"warning: {problem}")
