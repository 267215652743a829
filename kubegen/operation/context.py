"""Start an operation with the keys, the locks, and a probe of the machines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from kubegen.cluster import Cluster, Distribution, Node
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.reader.source import suggest
from kubegen.operation import locking
from kubegen.operation.kubectl import Api, NodeObject
from kubegen.operation.locking import Locks
from kubegen.operation.probe import Machine, is_core, probe, probe_all
from kubegen.operation.quorum import Quorum
from kubegen.pki.issuing import Keyring
from kubegen.ssh import connections
from kubegen.ssh.host import Host, NoAnswer, how_to_reach
from kubegen.support.waiting import wait

Log = Callable[[str], None]
Confirm = Callable[[], None]  # It asks the user, and raises to stop the operation.

_ELECTION_SECONDS = 10


class Unhealthy(KubegenError):
    """A node answers, but does not do its job."""


@dataclass(frozen=True)
class Operation:
    keyring: Keyring
    machines: dict[str, Machine]
    log: Log = print
    locks: Locks = field(default_factory=Locks)

    @property
    def cluster(self) -> Cluster:
        return self.keyring.cluster

    @property
    def distribution(self) -> Distribution:
        return self.cluster.distribution

    @property
    def core(self) -> list[Machine]:
        return [machine for machine in self.machines.values() if is_core(machine.node)]

    @property
    def members(self) -> list[Machine]:
        return [machine for machine in self.machines.values() if machine.node.runs_etcd]

    @property
    def ready_planes(self) -> list[Machine]:
        return [machine for machine in self.machines.values() if machine.api_ready]

    @property
    def api_ready(self) -> bool:
        return bool(self.ready_planes)

    @property
    def has_data(self) -> bool:
        return any(machine.has_data for machine in self.machines.values())

    @cached_property
    def quorum(self) -> Quorum:
        return Quorum.among(self.members)

    @cached_property
    def api(self) -> Api:
        return Api.through(self.cluster, self.machines, self.locks.require)

    def node_objects(self) -> dict[str, NodeObject]:
        return self.api.nodes() if self.api_ready else {}

    def machines_for(self, nodes: Iterable[Node]) -> list[Machine]:
        return [self.machines[node.name] for node in nodes]

    def host(self, node: Node) -> Host:
        """Return a host on which nothing runs once the lock is lost."""
        return Host.for_node(self.cluster, node, self.locks.require)

    def refreshed(self) -> "Operation":
        """Probe those members and control planes again that could be reached before."""
        core = (machine.node for machine in self.core if not machine.error)
        return replace(self, machines=self.machines | probe_all(self.cluster, core))

    def with_quorum(self) -> "Operation":
        """Refresh until there is a quorum, or for as long as an election takes."""
        latest = self

        def problems() -> list[str]:
            nonlocal latest
            latest = self.refreshed()
            return [] if latest.quorum.stands else ["no quorum"]

        self.wait(problems, _ELECTION_SECONDS)
        return latest

    def wait(self, problems: Callable[[], list[str]], timeout: float, *, rounds: int = 1) -> list[str]:
        """Wait as `waiting.wait` does, but stop when the lock is lost."""

        def while_locked() -> list[str]:
            self.locks.require()
            return problems()

        return wait(while_locked, timeout, rounds=rounds)

    def wait_for(self, node: Node, timeout: float, check: Callable[[], None] = lambda: None) -> None:
        """Wait for two good probes in a row, since a service that keeps crashing is up in between.

        `check` runs before each, and may raise to end the wait.
        """
        host, answers = Host.for_node(self.cluster, node), True

        def problems() -> list[str]:
            nonlocal answers
            check()
            machine = probe(host)
            answers = not machine.error
            return machine.problems(self.distribution)

        if left := self.wait(problems, timeout, rounds=2):
            message = f"{node.name} is not healthy after {timeout:g} s: {'; '.join(left)}"
            if not answers:
                raise NoAnswer(message, how_to_reach(node.name))
            raise Unhealthy(message, f"See `kubegen logs {node.name}`.")


@contextmanager
def begin(keyring: Keyring, nodes: Iterable[Node], log: Log, *, lock: bool = True) -> Iterator[Operation]:
    """Probe and lock. The operation cannot do without `nodes`, and the other members get one attempt."""
    cluster, needed = keyring.cluster, {node.name: node for node in nodes}
    others = [node for node in cluster.nodes if is_core(node) and node.name not in needed]
    with connections.shared(), ExitStack() as held:
        if lock:
            held.enter_context(locking.here(keyring.store))
        operation = Operation(keyring, probe_all(cluster, needed.values(), others, core_briefly=lock), log)
        _require_distinct(operation.machines.values())
        if lock:
            locks = held.enter_context(locking.on(map(operation.host, _holders(operation))))
            # Until now another operator could change the core, so its first probe was brief.
            operation = replace(operation, locks=locks).refreshed()
        yield operation
        operation.locks.require()


def _holders(operation: Operation) -> list[Node]:
    """Return the nodes that hold the cluster's lock. Only a cluster that has never run may have none."""
    reached = [machine.node for machine in operation.core if not machine.error]
    if not reached and any(machine.is_deployed for machine in operation.machines.values()):
        reason = next(machine.error for machine in operation.core if machine.error)
        refusal = Problem("no control plane or member answers, so the cluster's lock cannot be taken")
        raise KubegenError.of([reason, refusal])
    return reached


def _require_distinct(machines: Iterable[Machine]) -> None:
    first: dict[str, str] = {}
    for machine in machines:
        if machine.identity and (other := first.setdefault(machine.identity, machine.name)) != machine.name:
            remedy = "Check their `ssh.host` and `ssh.local`, and your ssh config."
            raise KubegenError(f"one machine answers for both {other} and {machine.name}", remedy)


def quiet(_line: str) -> None:
    """Log nothing."""


def select(cluster: Cluster, names: Sequence[str], without: Sequence[str] = ()) -> list[Node]:
    """Return the nodes that these names of nodes and pools stand for, or all of them for no name."""
    listed = {node.name for node in cluster.nodes}

    def named(written: str) -> set[str]:
        kind, _, name = written.rpartition(":")
        as_node = {name} & listed if kind in ("", "node") else set()
        as_pool = {node.name for node in cluster.nodes if name == node.pool and kind in ("", "pool")}
        if as_node and as_pool and as_node != as_pool:
            raise KubegenError(f"{name} is both a node and a pool", f"Write node:{name} or pool:{name}.")
        if not (as_node or as_pool):
            known = listed | {node.pool for node in cluster.nodes if node.pool}
            raise KubegenError(f"there is no node or pool {written!r}", suggest(name, sorted(known)))
        return as_node | as_pool

    chosen = set().union(*map(named, names)) if names else listed
    chosen = chosen.difference(*map(named, without))
    if not chosen:
        raise KubegenError("no node is left to work on", "Name fewer with --except.")
    return [node for node in cluster.nodes if node.name in chosen]
