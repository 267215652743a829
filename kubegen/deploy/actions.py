"""Define what a rollout can do to one node. A step is a list of these actions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from kubegen.cluster import Node
from kubegen.deploy.trial import Trial
from kubegen.errors import Problem
from kubegen.etcd import joining
from kubegen.operation import Operation, blocking, delivery
from kubegen.ssh.host import Host
from kubegen_node.etcd.client import Member


@dataclass
class Target:
    operation: Operation
    node: Node
    timeout: float
    cordoned: bool = False
    """kubegen has cordoned it, in this run or an earlier one."""
    state: str = "not touched"
    doing: str = ""
    """This is the last line that was logged for it, while its step runs."""
    done: bool = False
    trial: Trial | None = None
    """It is set while a new system has not been confirmed."""
    boot_id: str | None = None
    """It is set once the node has rebooted."""
    excerpt: str = ""
    """After a failure, this has the last lines of the units that did not work."""
    notes: list[Problem] = field(default_factory=list)

    @property
    def host(self) -> Host:
        return self.operation.host(self.node)

    def require_trial(self) -> None:
        """Raise if the node has given its new system up, since it may be healthy on the old one."""
        if self.trial and (problem := self.trial.problem()):
            raise problem

    def log(self, line: str) -> None:
        self.doing = line
        self.operation.log(f"{self.node.name}: {line}")


class Action(ABC):
    starts_system: ClassVar[bool] = False
    """It starts a system on the node, which must then become healthy and Ready, whatever it was before."""

    @property
    def idle(self) -> bool:
        return False

    @abstractmethod
    def describe(self) -> str:
        """Return a few words for the plan."""

    def prepare(self, target: Target) -> None:  # noqa: B027 (most need nothing)
        """Get ready, before any action of the step runs. Change nothing that would have to be undone."""

    @abstractmethod
    def run(self, target: Target) -> None:
        """Do the work. It must be safe to repeat, since an interrupted rollout is run again."""

    def confirm(self, target: Target) -> None:  # noqa: B027 (most hold from the start)
        """Make the change last, once the node has passed its checks."""

    def finish(self, target: Target) -> None:  # noqa: B027 (most have nothing left to do)
        """Do what is left after `confirm`, once the Node is Ready."""

    def undo(self, target: Target) -> bool:
        """Go back, after this action, a later one or a check failed. Return False to keep earlier ones."""
        return False


class Uncordon(Action):
    """This lifts the cordon that an earlier run has left."""

    def describe(self) -> str:
        return "uncordon"

    def run(self, target: Target) -> None:
        """Do nothing, since the cordon stays until the node is Ready."""

    def finish(self, target: Target) -> None:
        target.operation.api.release(target.node.name)
        target.cordoned = False


@dataclass(frozen=True)
class Drain(Uncordon):
    resumed: bool = False
    """An earlier run drained the node, and may have left it half switched."""

    def describe(self) -> str:
        return "drain"

    def run(self, target: Target) -> None:
        target.log("draining")
        target.cordoned, target.state = True, "drain not finished"
        target.operation.api.drain(target.node.name, target.timeout)

    def undo(self, target: Target) -> bool:
        if not self.resumed:
            self.finish(target)
        return not self.resumed


@dataclass(frozen=True)
class Readmit(Action):
    """This is for a node whose machine may be another than the one that the cluster knows."""

    lost: Member | None

    def describe(self) -> str:
        return "replace its etcd member" if self.lost else "let it rejoin"

    def run(self, target: Target) -> None:
        target.log("replacing its etcd member" if self.lost else "admitting it again")
        joining.forget_machine(target.operation, target.node.name, self.lost, target.timeout)

    def undo(self, target: Target) -> bool:
        # What the cluster has dropped served no machine, or is told to it again.
        return True


class Unblock(Action):
    """This is for a node that was removed while its machine did not answer."""

    def describe(self) -> str:
        return "let it register again"

    def run(self, target: Target) -> None:
        blocking.unblock(target.operation.api, target.node.name)

    def undo(self, target: Target) -> bool:
        return True


@dataclass(frozen=True)
class PushKeys(Action):
    files: Mapping[str, bytes]
    changed: frozenset[str]
    join_only: bool = False
    """The keys would let the node start a cluster, which it must not do by itself."""

    @property
    def idle(self) -> bool:
        return not self.changed

    def describe(self) -> str:
        return f"push keys ({len(self.changed)} changed)" if self.changed else "keep keys"

    def run(self, target: Target) -> None:
        target.log("pushing keys" if self.changed else "keys are up to date")
        target.state = "push of keys not finished"
        if self.join_only:
            joining.keep_from_founding(target.host)
        for line in delivery.push(target.operation.keyring.store, target.host, self.files):
            target.log(line)
        target.state = "has its keys"

    def undo(self, target: Target) -> bool:
        # A node has the old set or the new one, whole, and works with either.
        return True
