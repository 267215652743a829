"""Carries a plan out, stage by stage, and keeps track of where each node stands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from kubegen.cluster import Node
from kubegen.errors import KubegenError
from kubegen.operate.etcd import bootstrap
from kubegen.operate.health import dns, state
from kubegen.operate.keys import delivery
from kubegen.operate.operation import Operation
from kubegen.operate.rollout import plan
from kubegen.operate.rollout.plan import RolloutOptions, Stage, Step
from kubegen.remote.kubectl import NodeObject
from kubegen.remote.ssh import Host
from kubegen.remote.waiting import each

Switch = Callable[[Host, Callable[[str], None]], None]

_DNS_SECONDS = 90


@dataclass
class Rollout:
    operation: Operation
    stages: Sequence[Stage]
    options: RolloutOptions
    objects: Mapping[str, NodeObject]
    switch: Switch | None = None
    states: dict[str, str] = field(init=False)
    cordoned: set[str] = field(init=False)
    _had_quorum: bool = field(init=False)

    def __post_init__(self) -> None:
        self.states = {step.node.name: "not touched" for step in self.steps}
        self.cordoned = {name for name, found in self.objects.items() if found.drained}
        self._had_quorum = self.operation.quorum.stands

    @property
    def steps(self) -> list[Step]:
        return [step for stage in self.stages for step in stage.steps]

    def describe(self) -> Iterator[str]:
        for number, stage in enumerate(self.stages, 1):
            lines = [f"{step.node.name}: {', '.join(_actions(step))}" for step in stage.steps]
            if stage.bootstraps:
                lines.append(f"bootstrap etcd on {stage.bootstraps.name}")
            if stage.gate:
                lines.append(f"wait for {', '.join(node.name for node in stage.gate)}")
            yield f"{number:2}. " + "\n    ".join(lines)

    def report(self) -> Iterator[tuple[str, str]]:
        for name, reached in self.states.items():
            yield name, reached + ("; cordoned" if name in self.cordoned else "")

    def run(self) -> None:
        # A Node that never was Ready may need other nodes, or their pods, to become so.
        running = any(found.ready for found in self.objects.values())
        late: list[Node] = []
        for stage in self.stages:
            self._check_quorum(stage)
            each(self._apply, stage.steps, at_once=len(stage.steps))
            if stage.bootstraps:
                bootstrap.bootstrap_on(self.operation, stage.bootstraps)
            for node in stage.gate:
                self.operation.say(f"{node.name}: waiting until it is healthy")
                self.states[node.name] += ", not healthy"
                self.operation.wait_for(node, self.options.timeout)
                self.states[node.name] = self.states[node.name].removesuffix("not healthy") + "healthy"
                self._had_quorum |= node.runs_etcd
                if running and node.name in self.objects:
                    self._finish(node)
                elif self.operation.cluster.spec.cni != "none":
                    late.append(node)
        for node in late if self.switch else ():
            self._finish(node)
        if self.switch and any(stage.gate for stage in self.stages):
            self._settle()
        self.operation.require_lock()

    def _settle(self) -> None:
        """The nodes are healthy. What runs in the cluster follows by itself, and may fail to."""
        operation, timeout = self.operation.refreshed(), self.options.timeout
        if not operation.api_ready:
            return
        state.wait_until_applied(operation, self.states, timeout)
        if len(self.states) == len(operation.cluster.nodes) and operation.cluster.spec.cni != "none":
            for problem in operation.wait(lambda: dns.problems(operation), min(timeout, _DNS_SECONDS)):
                operation.say(f"warning: {problem}")

    def _check_quorum(self, stage: Stage) -> None:
        """A member may have failed since the plan was made."""
        if self._had_quorum and not all(step.idle for step in stage.steps):
            quorum = self.operation.with_quorum().quorum
            if not quorum.stands and not self.options.allow_downtime:
                raise KubegenError("etcd has lost its quorum meanwhile", "`kubegen status` tells more.")
            plan.require_quorum(quorum, stage.steps[0], self.options)

    def _apply(self, step: Step) -> None:
        operation, name = self.operation, step.node.name
        host = operation.host(step.node)

        def say(line: str) -> None:
            operation.say(f"{name}: {line}")

        if step.drain:
            say("draining")
            self.cordoned.add(name)
            self.states[name] = "drain not finished"
            operation.api.drain(name, self.options.timeout)
        say("pushing keys" if step.changed else "keys are up to date")
        self.states[name] = "push of keys not finished"
        for line in delivery.push(operation.keyring.store, host, step.files):
            say(line)
        self.states[name] = "has its keys"
        if self.switch:
            say("switching")
            self.states[name] = "has its keys; switch not finished"
            operation.require_lock()
            self.switch(host, say)
            self.states[name] = "switched"

    def _finish(self, node: Node) -> None:
        api, name = self.operation.api, node.name
        found = self.objects.get(name)
        # Keys alone need not fix a Node that was not Ready before.
        expected = self.switch or (found and found.ready)

        def problems() -> list[str]:
            try:
                now = api.node(name)
            except KubegenError as error:
                return [error.problems[0].message]
            return [] if now and now.ready else ["it is not Ready" if now else "it has not registered"]

        if node.runs_kubelet and node.settings.kubelet.wait_for_ready and expected:
            before = self.states[name]
            self.states[name] = f"{before}, Node not Ready"
            if left := self.operation.wait(problems, self.options.timeout):
                remedy = f"See `kubectl describe node {name}`. `kubelet.waitForReady: false` skips this wait."
                raise KubegenError(f"the Node {name} after {self.options.timeout:g} s: {left[0]}", remedy)
            self.states[name] = before
        if name in self.cordoned and self.switch:
            api.release(name)
            self.cordoned.remove(name)


def _actions(step: Step) -> Iterator[str]:
    if step.drain:
        yield "drain"
    yield f"push keys ({len(step.changed)} changed)" if step.changed else "keep keys"
    if step.switch:
        yield "switch"
