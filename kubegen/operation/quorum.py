"""Work out who votes in etcd, and whom the quorum needs."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

from kubegen.operation.probe import Machine
from kubegen_node.etcd.client import Member


@dataclass(frozen=True)
class Quorum:
    voters: frozenset[str]
    healthy: frozenset[str]
    """These voters were seen to work. One that SSH does not reach counts as down."""
    members: tuple[Member, ...] = ()
    cluster_id: str | None = None
    split: tuple[tuple[str, ...], ...] = ()
    """These are the nodes of each cluster, if there are several. All else is then about the largest."""

    @classmethod
    def among(cls, machines: Collection[Machine]) -> Self:
        if clusters := _clusters(machine for machine in machines if machine.members):
            witness = next((machine for machine in clusters[0] if machine.etcd), clusters[0][0])
            names = tuple(tuple(machine.name for machine in cluster) for cluster in clusters)
            voters = frozenset(member.name or member.id for member in witness.members if not member.learner)
            cluster_id, split = witness.etcd.cluster_id if witness.etcd else None, names if names[1:] else ()
            return cls(voters, voters & set(names[0]), witness.members, cluster_id, split)
        # An embedded etcd may give no list, but an API server is ready only while its member has a quorum.
        voters = frozenset(machine.name for machine in machines if machine.has_data or machine.error)
        return cls(voters, voters & {machine.name for machine in machines if machine.api_ready})

    @property
    def stands(self) -> bool:
        return bool(self.healthy)

    @property
    def needed(self) -> int:
        return len(self.voters) // 2 + 1

    def needs(self, name: str) -> bool:
        """Return whether this member's restart would end the quorum. A sole member has no other way."""
        return name in self.healthy and len(self.voters) > 1 and len(self.healthy) - 1 < self.needed

    def excludes(self, machine: Machine) -> bool:
        """Return whether this machine's data are those of no member."""
        if not self.members or machine.members:
            return False
        if machine.etcd and self.cluster_id:
            # An embedded etcd gets the same id each time it is restored on one machine.
            ids = {member.id for member in self.members}
            return machine.etcd.cluster_id != self.cluster_id or machine.etcd.id not in ids
        # A member that starts without a quorum answers nobody. One that is just joining has no name yet.
        listed = any(member.name in (machine.name, "") for member in self.members)
        return machine.node.runs_etcd and machine.has_data and not listed

    def joined_by(self, name: str) -> Self:
        return replace(self, voters=self.voters | {name}, healthy=self.healthy | {name})

    def left_by(self, name: str) -> Self:
        return replace(self, voters=self.voters - {name}, healthy=self.healthy - {name})

    def __str__(self) -> str:
        down = ", ".join(sorted(self.voters - self.healthy))
        return f"{len(self.healthy)} of {len(self.voters)} members work" + (f" (not {down})" if down else "")


def _clusters(machines: Iterable[Machine]) -> list[list[Machine]]:
    """Group members that each reach a quorum by their cluster, with the largest first."""
    groups: list[list[Machine]] = []
    for machine in machines:
        if own := next((group for group in groups if _are_together(group[0], machine)), None):
            own.append(machine)
        else:
            groups.append([machine])
    return sorted(groups, key=len, reverse=True)


def _are_together(one: Machine, other: Machine) -> bool:
    # The cluster's id is not enough: a member that starts anew at its old address may get the old one.
    if one.etcd and other.etcd and one.etcd.cluster_id != other.etcd.cluster_id:
        return False
    shared = {member.id for member in one.members} & {member.id for member in other.members}
    own = {member.id for machine in (one, other) for member in machine.members if member.name == machine.name}
    return bool(shared) and own <= shared
