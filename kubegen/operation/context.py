"""What every operation starts from: the keys, the locks, and a probe of the machines."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from kubegen.cluster import Cluster, Node
from kubegen.distributions.base import Distribution
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.reader.source import suggest
from kubegen.operation import locking
from kubegen.operation.kubectl import Api, NodeObject
from kubegen.operation.locking import Locks
from kubegen.operation.probe import Machine, is_core, probe, probe_all
from kubegen.operation.quorum import Quorum
from kubegen.pki.issuing import Keyring
from kubegen.project import Project
from kubegen.ssh import connections
from kubegen.ssh.host import Host, NoAnswer, how_to_reach
from kubegen.support.waiting import wait

Say = Callable[[str], None]

_ELECTION_SECONDS = 10


class Unhealthy(KubegenError):
    """A node answers, but does not do its job."""


@dataclass(frozen=True)
class Operation:
    keyring: Keyring
    seen: dict[str, Machine]
    say: Say = field(default=print)
    locks: Locks = field(default_factory=Locks)

    @property
    def cluster(self) -> Cluster:
        return self.keyring.cluster

    @property
    def distribution(self) -> Distribution:
        return self.cluster.distribution

    @cached_property
    def quorum(self) -> Quorum:
        return Quorum.of(self.seen)

    @cached_property
    def api(self) -> Api:
        return Api(replace(host, guard=self.require_lock) for host in Api.of(self.cluster, self.seen).hosts)

    @property
    def api_ready(self) -> bool:
        return any(machine.api_ready for machine in self.seen.values())

    def node_objects(self) -> dict[str, NodeObject]:
        return self.api.nodes() if self.api_ready else {}

    def host(self, node: Node) -> Host:
        """Nothing runs there once the lock is lost."""
        return replace(Host.of(self.cluster, node), guard=self.require_lock)

    def require_lock(self) -> None:
        self.locks.require()

    def refreshed(self) -> "Operation":
        """With a new probe of those members and control planes that could be reached before."""
        core = (m.node for m in self.seen.values() if is_core(m.node) and not m.error)
        return replace(self, seen=self.seen | probe_all(self.cluster, core))

    def with_quorum(self) -> "Operation":
        """The same, probing again while there is no quorum, since an election takes a moment."""
        latest = [self]

        def problems() -> list[str]:
            latest[0] = self.refreshed()
            return [] if latest[0].quorum.stands else ["no quorum"]

        self.wait(problems, _ELECTION_SECONDS)
        return latest[0]

    def wait(self, problems: Callable[[], list[str]], timeout: float, *, rounds: int = 1) -> list[str]:
        """Like `waiting.wait`, but it ends with the lock."""

        def while_locked() -> list[str]:
            self.require_lock()
            return problems()

        return wait(while_locked, timeout, rounds=rounds)

    def wait_for(self, node: Node, timeout: float, check: Callable[[], None] = lambda: None) -> None:
        """Two good probes in a row, since a service that keeps crashing is up in between.

        `check` runs before each, and may raise to end the wait.
        """
        host, answers = Host.of(self.cluster, node), True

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
def begin(keyring: Keyring, nodes: Iterable[Node], say: Say, *, lock: bool = True) -> Iterator[Operation]:
    """`nodes` are those that the operation cannot do without; the other members get one attempt."""
    cluster, needed = keyring.cluster, {node.name: node for node in nodes}
    others = [node for node in cluster.nodes if is_core(node) and node.name not in needed]
    with connections.shared(), ExitStack() as held:
        if lock:
            held.enter_context(locking.here(keyring.store))
        operation = Operation(keyring, probe_all(cluster, needed.values(), others), say)
        _require_distinct(operation.seen.values())
        if lock:
            locks = held.enter_context(locking.on(map(operation.host, _holders(operation.seen.values()))))
            operation = replace(
                operation, locks=locks
            ).refreshed()  # whoever held them may have changed something
        yield operation
        operation.require_lock()


def _holders(machines: Collection[Machine]) -> list[Node]:
    """The machines that hold the cluster's lock. Only a cluster that has never run may have none."""
    reached = [machine.node for machine in machines if is_core(machine.node) and not machine.error]
    if not reached and any(machine.facts and machine.cas for machine in machines):
        reason = next(machine.error for machine in machines if is_core(machine.node) and machine.error)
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
    """Say nothing."""


def keyring_of(project: Project) -> Keyring:
    """The store's lock is not kept, so that other commands can read it during a long operation."""
    with project.keyring() as keyring:
        return keyring


def select(cluster: Cluster, names: Sequence[str], without: Sequence[str] = ()) -> list[Node]:
    """The nodes that these names of nodes and pools stand for; all of them for no name."""

    listed = {node.name for node in cluster.nodes}

    def named(written: str) -> set[str]:
        kind, _, name = written.rpartition(":")
        as_node = {name} & listed if kind in ("", "node") else set()
        as_pool = {node.name for node in cluster.nodes if name == node.pool and kind in ("", "pool")}
        if as_node and as_pool and as_node != as_pool:
            raise KubegenError(f"{name} is both a node and a pool", f"Write node:{name} or pool:{name}.")
        if not (as_node or as_pool):
            known = {each for node in cluster.nodes for each in (node.name, node.pool) if each}
            raise KubegenError(f"there is no node or pool {written!r}", suggest(name, sorted(known)))
        return as_node | as_pool

    chosen = set().union(*map(named, names)) if names else listed
    chosen = chosen.difference(*map(named, without))
    if not chosen:
        raise KubegenError("no node is left to work on", "Name fewer with --except.")
    return [node for node in cluster.nodes if node.name in chosen]
