"""Make OpenStack's security groups from the table that the hosts' firewalls read.

Each role has a group, and rules name no nodes. So a new node changes no rule, and a quota of ten is enough.
"""

import re
from collections.abc import Iterable, Iterator
from ipaddress import ip_network
from typing import NamedTuple

from kubegen.cluster import Cluster, Node, machines, ports
from kubegen.inventory.types.addresses import Range
from kubegen.providers.openstack.keys import OpenStack
from kubegen.providers.tofu import Expression, File, label

_GROUP = "openstack_networking_secgroup_v2"
_ALL_PORTS = (1, 65535)
_ANYWHERE: dict[int, Range] = {4: ip_network("0.0.0.0/0"), 6: ip_network("::/0")}


class Peers(NamedTuple):
    """These are the members of a group, in one family."""

    group: str
    version: int

    def __str__(self) -> str:
        return f"{self.group}_ipv{self.version}"


Sources = dict[str, list[Range | Peers]]


class Rule(NamedTuple):
    protocol: str | None
    ports: tuple[int, int] | None
    source: Range | Peers

    @property
    def label(self) -> str:
        span = "-".join(map(str, dict.fromkeys(self.ports or ())))
        words = filter(None, (self.protocol or "all", span, "from", str(self.source)))
        return re.sub(r"[.:/]", "-", "_".join(words))


def add(tofu: File, cluster: Cluster, cloud: OpenStack) -> dict[str, list[Expression]]:
    """Add the groups and their rules, and return each node's groups."""
    usual = _sources(cluster, cloud)
    # These are sets, since OpenStack refuses a rule that its group already has.
    rules: dict[str, set[Rule]] = {}
    memberships = {}
    for node in cluster.nodes:
        # Without a kubelet it has no route to the pods, which therefore come with their node's address.
        sources = usual if node.runs_kubelet else usual | {"pods": usual["nodes"]}
        groups = {_role(node): _role_rules(cluster, cloud, node, sources)}
        if node.settings.firewall.allow:
            groups[f"allow_{_level(cluster, node)}"] = _own_rules(node, sources)
        for group, own in groups.items():
            rules.setdefault(group, set()).update(own)
        memberships[node.name] = [Expression(f"{_GROUP}.{group}") for group in groups]
    for group in sorted(rules):
        # Neutron deletes no group that a port is in, and only this has the ports leave it first.
        tofu.resource(
            _GROUP, group, name=f"{cluster.name}-{group}", lifecycle={"create_before_destroy": True}
        )
        for rule in sorted(rules[group], key=lambda rule: rule.label):
            _add_rule(tofu, group, rule)
    return memberships


def _role(node: Node) -> str:
    if node.role == "worker" and node.runs_etcd:
        return "worker-with-etcd"
    return "control-plane-without-etcd" if node.is_control_plane and not node.runs_etcd else node.role


def _level(cluster: Cluster, node: Node) -> str:
    """Name the level that gives the node's `firewall.allow`. Lists replace, so all its nodes share it."""
    spec = cluster.spec
    levels = {label(node): spec.nodes.get(node.name), f"pool_{node.pool}": spec.pools.get(node.pool or "")}
    return next((name for name, level in levels.items() if level and level.firewall.allow), "defaults")


def _sources(cluster: Cluster, cloud: OpenStack) -> Sources:
    def peers(nodes: Iterable[Node]) -> list[Range | Peers]:
        return [Peers(role, cidr.version) for role in set(map(_role, nodes)) for cidr in cloud.subnet]

    return {
        "anywhere": [_ANYWHERE[cidr.version] for cidr in cloud.subnet],
        "nodes": [*cloud.subnet],
        "control-planes": peers(cluster.control_planes),
        "etcd-members": peers(cluster.etcd_members),
        # On an overlay, a pod's packets arrive with its node's address.
        "pods": [*cluster.network.pods] if cluster.spec.cni == "routed" else [*cloud.subnet],
    }


def _role_rules(cluster: Cluster, cloud: OpenStack, node: Node, sources: Sources) -> Iterator[Rule]:
    trusted = [*cloud.allow_from, *sources["nodes"]]
    for port in machines.ssh_ports(node):
        yield from (Rule("tcp", (port, port), source) for source in trusted)
    for subnet in cloud.subnet:
        yield Rule("icmp" if subnet.version == 4 else "ipv6-icmp", None, subnet)
    for opening in ports.opened(cluster, node):
        usual = [source for name in opening.sources for source in sources[name]]
        admitted = trusted if opening.name == "api" else usual
        yield from (Rule(opening.protocol, opening.ports, source) for source in admitted)
    if node.runs_kubelet and cluster.spec.cni in ("routed", "none"):
        # A rule cannot tell packets for the node's pods from those for the node, and the ports of a pod
        # network of the user's own are unknown. The host's firewall still tells them apart.
        yield from (Rule(None, None, source) for source in (*sources["nodes"], *sources["pods"]))


def _own_rules(node: Node, sources: Sources) -> Iterator[Rule]:
    for opening in node.settings.firewall.allow:
        for written in opening.sources or ["anywhere"]:
            admitted = sources[written] if isinstance(written, str) else [written]
            yield from (Rule(opening.protocol, opening.port, source) for source in admitted)


def _add_rule(tofu: File, group: str, rule: Rule) -> None:
    # Neutron stores the whole range as none, which every plan would take for a change.
    ports = None if rule.ports == _ALL_PORTS else rule.ports
    source, (first, last) = rule.source, ports or (None, None)
    tofu.resource(
        "openstack_networking_secgroup_rule_v2",
        f"{group}_{rule.label}",
        security_group_id=Expression(f"{_GROUP}.{group}.id"),
        direction="ingress",
        ethertype=f"IPv{source.version}",
        protocol=rule.protocol,
        port_range_min=first,
        port_range_max=last,
        remote_group_id=Expression(f"{_GROUP}.{source.group}.id") if isinstance(source, Peers) else None,
        remote_ip_prefix=None if isinstance(source, Peers) else source,
    )
