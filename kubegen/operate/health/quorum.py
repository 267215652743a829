"""Who votes in etcd, and whom the quorum needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from kubegen.remote.probe import Machine, Member


@dataclass(frozen=True)
class Quorum:
    voters: frozenset[str]
    healthy: frozenset[str]
    """The voters that were seen to work. One that SSH does not reach counts as down."""
    members: tuple[Member, ...] = ()
    cluster_id: str | None = None

    @classmethod
    def of(cls, seen: Mapping[str, Machine]) -> Self:
        machines = [machine for machine in seen.values() if machine.node.runs_etcd]
        if witness := next((machine for machine in machines if machine.members and machine.etcd), None):
            assert witness.etcd
            voters = frozenset(each.name or each.id for each in witness.members if not each.learner)
            healthy = voters & {machine.name for machine in machines if machine.members}
            return cls(voters, healthy, witness.members, witness.etcd.cluster_id)
        # An embedded etcd cannot be asked, but an API server is ready only while its member has a quorum.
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
        if not self.members:
            return False
        if machine.etcd:
            return machine.etcd.cluster_id != self.cluster_id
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
