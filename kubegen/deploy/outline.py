"""Describe a rollout to people and programs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from kubegen.deploy.actions import PushKeys
from kubegen.deploy.forecast import Difference
from kubegen.deploy.ordering import Stage
from kubegen.deploy.steps import Step
from kubegen.operation import Machine
from kubegen_node.changes import Change

# Nix writes ε for a store path without a version, such as a unit or a configuration file, and ∅ for none.
_UNVERSIONED = re.compile(r"\S+: [∅ε] → [∅ε](, [-+].*)?")


@dataclass(frozen=True)
class NodePlan:
    node: str
    stage: int
    unchanged: bool
    actions: list[str]
    system: dict[str, str]
    release: dict[str, str]
    keys: list[str]
    units: dict[str, tuple[str, ...]]
    packages: tuple[str, ...]
    effects: list[str]
    drained: bool
    rebooted: bool
    boots_once: bool
    reboot_needed_for: list[str]
    no_way_back: str | None
    state: str


@dataclass(frozen=True)
class Plan:
    """It has the fields that `deploy --json` prints, and prints as the plan that `deploy` shows."""

    nodes: list[NodePlan]
    in_cluster: list[Difference]
    warnings: list[str]
    snapshot: bool
    text: str = field(default="", repr=False)

    def __str__(self) -> str:
        return self.text


def plan_node(step: Step, machine: Machine, stage: int, state: str) -> NodePlan:
    change = step.change or Change(machine.system, release=machine.release, unloaded=machine.unloaded)
    kinds = ("restarts", "reloads", "starts", "stops")
    effects = {name: text for name, text in change.facts.items() if name.startswith("EFFECT_")}
    pushes = (action for action in step.actions if isinstance(action, PushKeys))
    return NodePlan(
        node=step.node.name,
        stage=stage,
        unchanged=step.idle,
        actions=[action.describe() for action in step.actions],
        system={"from": machine.system, "to": change.system},
        release={"from": machine.release, "to": change.release},
        keys=sorted(path for push in pushes for path in push.changed),
        units={kind: () if step.reboots else getattr(change, kind) for kind in kinds},
        packages=change.packages,
        effects=[text for name, text in effects.items() if machine.facts and machine.facts.get(name) != text],
        drained=step.drains,
        rebooted=step.reboots,
        boots_once=bool(step.switching and step.switching.options.loader),
        reboot_needed_for=[*change.inhibitors, *change.unloaded],
        no_way_back=step.switching.no_way_back if step.switching else None,
        state=state,
    )


def stage_lines(stage: Stage, nodes: dict[str, NodePlan]) -> Iterator[str]:
    for step in stage.steps:
        node = nodes[step.node.name]
        yield f"{node.node}: {', '.join(node.actions) or 'unchanged'}"
        yield from (f"  {line}" for line in _details(node, switches=bool(step.switching)))
    if stage.bootstraps:
        yield f"bootstrap etcd on {stage.bootstraps.name}"
    if stage.gate:
        yield f"wait for {', '.join(node.name for node in stage.gate)}"


def _details(node: NodePlan, *, switches: bool) -> Iterator[str]:
    if len(set(node.release.values())) > 1:
        yield "NixOS {from} → {to}".format_map(node.release)
    yield from (f"now {effect}" for effect in node.effects)
    yield from (f"{verb} {', '.join(units)}" for verb, units in node.units.items() if units)
    if switches and not node.rebooted and not any(node.units.values()):
        yield "restarts nothing"
    yield from (f"package {line}" for line in node.packages if not _UNVERSIONED.fullmatch(line))
    if parts := ", ".join(node.reboot_needed_for):
        yield f"reboots for {parts}" if node.rebooted else f"reboot needed for {parts}: add --reboot"
        if node.rebooted and not node.boots_once:
            yield "cannot boot it once only: if it does not boot, you need the console"
    if node.no_way_back:
        yield f"cannot go back by itself, since {node.no_way_back}"
