"""Put the draft through kubegen's own validation, and take out what that refuses."""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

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


class _Refusal(NamedTuple):
    at: Keys
    reason: str
    remedy: str


def problems_of(text: str, file: Path) -> tuple[Problem, ...]:
    try:
        return derive(loading.parse(text.encode(), file)).warnings
    except KubegenError as error:
        return error.problems


def settings_of(draft: Draft, names: list[str] | None = None) -> dict[Keys, Setting]:
    """Return the whole inventory, with a gap for each name that is not known."""
    names = names or [node.name or f"{GAP}_{number}" for number, node in enumerate(draft.nodes, 1)]
    defaults = {("defaults", *keys): setting for keys, setting in draft.defaults.settings.items()}
    settings = draft.settings | defaults
    for name, node in zip(names, draft.nodes, strict=True):
        settings |= {("nodes", name, *keys): setting for keys, setting in node.settings.items()}
    return {keys: setting for keys, setting in settings.items() if not setting.is_dropped}


def drop_refused(draft: Draft, file: Path) -> None:
    """Drop what validation refuses. This repeats, since one setting may be refused for lack of another."""
    while blamed := _blame(settings := _without_gaps(draft), file):
        for keys, refusal in blamed:
            settings[keys].drop(f"kubegen would refuse it: {refusal.reason}. {refusal.remedy}")


def _refusals(settings: Mapping[Keys, Setting], file: Path) -> list[_Refusal]:
    lines = layout.lines(settings)
    return [
        _Refusal(lines[problem.line - 1][0], problem.reason, problem.remedy)
        for problem in problems_of("\n".join(text for _, text in lines), file)
        if not problem.warning and problem.line and problem.line <= len(lines)
    ]


def _blame(settings: Mapping[Keys, Setting], file: Path) -> list[tuple[Keys, _Refusal]]:
    """Blame the settings under a refused line without which the refusal ends, or else all of them."""
    refusals = _refusals(settings, file)
    suspects = {}
    for refusal in refusals:
        below = [keys for keys in settings if keys[: len(refusal.at)] == refusal.at]
        if not any(settings[keys].is_vital for keys in below):
            suspects[refusal] = below
    guilty: dict[_Refusal, list[Keys]] = {refusal: [] for refusal in suspects if len(suspects[refusal]) > 1}
    # Each trial leaves out one suspect of every refusal, so that a large cluster needs no more trials.
    for left_out in zip_longest(*(suspects[refusal] for refusal in guilty)):
        remaining = _refusals({keys: settings[keys] for keys in settings if keys not in left_out}, file)
        if {new.at for new in remaining} <= {old.at for old in refusals}:  # or a new one may hide the others
            for refusal, keys in zip(guilty, left_out, strict=True):
                if keys and refusal not in remaining:
                    guilty[refusal].append(keys)
    return [(keys, refusal) for refusal in suspects for keys in guilty.get(refusal) or suspects[refusal]]


def _without_gaps(draft: Draft) -> dict[Keys, Setting]:
    """Fill the gaps with stand-ins, which are never written, so that all else can be checked now."""
    names = [
        node.name if re.fullmatch(DNS_LABEL, node.name) else f"stand-in-{number}"
        for number, node in enumerate(draft.nodes)
    ]
    settings = settings_of(draft, names)
    for number, name in enumerate(names):
        if settings["nodes", name, "address"].is_gap:
            addresses = [str(_STAND_IN[family] + number) for family in draft.families or [4]]
            settings["nodes", name, "address"] = Setting(addresses, is_vital=True)
    settings["name",] = Setting("stand-in", is_vital=True)
    if (wanted := draft.get("kubernetesVersion")) and version(wanted) < OLDEST_KUBERNETES:
        del settings["kubernetesVersion",]
    return {keys: setting for keys, setting in settings.items() if not setting.is_gap}
