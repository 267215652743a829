"""Ask a control plane's agent whether the workloads that kubegen applies work."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from kubegen.errors import KubegenError, Problem
from kubegen.operation import NodeObjects, Operation
from kubegen.ssh.host import ScriptFailed


@dataclass(frozen=True)
class Trouble:
    name: str
    problem: str
    nodes: list[str]
    """Its pods on these nodes are not ready. A pod that has no node gives an empty name."""

    def __str__(self) -> str:
        return f"{self.name} does not work: {self.problem}"

    @property
    def remedy(self) -> str:
        kind, _, place = self.name.partition(" ")
        namespace, _, name = place.partition("/")
        return f"See `kubectl -n {namespace} describe {kind.lower()} {name}`, and its pods."

    def waits_for(self, absent: Collection[str]) -> bool:
        """Return whether it may only lack these nodes."""
        return bool(absent and self.nodes) and set(self.nodes) <= {"", *absent}


@dataclass(frozen=True)
class Report:
    troubles: list[Trouble] = field(default_factory=list)
    left_behind: list[str] = field(default_factory=list)
    changed_by_hand: list[str] = field(default_factory=list)
    """Somebody has upgraded or rolled back these charts with Helm."""

    @classmethod
    def read(cls, operation: Operation) -> Self:
        """Ask a control plane that runs the cluster's state, if there is one."""
        planes = operation.ready_planes
        is_mixed = len({machine.facts.get("STATE") for machine in planes}) > 1
        digest = operation.api.recorded("digest") if is_mixed else None
        machine = max(planes, key=lambda plane: plane.facts.get("STATE") == digest)
        try:
            answer = json.loads(operation.host(machine.node).call("kubegen-report", retry=False))
        except ScriptFailed as error:
            if error.status != 127:  # A system of 0.1.0 has no such command.
                raise
            return cls()
        troubles = [Trouble(**fields) for fields in answer["workloads"]]
        return cls(troubles, answer["leftBehind"], answer["changedByHand"])


def wait(operation: Operation, objects: NodeObjects, timeout: float, *, changed: bool) -> None:
    """Wait until they work, after a change several times in a row: a crashing pod is ready in between."""
    usable = {name for name, known in objects.items() if known.ready and not known.cordoned}
    absent = {node.name for node in operation.cluster.nodes if node.runs_kubelet} - usable
    troubles: list[Trouble] = []

    def problems() -> list[str]:
        try:
            troubles[:] = Report.read(operation).troubles
        except KubegenError as error:
            troubles.clear()
            return [f"cannot tell whether the workloads work: {error.message}"]
        return [str(trouble) for trouble in troubles if not trouble.waits_for(absent)]

    if left := operation.wait(problems, timeout, rounds=3 if changed else 1):
        remedies = {str(trouble): trouble.remedy for trouble in troubles}
        raise KubegenError.of(Problem(line, remedies.get(line, "")) for line in left)
    for trouble in troubles:
        operation.log(f"warning: {trouble}. It may be waiting for {', '.join(sorted(absent)[:5])}.")
