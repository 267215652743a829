"""Ask the machines whether they share a link, where the pod network or the VIP needs one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubegen.errors import Problem, format_names
from kubegen.inventory.types.addresses import IP, Range
from kubegen.operation import Machine, Operation
from kubegen.ssh.host import script
from kubegen.support.waiting import parallel_map


class End(NamedTuple):
    machine: Machine
    address: IP
    link: frozenset[Range]
    """The interface that has this address reaches these ranges without a router."""

    def sees(self, address: IP) -> bool:
        return any(address in network for network in self.link)


def problems(operation: Operation) -> Iterator[Problem]:
    spec = operation.cluster.spec
    for family in operation.cluster.network.families if spec.cni == "routed" else ():
        ends = _ends(operation, family)
        if spec.network.tunnel == "vxlan":
            yield from _one_sided(ends)
        elif not spec.network.tunnel and (apart := _apart(operation, ends)):
            remedy = "Set `network.tunnel: vxlan`, or `wireguard`, for the pod network to cross routers."
            yield Problem(apart, remedy)
    for vip in spec.api_server.vip:
        planes = [end for end in _ends(operation, vip.version) if end.machine.node.is_control_plane]
        if apart := _apart(operation, planes):
            remedy = "A VIP needs one layer 2 network. Use `apiServer.endpoint`, with a balancer or DNS."
            yield Problem(f"{apart}, so they cannot share the VIP", remedy)


def notes(operation: Operation) -> Iterator[str]:
    spec = operation.cluster.spec
    if spec.cni == "routed" and spec.network.tunnel == "vxlan":
        links = _by_link(_ends(operation, operation.cluster.network.families[0]))
        if len(links) > 1:
            yield f"VXLAN joins {len(links)} links: {'; '.join(map(_named, links))}"
    for vip in spec.api_server.vip:
        planes = (end for end in _ends(operation, vip.version) if end.machine.node.is_control_plane)
        if elsewhere := [end for end in planes if end.link and not end.sees(vip)]:
            yield f"warning: the VIP {vip} is not on the link of {_named(elsewhere)}, so it needs a route"


def _ends(operation: Operation, family: int) -> list[End]:
    """List the machines, control planes first. One that has yet to get its address cannot tell."""
    machines = sorted(operation.machines.values(), key=lambda machine: not machine.node.is_control_plane)
    return [
        End(machine, address, machine.links[address])
        for machine in machines
        for address in machine.node.addresses
        if machine.node.runs_kubelet and address.version == family and address in machine.links
    ]


def _apart(operation: Operation, ends: Sequence[End]) -> str | None:
    # Two subnets may lie on one link, so where routes say no, the neighbour itself is asked.

    def answers(end: End) -> bool:
        host = operation.host(end.machine.node)
        return bool(host.run(script("neighbour"), str(end.address), str(ends[0].address)).strip())

    doubtful = [end for end in ends[1:] if not (end.sees(ends[0].address) and ends[0].sees(end.address))]
    if far := [end for end, near in zip(doubtful, parallel_map(answers, doubtful), strict=True) if not near]:
        return f"a router lies between {ends[0].machine.name} ({ends[0].address}) and {_named(far)}"
    return None


def _one_sided(ends: Sequence[End]) -> Iterator[Problem]:
    # Each node chooses the tunnel by its own routes, and both ends must choose alike.
    for link in _by_link(ends):
        for other in (other for other in ends if link[0].sees(other.address) and other.link != link[0].link):
            if blind := next((end for end in link if not other.sees(end.address)), None):
                names = blind.machine.name, other.machine.name
                message = "{0} has {1} on its link, but {1} reaches {0} through a router".format(*names)
                yield Problem(message, "Give both the same prefix length in their own configuration.")
                return


def _by_link(ends: Sequence[End]) -> list[list[End]]:
    groups: dict[object, list[End]] = {}
    for end in ends:
        own = frozenset(network for network in end.link if end.address in network)
        groups.setdefault(own or end.address, []).append(end)
    return list(groups.values())


def _named(ends: Sequence[End]) -> str:
    return format_names([end.machine.name for end in ends], 5)
