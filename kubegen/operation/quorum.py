"""Who votes in etcd, and whom the quorum needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from kubegen.operation.probe import Machine
from kubegen_node.etcd.client import Member


@dataclass(frozen=True)
class Quorum:
    voters: frozenset[str]
    healthy: frozenset[str]
    """The voters that were seen to work. One that SSH does not reach counts as down."""
    members: tuple[Member, ...] = ()
    cluster_id: str | None = None
    split: tuple[tuple[str, ...], ...] = ()
    """The nodes of each cluster, if they are several. All else here is then about the largest."""

    @classmethod
    def of(cls, seen: Mapping[str, Machine]) -> Self:
        machines = [machine for machine in seen.values() if machine.node.runs_etcd]
        if clusters := _clusters(machine for machine in machines if machine.members):
            witness = next((machine for machine in clusters[0] if machine.etcd), clusters[0][0])
            names = tuple(tuple(machine.name for machine in each) for each in clusters)
            voters = frozenset(each.name or each.id for each in witness.members if not each.learner)
            cluster_id = witness.etcd.cluster_id if witness.etcd else None
            return cls(
                voters, voters & set(names[0]), witness.members, cluster_id, names if names[1:] else ()
            )
        # Where an embedded etcd gives no list: an API server is ready only while its member has a quorum.
        voters = frozenset(machine.name for machine in machines if machine.has_data or machine.error)
        return cls(voters, voters & {machine.name for machine in machines if machine.api_ready})

    @property
    def stands(self) -> bool:
        return bool(self.healthy)

    @property
    def needed(self) -> int:
        return len(self.voters) // 2 + 1

    def needs(self, name: str) -> bool:
        """Whether the quorum would end with this member's restart. A sole member has no other way."""
        return name in self.healthy and len(self.voters) > 1 and len(self.healthy) - 1 < self.needed

    def excludes(self, machine: Machine) -> bool:
        """Whether this machine's data are those of no member."""
        if not self.members or machine.members:
            return False
        if machine.etcd and self.cluster_id:
            # An embedded etcd gets the same id each time it is restored on one machine.
            return machine.etcd.cluster_id != self.cluster_id or not self._lists(machine.etcd.id)
        # A member that starts without a quorum answers nobody. One that is just joining has no name yet.
        listed = any(member.name in (machine.name, "") for member in self.members)
        return machine.node.runs_etcd and machine.has_data and not listed

    def _lists(self, member_id: str) -> bool:
        return any(member.id == member_id for member in self.members)

    def joined_by(self, name: str) -> Self:
        return replace(self, voters=self.voters | {name}, healthy=self.healthy | {name})

    def left_by(self, name: str) -> Self:
        return replace(self, voters=self.voters - {name}, healthy=self.healthy - {name})

    def __str__(self) -> str:
        down = ", ".join(sorted(self.voters - self.healthy))
        return f"{len(self.healthy)} of {len(self.voters)} members work" + (f" (not {down})" if down else "")


def _clusters(machines: Iterable[Machine]) -> list[list[Machine]]:
    """Of members that each reach a quorum. The largest is first."""
    found: list[list[Machine]] = []
    for machine in machines:
        if own := next((each for each in found if _are_together(each[0], machine)), None):
            own.append(machine)
        else:
            found.append([machine])
    return sorted(found, key=len, reverse=True)


def _are_together(one: Machine, other: Machine) -> bool:
    """The cluster's id is not enough: a member that starts anew at its old address may get the old one."""
    if one.etcd and other.etcd and one.etcd.cluster_id != other.etcd.cluster_id:
        return False
    shared = {member.id for member in one.members} & {member.id for member in other.members}
    own = {member.id for machine in (one, other) for member in machine.members if member.name == machine.name}
    return bool(shared) and own <= shared
