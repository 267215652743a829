"""Carries a plan out, stage by stage, and keeps track of where each node stands."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from kubegen.errors import KubegenError
from kubegen.operate.etcd import bootstrap
from kubegen.operate.health import dns, state
from kubegen.operate.operation import Operation
from kubegen.operate.rollout import plan
from kubegen.operate.rollout.actions import Target
from kubegen.operate.rollout.plan import RolloutOptions, Stage, Step
from kubegen.remote.kubectl import NodeObject
from kubegen.remote.waiting import each

_DNS_SECONDS = 90


@dataclass
class Rollout:
    operation: Operation
    stages: Sequence[Stage]
    options: RolloutOptions
    objects: Mapping[str, NodeObject]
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

    def describe(self) -> Iterator[str]:
        for number, stage in enumerate(self.stages, 1):
            lines = [f"{s.node.name}: {', '.join(a.describe() for a in s.actions)}" for s in stage.steps]
            if stage.bootstraps:
                lines.append(f"bootstrap etcd on {stage.bootstraps.name}")
            if stage.gate:
                lines.append(f"wait for {', '.join(node.name for node in stage.gate)}")
            yield f"{number:2}. " + "\n    ".join(lines)

    def report(self) -> Iterator[tuple[str, str]]:
        for name, target in self.targets.items():
            yield name, target.state + ("; cordoned" if target.cordoned else "")

    def run(self) -> None:
        # A Node that never was Ready may need other nodes, or their pods, to become so.
        running = any(found.ready for found in self.objects.values())
        steps = {step.node.name: step for step in self.steps}
        late: list[Step] = []
        for stage in self.stages:
            self._check_quorum(stage)
            each(self._apply, stage.steps, at_once=len(stage.steps))
            if stage.bootstraps:
                bootstrap.bootstrap_on(self.operation, stage.bootstraps)
            for step in (steps[node.name] for node in stage.gate):
                self._wait_until_healthy(self.targets[step.node.name])
                if running and step.node.name in self.objects:
                    self._finish(step)
                elif step.starts_system and self.operation.cluster.spec.cni != "none":
                    late.append(step)
        for step in late:
            self._finish(step)
        if any(step.starts_system for step in self.steps) and any(stage.gate for stage in self.stages):
            self._wait_for_workloads()
        self.operation.require_lock()

    def _check_quorum(self, stage: Stage) -> None:
        """A member may have failed since the plan was made."""
        if self._had_quorum and not all(step.idle for step in stage.steps):
            quorum = self.operation.with_quorum().quorum
            if not quorum.stands and not self.options.allow_downtime:
                raise KubegenError("etcd has lost its quorum meanwhile", "`kubegen status` tells more.")
            plan.require_quorum(quorum, stage.steps[0], self.options)

    def _apply(self, step: Step) -> None:
        target = self.targets[step.node.name]
        for count, action in enumerate(step.actions, 1):
            try:
                action.run(target)
            except KubegenError:
                with suppress(KubegenError):  # the first error is the one to tell; the report shows the rest
                    for begun in reversed(step.actions[:count]):
                        if not begun.undo(target):
                            break
                raise

    def _wait_until_healthy(self, target: Target) -> None:
        target.say("waiting until it is healthy")
        before, target.state = target.state, f"{target.state}, not healthy"
        self.operation.wait_for(target.node, self.options.timeout)
        target.state = f"{before}, healthy"
        self._had_quorum |= target.node.runs_etcd

    def _finish(self, step: Step) -> None:
        node, target, found = step.node, self.targets[step.node.name], self.objects.get(step.node.name)
        # Keys alone need not fix a Node that was not Ready before.
        expected = step.starts_system or (found and found.ready)
        if node.runs_kubelet and node.settings.kubelet.wait_for_ready and expected:
            self._wait_until_ready(target)
        for action in reversed(step.actions):
            action.finish(target)

    def _wait_until_ready(self, target: Target) -> None:
        name = target.node.name

        def problems() -> list[str]:
            try:
                now = self.operation.api.node(name)
            except KubegenError as error:
                return [error.problems[0].message]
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
        state.wait_until_applied(operation, self.targets, timeout)
        if len(self.targets) == len(operation.cluster.nodes) and operation.cluster.spec.cni != "none":
            for problem in operation.wait(lambda: dns.problems(operation), min(timeout, _DNS_SECONDS)):
                operation.say(f"warning: {problem}")
