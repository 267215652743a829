"""Ask many nodes one question, as many at once as the way to them allows."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from kubegen.cluster import Node
from kubegen.errors import KubegenError
from kubegen.ssh.host import Host, Unreachable
from kubegen.support.waiting import parallel_map

T = TypeVar("T")

AT_ONCE = 50  # Each question takes four open files, and macOS allows 256.


def ask_all(
    hosts: Sequence[Host], question: Callable[[Host], T], *, widely: bool = True
) -> list[tuple[Node, T | KubegenError]]:
    """Return each node with its answer, or with why there is none."""

    def ask(host: Host) -> tuple[Node, T | KubegenError]:
        try:
            return host.node, question(host)
        except KubegenError as error:
            return host.node, error

    direct = (host for host in hosts if widely and "ProxyCommand" not in host.settings)
    # The user's own config may name a jump host too, and its sshd drops connections when too many come.
    answers = [pair for pair in parallel_map(ask, direct, AT_ONCE) if not _was_dropped(pair[1])]
    done = {node.name for node, _ in answers}
    return answers + parallel_map(ask, (host for host in hosts if host.name not in done))


def _was_dropped(answer: object) -> bool:
    return isinstance(answer, Unreachable) and answer.was_dropped
