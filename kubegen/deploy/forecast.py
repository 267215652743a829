"""Ask a system's own agent what that system would do to the objects and charts."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from kubegen.errors import SEE_STATUS, KubegenError, Problem
from kubegen.operation import Machine, Operation
from kubegen.pki import decrypted
from kubegen.pki.store import archive
from kubegen.ssh.host import with_helpers
from kubegen_node.agent.differences import Change

# The agents of 0.1.0 say the last three, in the plan of a rollback.
_FAILURES = (Change.FAILS, "cannot read", "may fail to apply", "may fail to install")
_SECONDS = 900


@dataclass(frozen=True)
class Difference:
    change: str
    kind: str
    namespace: str
    name: str
    reason: str = ""

    def __str__(self) -> str:
        name = "/".join(filter(None, (self.namespace, self.name)))
        return f"{self.change} {self.kind} {name}" + (f": {self.reason}" if self.reason else "")


@dataclass(frozen=True)
class Forecast:
    differences: list[Difference] = field(default_factory=list)
    unknown: str | None = None
    """This says why there is no forecast. That stops no deployment, which may be the repair."""

    @classmethod
    def ask(cls, operation: Operation, systems: Mapping[str, str], *, dry_run: bool) -> Self:
        """Ask one control plane. While no API server is ready, a dry run can still have charts rendered."""
        machines = (operation.machines[name] for name in systems)
        planes = [machine for machine in machines if machine.node.is_control_plane]
        ready = [machine for machine in planes if machine.api_ready and "STATE" in machine.facts]
        if not (ready or (planes and dry_run and operation.cluster.charts)):
            return cls()
        machine = (ready or planes)[0]
        try:
            return cls(_ask(operation, machine, systems[machine.name], offline=not ready))
        except KubegenError as error:
            return cls(unknown=f"cannot tell which objects and charts change: {error.message}")

    @property
    def has_changes(self) -> bool:
        return any(item.change != Change.LEFT_BEHIND for item in self.differences)

    def lines(self) -> Iterator[str]:
        if self.differences:
            yield "\n    ".join(["In the cluster:", *map(str, self.differences)])
        if any(item.change in (Change.LEAVE_BEHIND, Change.LEFT_BEHIND) for item in self.differences):
            yield "What is left behind holds data. Its line takes it back, and `kubegen prune` deletes it."

    def failures(self) -> Iterator[Problem]:
        if self.unknown:
            yield Problem(self.unknown, SEE_STATUS)
        yield from (Problem(str(item)) for item in self.differences if item.change in _FAILURES)


def _ask(operation: Operation, machine: Machine, system: str, *, offline: bool) -> list[Difference]:
    active = f"SYSTEM_IS_ACTIVE={'yes' * (system == machine.system)}"
    command = ("env", active, f"{system}/sw/bin/kubegen-differences", *["--offline"] * offline)
    host, store = operation.host(machine.node), operation.keyring.store
    # A plan delivers nothing.
    coming = [path for path in decrypted.paths(operation.cluster, machine.node) if path not in machine.keys]
    if lent := {path: content for path in coming if (content := store.read(path))}:
        answer = host.run(with_helpers("lend"), *command, stdin=archive.pack(lent), timeout=_SECONDS)
    else:
        answer = host.call(*command, timeout=_SECONDS)
    return [Difference(**fields) for fields in json.loads(answer)]
