"""What every operation starts from: the keys, the locks, and a look at the machines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from kubegen.cluster import Cluster, Node
from kubegen.errors import KubegenError
from kubegen.inventory.source import suggest
from kubegen.operate import exclusion
from kubegen.operate.api import Api, NodeObject
from kubegen.operate.quorum import Quorum
from kubegen.operate.ssh import Host
from kubegen.operate.survey import Machine, is_core, look, survey, wait
from kubegen.pki.issuing import Keyring
from kubegen.render.project import Project

Say = Callable[[str], None]


@dataclass(frozen=True)
class Operation:
    keyring: Keyring
    seen: dict[str, Machine]
    say: Say = field(default=print)

    @property
    def cluster(self) -> Cluster:
        return self.keyring.cluster

    @property
    def k3s(self) -> bool:
        return self.cluster.spec.is_k3s

    @cached_property
    def quorum(self) -> Quorum:
        return Quorum.of(self.seen)

    @cached_property
    def api(self) -> Api:
        return Api.of(self.cluster, self.seen)

    @property
    def api_ready(self) -> bool:
        return any(machine.api_ready for machine in self.seen.values())

    def node_objects(self) -> dict[str, NodeObject]:
        return self.api.nodes() if self.api_ready else {}

    def host(self, node: Node) -> Host:
        return Host.of(self.cluster, node)

    def afresh(self) -> "Operation":
        """With another look at those members and control planes that could be reached before."""
        core = (m.node for m in self.seen.values() if is_core(m.node) and not m.error)
        return replace(self, seen=self.seen | survey(self.cluster, core))

    def wait_for(self, node: Node, timeout: float) -> None:
        """Two good looks in a row, since a service that keeps crashing is up in between."""
        host = self.host(node)
        if left := wait(lambda: look(host).complaints(k3s=self.k3s), timeout, rounds=2):
            remedy = f"See `systemctl list-dependencies kubernetes.target` and the journal on {node.name}."
            raise KubegenError(f"{node.name} is not healthy after {timeout:g} s: {'; '.join(left)}", remedy)


@contextmanager
def begin(keyring: Keyring, nodes: Iterable[Node], say: Say, *, lock: bool = True) -> Iterator[Operation]:
    """`nodes` are those that the operation cannot do without; the other members get one attempt."""
    cluster, needed = keyring.cluster, list(nodes)
    others = [node for node in cluster.nodes if is_core(node) and node not in needed]
    with ExitStack() as held:
        if lock:
            held.enter_context(exclusion.here(keyring.store))
        operation = Operation(keyring, survey(cluster, needed, others), say)
        _require_distinct(operation.seen.values())
        if lock:
            reached = (m.node for m in operation.seen.values() if is_core(m.node) and not m.error)
            held.enter_context(exclusion.on(map(operation.host, reached)))
            operation = operation.afresh()  # whoever held the locks may have changed something
        yield operation


def _require_distinct(machines: Iterable[Machine]) -> None:
    first: dict[str, str] = {}
    for machine in machines:
        if machine.identity and (other := first.setdefault(machine.identity, machine.name)) != machine.name:
            remedy = "Check their `ssh.host` and `ssh.local`, and your ssh config."
            raise KubegenError(f"one machine answers for both {other} and {machine.name}", remedy)


def keyring_of(project: Project) -> Keyring:
    """The store's lock is not kept, so that other commands can read it during a long operation."""
    with project.keyring() as keyring:
        return keyring


def select(cluster: Cluster, names: Sequence[str], without: Sequence[str] = ()) -> list[Node]:
    """The nodes that these names of nodes and pools stand for; all of them for no name."""

    def named(name: str) -> set[str]:
        if found := {node.name for node in cluster.nodes if name == node.name}:
            return found
        if found := {node.name for node in cluster.nodes if name == node.pool}:
            return found
        known = {each for node in cluster.nodes for each in (node.name, node.pool) if each}
        raise KubegenError(f"there is no node or pool {name!r}", suggest(name, sorted(known)))

    chosen = set().union(*map(named, names)) if names else {node.name for node in cluster.nodes}
    chosen = chosen.difference(*map(named, without))
    if not chosen:
        raise KubegenError("no node is left to work on", "Leave fewer out.")
    return [node for node in cluster.nodes if node.name in chosen]


def refuse_k3s(cluster: Cluster, reason: str) -> None:
    if cluster.spec.is_k3s:
        raise KubegenError("this command is not for k3s, which runs its own etcd", reason)
