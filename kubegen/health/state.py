"""Whether the cluster has the state that its control planes run, as their agents have recorded it."""

import json
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from kubegen.cluster import needs
from kubegen.errors import KubegenError, Problem
from kubegen.operation.context import Operation
from kubegen.operation.kubectl import Api

_NAMESPACE = "--namespace=kube-system"
_LABEL = "kubegen.io/control-plane"
# How long a problem that no waiting can fix must stand: the agents look every few seconds.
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
    """For each state that a control plane runs, those that keep it from being applied."""

    @classmethod
    def read(cls, api: Api) -> Self:
        found = api.kubectl("get", "configmap", "kubegen", _NAMESPACE, "--ignore-not-found", "--output=json")
        record = json.loads(found.strip() or b"{}")
        listed = json.loads(api.kubectl("get", "configmaps", _NAMESPACE, f"-l{_LABEL}", "--output=json"))
        planes = [_data(item) for item in listed["items"]]
        waiting = {each["digest"]: each["waitingFor"] for each in planes if each["waitingFor"]}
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
    for digest, node in _running(operation, operation.seen).items():
        if unapplied := state.unapplied(digest, node):
            yield f"{unapplied}. {_DEPLOY_ALL if state.held_back(digest) else _JOURNAL}"
    yield from (f"{failure}. Correct it, render and deploy." for failure in state.failures())


def wait_until_applied(
    operation: Operation, deployed: Collection[str], timeout: float, *, afresh: bool = True
) -> None:
    """For the state that these control planes run. Unless `afresh`, an earlier pass that went well counts."""
    if not (running := _running(operation, deployed)):
        return
    if len(running) > 1:
        raise KubegenError(
            f"{' and '.join(running.values())} run different manifests or charts",
            "Give every control plane the same `kubegen.manifests` in Nix.",
        )
    ((digest, node),) = running.items()
    operation.say("Waiting until the manifests and charts are applied")
    start, asked, hopeless_since = time.monotonic(), False, None
    while True:
        operation.require_lock()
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
    """Only the cluster knows what the user's charts have made."""
    if not (operation.cluster.spec.charts and (lacking := needs.missing(operation.cluster.inventory))):
        return
    kinds = "networkpolicies,services,persistentvolumeclaims,statefulsets,ingresses"
    selection = ("--all-namespaces", "--selector=app.kubernetes.io/managed-by=Helm", "--output=json")
    items = json.loads(operation.api.kubectl("get", kinds, *selection))["items"]
    waiting = [item for item in items if not _is_served(item.get("status", {}))]
    yield from (f"{message}. {remedy}" for message, remedy in needs.unmet(waiting, lacking))


def _is_served(status: Mapping[str, Any]) -> bool:
    """By something that the inventory does not show."""
    return bool(status.get("loadBalancer") or status.get("readyReplicas"))


def withdraw(api: Api, node: str) -> None:
    """A control plane that is gone must hold nothing back."""
    api.kubectl("delete", "configmaps", _NAMESPACE, f"-l{_LABEL}={node}")


def _running(operation: Operation, names: Iterable[str]) -> dict[str, str]:
    """Each state that one of these nodes runs, with the first that does."""
    machines = (operation.seen[name] for name in sorted(names, reverse=True) if name in operation.seen)
    return {machine.facts["STATE"]: machine.name for machine in machines if "STATE" in machine.facts}


def _problems(state: State, digest: str, node: str, deployed: Collection[str]) -> tuple[list[Problem], bool]:
    """And whether waiting is of no use."""
    if unapplied := state.unapplied(digest, node):
        if state.record.get("digest") == digest and (
            failure := state.record.get("problems", {}).get("the state")
        ):
            return [Problem(f"{unapplied}: {failure}", _JOURNAL)], bool(state.record.get("rejected"))
        others = state.held_back(digest)
        return [Problem(unapplied, _DEPLOY_ALL if others else _JOURNAL)], not set(others) <= set(deployed)
    if state.record.get("holder") and not state.failures():
        return [
            Problem(f"{state.record['holder']} is still applying the manifests and charts", _JOURNAL)
        ], False
    remedy = "The nodes are switched. The control planes keep retrying, and keep what this may replace."
    return [Problem(failure, remedy) for failure in state.failures()], bool(state.record.get("rejected"))


def _ask_for_a_pass(api: Api, state: State) -> None:
    """Never in the middle of one, which would then have to start over. The patch fails if one has begun."""
    patch = json.dumps({"metadata": {"resourceVersion": state.version}, "data": {"done": "null"}})
    if not state.record.get("holder"):
        with suppress(KubegenError):
            api.kubectl("patch", "configmap", "kubegen", _NAMESPACE, "--type=merge", f"--patch={patch}")


def _data(configmap: Mapping[str, Any]) -> dict[str, Any]:
    return {key: json.loads(text) for key, text in configmap.get("data", {}).items()}
