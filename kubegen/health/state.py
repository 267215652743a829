"""Check in the agents' record that the cluster has the state that its control planes run."""

import json
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from kubegen.cluster import needs
from kubegen.errors import KubegenError, Problem
from kubegen.operation import Operation
from kubegen.operation.kubectl import Api

_NAMESPACE = "--namespace=kube-system"
_LABEL = "kubegen.io/control-plane"
# A problem that no waiting can fix must stand this long, since the agents look every few seconds.
_GRACE_SECONDS = 10
_JOURNAL = "See `journalctl -u kubegen-apply` on the control planes."
_DEPLOY_ALL = (
    "Older manifests apply once all control planes have them. Deploy those, or `kubegen remove NODE`."
)


@dataclass(frozen=True)
class State:
    record: Mapping[str, Any]
    version: str
    waiting: Mapping[str, list[str]]
    """For each state that a control plane runs, this names those that keep it from being applied."""

    @classmethod
    def read(cls, api: Api) -> Self:
        output = api.kubectl("get", "configmap", "kubegen", _NAMESPACE, "--ignore-not-found", "--output=json")
        record = json.loads(output.strip() or b"{}")
        planes = map(_data, api.items("configmaps", _NAMESPACE, f"-l{_LABEL}"))
        waiting = {plane["digest"]: plane["waitingFor"] for plane in planes if plane["waitingFor"]}
        return cls(_data(record), record.get("metadata", {}).get("resourceVersion", ""), waiting)

    def has(self, digest: str) -> bool:
        return bool(self.record.get("digest") == self.record.get("done") == digest)

    def failures(self) -> list[str]:
        return [f"cannot apply {name}: {why}" for name, why in self.record.get("problems", {}).items()]

    def held_back(self, digest: str) -> list[str]:
        return [] if self.record.get("digest") == digest else self.waiting.get(digest, [])

    def unapplied(self, digest: str, node: str) -> str | None:
        if others := self.held_back(digest):
            return f"the state that {node} runs is not applied, since {', '.join(others)} may run a newer one"
        if not self.has(digest):
            return f"the state that {node} runs has not been applied yet"
        trials = self.record.get("deferred", {}).get(digest)
        return f"nothing is deleted while {', '.join(trials)} is still on trial" if trials else None


def findings(operation: Operation) -> Iterator[str]:
    state = State.read(operation.api)
    for digest, node in _running(operation, operation.machines).items():
        if unapplied := state.unapplied(digest, node):
            yield f"{unapplied}. {_DEPLOY_ALL if state.held_back(digest) else _JOURNAL}"
    yield from (f"{failure}. Correct it, render and deploy." for failure in state.failures())


def wait_until_applied(operation: Operation, deployed: Collection[str], timeout: float, afresh: bool) -> None:
    """Wait for the state that these control planes run. Unless `afresh`, an earlier good pass counts."""
    if not (running := _running(operation, deployed)):
        return
    if len(running) > 1:
        message = f"{' and '.join(running.values())} run different manifests or charts"
        raise KubegenError(message, "Give every control plane the same `kubegen.manifests` in Nix.")
    ((digest, node),) = running.items()
    operation.log("Waiting until the manifests and charts are applied")
    start, asked, hopeless_since = time.monotonic(), False, None
    while True:
        operation.locks.require()
        try:
            state = State.read(operation.api)
            if state.has(digest) and not asked and (afresh or state.failures()):
                asked = True
                _ask_for_a_pass(operation.api, state)
                continue
            asked = asked or state.record.get("digest") == digest
            problems, hopeless = _problems(state, digest, node, deployed)
        except KubegenError as error:
            problems, hopeless = list(error.problems), False
        if not problems:
            return
        now = time.monotonic()
        hopeless_since = (hopeless_since or now) if hopeless else None
        if now >= start + timeout or (hopeless_since and now >= hopeless_since + _GRACE_SECONDS):
            raise KubegenError.of(problems)
        time.sleep(1)


def unmet_needs(operation: Operation) -> Iterator[str]:
    # Only the cluster knows what the user's charts have made.
    if not (operation.cluster.spec.charts and (lacking := needs.missing(operation.cluster.inventory))):
        return
    kinds = "networkpolicies,services,persistentvolumeclaims,statefulsets,ingresses"
    selection = ("--all-namespaces", "--selector=app.kubernetes.io/managed-by=Helm")
    items = operation.api.items(kinds, *selection)
    waiting = [item for item in items if not _is_served(item.get("status", {}))]
    yield from (f"{message}. {remedy}" for message, remedy in needs.unmet(waiting, lacking))


def _is_served(status: Mapping[str, Any]) -> bool:
    """Return whether something that the inventory does not show serves this object."""
    return bool(status.get("loadBalancer") or status.get("readyReplicas"))


def withdraw(api: Api, node: str) -> None:
    """Delete the record of a control plane that is gone, which must hold nothing back."""
    api.kubectl("delete", "configmaps", _NAMESPACE, f"-l{_LABEL}={node}")


def _running(operation: Operation, names: Iterable[str]) -> dict[str, str]:
    """Return each state that one of these nodes runs, with the first node that does."""
    probed = sorted(operation.machines.keys() & names, reverse=True)
    machines = (operation.machines[name] for name in probed)
    return {machine.facts["STATE"]: machine.name for machine in machines if "STATE" in machine.facts}


def _problems(state: State, digest: str, node: str, deployed: Collection[str]) -> tuple[list[Problem], bool]:
    """Return the problems, and whether waiting is of no use."""
    record, is_rejected = state.record, bool(state.record.get("rejected"))
    if unapplied := state.unapplied(digest, node):
        if record.get("digest") == digest and (failure := record.get("problems", {}).get("the state")):
            return [Problem(f"{unapplied}: {failure}", _JOURNAL)], is_rejected
        others = state.held_back(digest)
        return [Problem(unapplied, _DEPLOY_ALL if others else _JOURNAL)], not set(others) <= set(deployed)
    if (holder := record.get("holder")) and not state.failures():
        return [Problem(f"{holder} is still applying the manifests and charts", _JOURNAL)], False
    remedy = "The nodes are switched. The control planes keep retrying, and keep what this may replace."
    return [Problem(failure, remedy) for failure in state.failures()], is_rejected


def _ask_for_a_pass(api: Api, state: State) -> None:
    """Ask for a pass, but not during one, which would start over. The patch fails if one has begun."""
    patch = json.dumps({"metadata": {"resourceVersion": state.version}, "data": {"done": "null"}})
    if not state.record.get("holder"):
        with suppress(KubegenError):
            api.kubectl("patch", "configmap", "kubegen", _NAMESPACE, "--type=merge", f"--patch={patch}")


def _data(configmap: Mapping[str, Any]) -> dict[str, Any]:
    return {key: json.loads(text) for key, text in configmap.get("data", {}).items()}
