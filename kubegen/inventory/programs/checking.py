"""Run all checks on one program's flags and settings."""

from collections.abc import Mapping
from importlib import import_module

from kubegen.inventory.programs import common
from kubegen.inventory.programs.reading import Finding, Reading
from kubegen.inventory.programs.table import Program
from kubegen.inventory.types.freeform import Arguments, Json


def check(program: Program, flags: Arguments, settings: Json, gates: Mapping[str, bool]) -> list[Finding]:
    """Find all that would stop the program, or that it would ignore. `gates` are those of the whole cluster.

    The API server's `settings` are its `audit` policy, and the `admission` plug-ins' settings by name.
    """
    reading = Reading(program, settings)
    if program.fields:
        reading.values = reading.read_file(settings, program.fields, strict=program.name == "kube-scheduler")
    else:
        reading.values = {name: dict(data) for name, data in settings.items()}
    reading.values[common.SHARED_GATES] = dict(gates)
    reading.read_flags(flags)
    for rule in (common.gates, *import_module(f"{__package__}.{program.name.replace('-', '_')}").RULES):
        rule(reading)
    findings = dict.fromkeys(reading.findings)
    stopped = {finding.at for finding in findings if finding.stops}
    return [finding for finding in findings if finding.stops or finding.at not in stopped]
