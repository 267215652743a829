"""Implement `kubegen-health`, which names the node's services that do not work."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from kubegen_node import https, nixos, process, settings, systemd
from kubegen_node.process import Failed


class Fault(StrEnum):
    FAILED = "failed"
    STOPPED = "stopped"
    SILENT = "silent"
    UNINFORMED = "uninformed"


_WORDS = {
    Fault.FAILED: "has failed",
    Fault.STOPPED: "is not running",
    Fault.SILENT: "does not answer",
    Fault.UNINFORMED: "has not heard from the control planes",
}


@dataclass(frozen=True)
class Trouble:
    service: str
    fault: Fault

    def __str__(self) -> str:
        return f"{self.service} {_WORDS[self.fault]}"


@dataclass(frozen=True)
class Checks:
    units: list[str]
    """These units count beside those that `kubernetes.target` wants."""
    probes: list[dict[str, Any]]
    """Each has a `service` and a `url`. Its command `permitted` may print "no", which excuses a silence."""
    learnt: list[str]
    """kubegen-peers must have written these files."""


def main(*arguments: str) -> None:
    if arguments == ("last-lines",):
        return print(excerpt())
    for trouble in (found := troubles()):
        print(trouble)
    sys.exit(bool(found))


def troubles() -> list[Trouble]:
    """Check the running system. One that has no list of checks has no trouble."""
    if not (file := nixos.CURRENT / "etc/kubegen/health.json").exists():
        return []
    checks = settings.load(Checks, file)
    try:
        (target,) = systemd.show("--property=Wants", "kubernetes.target")
        services = [unit for unit in (*checks.units, *target["Wants"].split()) if unit.endswith(".service")]
        states = systemd.show("--property=Id,Type,ActiveState,SubState", *services) if services else []
    except Failed:
        return [Trouble("systemd", Fault.SILENT)]
    faults = {state["Id"].removesuffix(".service"): fault_of(state) for state in states}
    if not all(Path(file).exists() for file in checks.learnt):
        faults["kubegen-peers"] = faults.get("kubegen-peers") or Fault.UNINFORMED
    return [*(Trouble(service, fault) for service, fault in faults.items() if fault), *_silent(checks)]


def fault_of(state: Mapping[str, str]) -> Fault | None:
    if state["ActiveState"] == "failed" or state["SubState"].startswith(("failed", "auto-restart")):
        return Fault.FAILED
    return None if state.get("Type") == "oneshot" or state["ActiveState"] == "active" else Fault.STOPPED


def excerpt() -> str:
    """Return the last lines that each unit which does not work has written."""
    units = {*systemd.failing(), *(f"{trouble.service}.service" for trouble in troubles())}
    if (nixos.CURRENT / "etc/systemd/system/k3s.service").exists():
        units = {"k3s.service" if unit == "kubelet.service" else unit for unit in units}
    lines = []
    for unit in sorted(units):
        lines.append(f"The last lines of {unit}:")
        lines += (f"  {line[:300]}" for line in systemd.last_lines(unit, "--boot", "--lines=12").splitlines())
    return "\n".join(lines)


def _silent(checks: Checks) -> Iterator[Trouble]:
    """A unit counts as running while it waits for the API, so its port is asked as well."""
    for probe in (probe for probe in checks.probes if https.get(probe["url"]) is None):
        if not ("permitted" in probe and process.output(*probe["permitted"]).startswith("no")):
            yield Trouble(probe["service"], Fault.SILENT)
