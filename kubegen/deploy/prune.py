"""`prune`: deletes the data that removed lines have left behind. Nothing else in kubegen deletes those."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kubegen.errors import KubegenError, Problem
from kubegen.etcd import snapshot
from kubegen.health.workloads import Report
from kubegen.inventory.reader.source import suggest
from kubegen.operation import preflight
from kubegen.operation.checkout import Checkout
from kubegen.operation.context import Operation, Say, begin, keyring_of
from kubegen.project import Project
from kubegen.ssh.host import Host


@dataclass(frozen=True)
class Leftover:
    uid: str
    name: str
    origin: str
    size: str
    spared: str
    """Why it is not deleted."""


def prune(
    project: Project,
    names: Sequence[str],
    confirm: Callable[[list[Leftover]], None],
    say: Say,
    *,
    dry_run: bool = False,
    take_snapshot: bool = True,
    timeout: float = 300,
) -> None:
    """`names` are those of removed manifests and charts; all for none. `confirm` shows the list, and asks."""
    rendered, keyring = project.current_output()[1].rendered, keyring_of(project)
    with begin(keyring, (), say, lock=not dry_run) as operation:
        preflight.require(*(preflight.ours(operation, machine) for machine in operation.seen.values()))
        preflight.require(
            preflight.could_look(operation), Checkout.of(project, operation).problems(operation)
        )
        host = _control_plane(operation, rendered)
        found = _list(host, names)
        preflight.require(_unknown(host, names, found))
        going = {leftover.name: leftover.uid for leftover in found if not leftover.spared}
        confirm(found)
        if dry_run or not going:
            return
        if take_snapshot:
            snapshot.before(operation, "pruning")
        host.call("kubegen-prune", "delete", *going.values())
        if left := operation.wait(lambda: sorted(going.keys() & Report.read(operation).left_behind), timeout):
            remedy = (
                "Kubernetes goes on with that. `kubectl describe` shows the finalizers that it waits for."
            )
            raise KubegenError(
                f"after {timeout:g} s, these are still being deleted: {', '.join(left)}", remedy
            )
        say("They are deleted.")


def _control_plane(operation: Operation, rendered: dict[str, str]) -> Host:
    """A line that has been put back here, but not deployed, still wants its data."""
    if not (planes := [machine for machine in operation.seen.values() if machine.api_ready]):
        raise KubegenError("no API server is ready", "Run `kubegen status` for details.")
    for machine in planes:
        if machine.facts.get("RENDERED") == rendered[machine.name]:
            return operation.host(machine.node)
    message = "the cluster does not run what was rendered, which may need what is left behind"
    raise KubegenError(message, "Run `kubegen deploy` first.")


def _list(host: Host, names: Sequence[str]) -> list[Leftover]:
    return [Leftover(**fields) for fields in json.loads(host.call("kubegen-prune", "list", *names))]


def _unknown(host: Host, names: Sequence[str], found: list[Leftover]) -> Iterator[Problem]:
    for name in set(names) - {leftover.origin.removeprefix("chart ") for leftover in found}:
        known = sorted({leftover.origin.removeprefix("chart ") for leftover in _list(host, ())})
        yield Problem(f"no manifest or chart {name!r} has left anything behind", suggest(name, known))
