"""Puts the draft before kubegen's own validation, and takes out what that refuses."""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path

from kubegen import loading
from kubegen.cluster import derive
from kubegen.cluster.deriving import OLDEST_KUBERNETES
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.sections.spec import version
from kubegen.inventory.types.values import DNS_LABEL
from kubegen.migrate.inventory import layout
from kubegen.migrate.inventory.draft import GAP, Draft, Setting
from kubegen.migrate.inventory.values import Keys

_STAND_IN = {4: ip_address("198.18.0.1"), 6: ip_address("2001:2::1")}


def problems_of(text: str, file: Path) -> tuple[Problem, ...]:
    try:
        return derive(loading.parse(text.encode(), file)).warnings
    except KubegenError as error:
        return error.problems


def settings_of(draft: Draft, names: list[str] | None = None) -> dict[Keys, Setting]:
    """The whole inventory, with a gap for each name that is not known."""
    names = names or [node.name or f"{GAP}_{number}" for number, node in enumerate(draft.nodes, 1)]
    found = draft.settings | {("defaults", *keys): each for keys, each in draft.defaults.settings.items()}
    for name, node in zip(names, draft.nodes, strict=True):
        found |= {("nodes", name, *keys): each for keys, each in node.settings.items()}
    return {keys: each for keys, each in found.items() if not each.is_dropped}


def drop_refused(draft: Draft, file: Path) -> None:
    """Again and again, since one setting may be refused for the lack of another."""
    while True:
        settings = _without_gaps(draft)
        lines = layout.lines(settings)
        problems = problems_of("\n".join(text for _, text in lines), file)
        refused = [
            (setting, problem)
            for problem in problems
            if not problem.warning and problem.line and problem.line <= len(lines)
            for setting in _blamed(settings, lines[problem.line - 1][0], problem)
        ]
        if not refused:
            return
        for setting, problem in refused:
            setting.drop(f"kubegen would refuse it: {problem.reason}. {problem.remedy}")


def _blamed(settings: Mapping[Keys, Setting], at: Keys, problem: Problem) -> list[Setting]:
    below = {keys: each for keys, each in settings.items() if keys[: len(at)] == at}
    if any(each.is_vital for each in below.values()):
        return []
    mentioned = set(re.findall(r"[\w-]+", problem.reason))
    return [each for keys, each in below.items() if keys[-1] in mentioned] or list(below.values())


def _without_gaps(draft: Draft) -> dict[Keys, Setting]:
    """With stand-ins, which are never written, so that all else is checked even now."""
    names = [
        node.name if re.fullmatch(DNS_LABEL, node.name) else f"stand-in-{number}"
        for number, node in enumerate(draft.nodes)
    ]
    found = settings_of(draft, names)
    for number, name in enumerate(names):
        if found["nodes", name, "address"].is_gap:
            addresses = [str(_STAND_IN[family] + number) for family in draft.families or [4]]
            found["nodes", name, "address"] = Setting(addresses, is_vital=True)
    found["name",] = Setting("stand-in", is_vital=True)
    if (wanted := draft.get("kubernetesVersion")) and is_too_old(wanted):
        del found["kubernetesVersion",]
    return {keys: each for keys, each in found.items() if not each.is_gap}


def is_too_old(wanted: str) -> bool:
    return version(wanted) < OLDEST_KUBERNETES
