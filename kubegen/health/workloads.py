"""Whether the workloads that kubegen applies work, as a control plane's agent reports it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

from kubegen.errors import KubegenError, Problem
from kubegen.operation.context import Operation
from kubegen.operation.kubectl import NodeObject
from kubegen.ssh.host import ScriptFailed


@dataclass(frozen=True)
class Trouble:
    name: str
    problem: str
    nodes: list[str]
    """Those of its pods that are not ready. A pod that has no node gives an empty name."""

    def __str__(self) -> str:
        return f"{self.name} does not work: {self.problem}"

    @property
    def remedy(self) -> str:
        kind, _, place = self.name.partition(" ")
        namespace, _, name = place.partition("/")
        return f"See `kubectl -n {namespace} describe {kind.lower()} {name}`, and its pods."

    def waits_for(self, absent: Collection[str]) -> bool:
        """Whether it may only lack these nodes."""
        return bool(absent and self.nodes) and set(self.nodes) <= {"", *absent}


@dataclass(frozen=True)
class Report:
    troubles: list[Trouble] = field(default_factory=list)
    left_behind: list[str] = field(default_factory=list)
    changed_by_hand: list[str] = field(default_factory=list)
    """The charts that somebody has upgraded or rolled back with Helm."""

    @classmethod
    def read(cls, operation: Operation) -> Self:
        """It asks a control plane that runs the cluster's state, if there is one."""
        planes = [machine for machine in operation.seen.values() if machine.api_ready]
        is_mixed = len({machine.facts.get("STATE") for machine in planes}) > 1
        digest = operation.api.recorded("digest") if is_mixed else None
        machine = max(planes, key=lambda found: found.facts.get("STATE") == digest)
        try:
            found = json.loads(operation.host(machine.node).call("kubegen-report", retry=False))
        except ScriptFailed as error:
            if error.status != 127:  # a system of 0.1.0 has no such command
                raise
            return cls()
        return cls(
            [Trouble(**each) for each in found["workloads"]], found["leftBehind"], found["changedByHand"]
        )


def wait(operation: Operation, objects: Mapping[str, NodeObject], timeout: float, *, changed: bool) -> None:
    """After a change they must work several times in a row, since a crashing pod is ready in between."""
    kubelets = (node.name for node in operation.cluster.nodes if node.runs_kubelet)
    absent = {
        name for name in kubelets if name not in objects or objects[name].cordoned or not objects[name].ready
    }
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
        operation.say(f"warning: {trouble}. It may be waiting for {', '.join(sorted(absent)[:5])}.")
