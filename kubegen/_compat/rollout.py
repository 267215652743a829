"""A step as a set of flags, and a rollout that is given its way to switch, as the first release had them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kubegen.cluster import Node
from kubegen.operate.operation import Operation
from kubegen.operate.rollout import run, steps
from kubegen.operate.rollout.actions import Action, Drain, PushKeys, Target, Uncordon
from kubegen.remote.changes import Change
from kubegen.remote.kubectl import NodeObject
from kubegen.remote.preview import Preview
from kubegen.remote.ssh import Host
from kubegen.remote.trial import Terms

Switch = Callable[[Host, Callable[[str], None]], None]


@dataclass(frozen=True)
class Step:
    node: Node
    files: Mapping[str, bytes]
    changed: frozenset[str]
    switch: bool = False
    drain: bool = False
    restarts_member: bool = False

    @property
    def idle(self) -> bool:
        return not (self.switch or self.changed)

    @property
    def starts_system(self) -> bool:
        return self.switch


def step(
    operation: Operation,
    node: Node,
    files: Mapping[str, bytes],
    preview: Preview | None,
    objects: Mapping[str, NodeObject],
) -> Step:
    maker = steps.Steps(operation, objects)
    made = maker.pushing(node, files)
    if preview:
        units = operation.seen[node.name].units
        restarts = tuple(
            f"{name}.service"
            for name in {*units, *preview.units}
            if units.get(name) != preview.units.get(name)
        )
        made = maker.switching(node, files, Change("", preview.facts, restarts=restarts), Terms(""))
    return Step(node, files, changed(made), made.starts_system, drain(made), made.restarts_member)


@dataclass(frozen=True)
class _Call(Action):
    switch: Switch

    starts_system = True

    def describe(self) -> str:
        return "switch"

    def run(self, target: Target) -> None:
        target.operation.require_lock()
        self.switch(target.host, target.say)
        target.state = "switched"


@dataclass
class Rollout(run.Rollout):
    switch: Switch | None = None

    def describe(self) -> Any:
        return self._translated().describe()

    def run(self) -> None:
        self._translated().run()

    def _translated(self) -> Any:
        """Late, since `switch` may be set after the rollout is made."""
        stages = [replace(stage, steps=tuple(map(self._with_actions, stage.steps))) for stage in self.stages]
        translated = run.Rollout(self.operation, stages, self.options, self.objects)
        translated.targets = self.targets
        return translated

    def _with_actions(self, old: Any) -> steps.Step:
        cordoned = self.targets[old.node.name].cordoned
        first = [Drain(resumed=cordoned)] if old.drain else [Uncordon()] if cordoned and self.switch else []
        last = [_Call(self.switch)] if self.switch else []
        return steps.Step(old.node, (*first, PushKeys(old.files, old.changed), *last), old.restarts_member)


def files(made: steps.Step) -> Mapping[str, bytes]:
    return next((each.files for each in made.actions if isinstance(each, PushKeys)), {})


def changed(made: steps.Step) -> frozenset[str]:
    return next((each.changed for each in made.actions if isinstance(each, PushKeys)), frozenset())


def drain(made: steps.Step) -> bool:
    return any(isinstance(each, Drain) for each in made.actions)


def states(rollout: run.Rollout) -> dict[str, str]:
    return {name: target.state for name, target in rollout.targets.items()}


def cordoned(rollout: run.Rollout) -> set[str]:
    return {name for name, target in rollout.targets.items() if target.cordoned}
