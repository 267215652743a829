"""Delete the data that removed lines have left behind. Nothing else in kubegen deletes those."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kubegen.deploy.options import DeployOptions
from kubegen.errors import SEE_STATUS, KubegenError, Problem
from kubegen.etcd import snapshot
from kubegen.health.workloads import Report
from kubegen.inventory.reader.source import suggest
from kubegen.operation import Log, Operation, begin, preflight
from kubegen.operation.checkout import Checkout
from kubegen.project import Project
from kubegen.ssh.host import Host


@dataclass(frozen=True)
class Leftover:
    uid: str
    name: str
    origin: str
    size: str
    spared: str
    """This says why it is not deleted."""


Review = Callable[[list[Leftover]], None]


def prune(project: Project, options: DeployOptions, confirm: Review, log: Log) -> None:
    """Delete what the named manifests and charts have left, or all. `confirm` shows the list, and asks."""
    rendered, timeout = project.current_output()[1].rendered, options.timeout
    with begin(project.keys(), (), log, lock=not options.dry_run) as operation:
        preflight.require(preflight.ownership(operation, *operation.machines.values()))
        checkout = Checkout.read(project, operation)
        preflight.require(preflight.could_look(operation), checkout.problems(operation))
        host = _control_plane(operation, rendered)
        leftovers = _list(host, options.names)
        preflight.require(_unknown(host, options.names, leftovers))
        going = {leftover.name: leftover.uid for leftover in leftovers if not leftover.spared}
        confirm(leftovers)
        if options.dry_run or not going:
            return
        if options.snapshot:
            snapshot.take_before(operation, "pruning")
        host.call("kubegen-prune", "delete", *going.values())
        if left := operation.wait(lambda: sorted(going.keys() & Report.read(operation).left_behind), timeout):
            message = f"after {timeout:g} s, these are still being deleted: {', '.join(left)}"
            advice = "`kubectl describe` shows the finalizers that it waits for."
            raise KubegenError(message, f"Kubernetes goes on with that. {advice}")
        log("They are deleted.")


def _control_plane(operation: Operation, rendered: dict[str, str]) -> Host:
    # A line that has been put back here, but not deployed, still wants its data.
    if not operation.api_ready:
        raise KubegenError("no API server is ready", SEE_STATUS)
    for machine in operation.ready_planes:
        if machine.facts.get("RENDERED") == rendered[machine.name]:
            return operation.host(machine.node)
    message = "the cluster does not run what was rendered, which may need what is left behind"
    raise KubegenError(message, "Run `kubegen deploy` first.")


def _list(host: Host, names: Sequence[str]) -> list[Leftover]:
    return [Leftover(**fields) for fields in json.loads(host.call("kubegen-prune", "list", *names))]


def _unknown(host: Host, names: Sequence[str], leftovers: list[Leftover]) -> Iterator[Problem]:
    for name in set(names) - {leftover.origin.removeprefix("chart ") for leftover in leftovers}:
        known = sorted({leftover.origin.removeprefix("chart ") for leftover in _list(host, ())})
        yield Problem(f"no manifest or chart {name!r} has left anything behind", suggest(name, known))
