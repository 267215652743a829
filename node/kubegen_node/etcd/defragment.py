"""Defragment the whole cluster from one member. No step needs a write, so all work while etcd is full.

The members' schedule runs this on a node. `kubegen etcd defragment` runs it on the operator's machine.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kubegen_node import files
from kubegen_node.etcd.client import Client, Status
from kubegen_node.process import Failed, Refusal

LOCK = Path("/run/kubegen-operation.lock")


@dataclass(frozen=True)
class Settings:
    name: str
    quota: int
    """It counts for etcd 3.5, which does not tell its own."""
    tight_percent: int
    disarm_percent: int


class StillFull(Refusal):
    """A member is too near its quota for writes to be let in again."""


def frees_enough(size: int, in_use: int, quota: int, tight_percent: int) -> bool:
    """Decide whether a defragmentation is worth holding the member up for."""
    free = size - in_use
    return free * 20 >= quota and (free * 2 >= size or size * 100 >= quota * tight_percent)


class Defragmentation:
    def __init__(self, settings: Settings, etcd: Client, say: Callable[[str], None] = print):
        self._settings, self._local, self._say = settings, etcd, say
        if not (members := etcd.members()):
            raise Refusal("This member is not part of a quorum.")
        self.names = sorted(member.name for member in members if member.name)
        self._clients = {
            member.name: etcd.at(member.client_urls[0]) for member in members if member.client_urls
        }
        found = {name: status for name in self._clients if (status := self._measure(name))}
        self.working = dict(sorted(found.items(), key=lambda item: item[1].leads))
        """It holds the members in their order, with the leader last."""
        self.away = [member.name or "a new member" for member in members if member.name not in found]
        self.alarms = etcd.call("alarm", "list")
        if "CORRUPT" in self.alarms:  # disarming would end every alarm
            raise Refusal("etcd has found a member with other data. `kubegen status` tells more.")

    def run(self, *, only_if_worthwhile: bool) -> None:
        if self.alarms or any(self._is_above(name, self._settings.tight_percent) for name in self.working):
            self._drop_history()
        for name, status in self.working.items():
            is_worthwhile = frees_enough(
                status.size, status.in_use, self._quota(name), self._settings.tight_percent
            )
            if self.alarms or is_worthwhile or not only_if_worthwhile:
                self._defragment(name)
            else:
                self._say(f"{name}: too little to free")
        if self.alarms:
            self._disarm()

    def _measure(self, name: str) -> Status | None:
        return self._clients[name].status() if self._clients[name].has_quorum() else None

    def _quota(self, name: str) -> int:
        return self.working[name].quota or self._settings.quota

    def _is_above(self, name: str, percent: int) -> bool:
        return self.working[name].size * 100 >= self._quota(name) * percent

    def _drop_history(self) -> None:
        """The API server does this every five minutes, but it needs a write for that."""
        revision = max(status.revision for status in self.working.values())
        try:
            self._local.call("--command-timeout=30m", "compaction", "--physical", str(revision))
        except Failed as error:
            if "has been compacted" not in str(error):
                raise Refusal(error.last_line) from None
        for name in self.working:  # that has waited for this member alone
            in_use = math.inf
            while (status := self._measure(name)) and status.in_use < in_use:
                self.working[name], in_use = status, status.in_use
                time.sleep(0.5)
        self._say("Dropped etcd's history, since the quota is near.")

    def _defragment(self, name: str) -> None:
        if not (before := self._measure(name)):
            raise Refusal(f"{name} no longer works.")
        try:
            self._clients[name].call("--command-timeout=30m", "defrag")
        except Failed as error:
            raise Refusal(f"Cannot defragment {name}: {error.last_line}") from None
        for _ in range(30):
            if after := self._measure(name):
                self.working[name] = after
                return self._say(
                    f"{name}: {_format_size(before.size)} before, {_format_size(after.size)} now"
                )
            time.sleep(1)
        raise Refusal(f"{name} does not work after its defragmentation, so the others are left as they are.")

    def _disarm(self) -> None:
        for name, status in self.working.items():
            if self._is_above(name, self._settings.disarm_percent):
                sizes = f"{_format_size(status.size)} of {_format_size(self._quota(name))}"
                raise StillFull(f"{name} still holds {sizes}, so writes stay off")
        self._local.call("alarm", "disarm")
        self._say("The alarm is disarmed, and etcd takes writes again.")


def main(settings: Settings) -> None:
    """Every member's timer runs this, and the first by name does the work.

    Each operator takes that member's lock too, so it serves the whole cluster.
    """
    etcd = Client()
    if Defragmentation(settings, etcd).names[0] != settings.name:
        return print("The first member by name does this for all.")
    with files.locked(LOCK):
        LOCK.write_text("the schedule in etcd.defragment\n")
        work = Defragmentation(settings, etcd)
        if work.away:
            raise Refusal(f"Not all members work ({' '.join(work.away)}), so none is held up.")
        return work.run(only_if_worthwhile=True)


def _format_size(size: int) -> str:
    return f"{math.ceil(size / 2**20)} MiB"
