"""A plan as people and programs read it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from kubegen.deploy.actions import PushKeys
from kubegen.deploy.changes import Change
from kubegen.deploy.ordering import Stage
from kubegen.deploy.steps import Step
from kubegen.inventory.types.freeform import Json
from kubegen.operation.probe import Machine

_UNIT_VERBS = ("restarts", "reloads", "starts", "stops")
# Nix writes ε for a store path without a version, such as a unit or a configuration file, and ∅ for none.
_UNVERSIONED = re.compile(r"\S+: [∅ε] → [∅ε](, [-+].*)?")


def stage_lines(stage: Stage, seen: dict[str, Machine]) -> Iterator[str]:
    for step in stage.steps:
        yield f"{step.node.name}: {', '.join(action.describe() for action in step.actions) or 'unchanged'}"
        yield from (f"  {line}" for line in _details(step, seen[step.node.name]))
    if stage.bootstraps:
        yield f"bootstrap etcd on {stage.bootstraps.name}"
    if stage.gate:
        yield f"wait for {', '.join(node.name for node in stage.gate)}"


def data(stages: Sequence[Stage], seen: dict[str, Machine]) -> list[Json]:
    numbered = ((number, step) for number, stage in enumerate(stages, 1) for step in stage.steps)
    return [
        {"node": step.node.name, "stage": number} | _data(step, seen[step.node.name])
        for number, step in numbered
    ]


def _data(step: Step, machine: Machine) -> Json:
    change = step.change or Change(machine.system, release=machine.release, unloaded=machine.unloaded)
    pushed = (action.changed for action in step.actions if isinstance(action, PushKeys))
    return {
        "unchanged": step.idle,
        "actions": [action.describe() for action in step.actions],
        "system": {"from": machine.system, "to": change.system},
        "release": {"from": machine.release, "to": change.release},
        "keys": sorted(frozenset[str]().union(*pushed)),
        "units": {verb: () if step.reboots else asdict(change)[verb] for verb in _UNIT_VERBS},
        "packages": change.packages,
        "effects": [
            text
            for name, text in change.facts.items()
            if name.startswith("EFFECT_") and machine.facts and machine.facts.get(name) != text
        ],
        "drained": step.drains,
        "rebooted": step.reboots,
        "boots_once": bool(step.switching and step.switching.terms.loader),
        "reboot_needed_for": [*change.inhibitors, *change.unloaded],
        "no_way_back": step.switching and step.switching.no_way_back,
    }


def _details(step: Step, machine: Machine) -> Iterator[str]:
    found = _data(step, machine)
    if len(set(found["release"].values())) > 1:
        yield "NixOS {from} → {to}".format_map(found["release"])
    yield from (f"now {effect}" for effect in found["effects"])
    yield from (f"{verb} {', '.join(units)}" for verb, units in found["units"].items() if units)
    if step.switching and not step.reboots and not any(found["units"].values()):
        yield "restarts nothing"
    yield from (f"package {line}" for line in found["packages"] if not _UNVERSIONED.fullmatch(line))
    if parts := ", ".join(found["reboot_needed_for"]):
        yield f"reboots for {parts}" if step.reboots else f"reboot needed for {parts}: add --reboot"
        if step.reboots and not found["boots_once"]:
            yield "cannot boot it once only: if it does not boot, you need the console"
    if found["no_way_back"]:
        yield f"cannot go back by itself, since {found['no_way_back']}"
