"""What a rollout can do to one node. A step is a list of these."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from kubegen.cluster import Node
from kubegen.deploy.trial import Trial
from kubegen.errors import Problem
from kubegen.etcd import joining
from kubegen.operation import barring, delivery
from kubegen.operation.context import Operation
from kubegen.ssh.host import Host
from kubegen_node.etcd.client import Member


@dataclass
class Target:
    """A node in a rollout, and how far that has come."""

    operation: Operation
    node: Node
    timeout: float
    cordoned: bool = False
    """By kubegen, in this run or an earlier one."""
    state: str = "not touched"
    doing: str = ""
    """The last that was said of it, while its step runs."""
    done: bool = False
    trial: Trial | None = None
    """That of a system which has not been confirmed."""
    boot_id: str | None = None
    """Set once it has rebooted."""
    excerpt: str = ""
    """After a failure, the last lines of the units that did not work."""
    notes: list[Problem] = field(default_factory=list)

    @property
    def host(self) -> Host:
        return self.operation.host(self.node)

    def require_trial(self) -> None:
        """The node may have given its new system up, and be healthy on the old one."""
        if self.trial and (problem := self.trial.problem()):
            raise problem

    def say(self, line: str) -> None:
        self.doing = line
        self.operation.say(f"{self.node.name}: {line}")


class Action(ABC):
    starts_system: ClassVar[bool] = False
    """It starts a system on the node, which must then become healthy and Ready, whatever it was before."""

    @property
    def idle(self) -> bool:
        """Whether it is known to change nothing."""
        return False

    @abstractmethod
    def describe(self) -> str:
        """A few words for the plan."""

    def prepare(self, target: Target) -> None:  # noqa: B027 (most need nothing)
        """Called before any action of the step runs. It changes nothing that would have to be undone."""

    @abstractmethod
    def run(self, target: Target) -> None:
        """It must be safe to repeat, since an interrupted rollout is resumed by running it again."""

    def confirm(self, target: Target) -> None:  # noqa: B027 (most hold from the start)
        """Called once the node has passed its checks, to make the change last."""

    def finish(self, target: Target) -> None:  # noqa: B027 (most have nothing left to do)
        """Called after that, once its Node is Ready."""

    def undo(self, target: Target) -> bool:
        """Called when this action, a later one or the checks fail. False: the earlier ones must stay, too."""
        return False


class Uncordon(Action):
    """Lifts the cordon that an earlier run has left."""

    def describe(self) -> str:
        return "uncordon"

    def run(self, target: Target) -> None:
        """The cordon stays until the node is Ready."""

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
        target.say("draining")
        target.cordoned, target.state = True, "drain not finished"
        target.operation.api.drain(target.node.name, target.timeout)

    def undo(self, target: Target) -> bool:
        if not self.resumed:
            self.finish(target)
        return not self.resumed


@dataclass(frozen=True)
class Readmit(Action):
    """For a node whose machine may be another than the one that the cluster knows."""

    lost: Member | None

    def describe(self) -> str:
        return "replace its etcd member" if self.lost else "let it rejoin"

    def run(self, target: Target) -> None:
        target.say("replacing its etcd member" if self.lost else "admitting it again")
        joining.forget_machine(target.operation, target.node.name, self.lost, target.timeout)

    def undo(self, target: Target) -> bool:
        """What the cluster has dropped served no machine, or is told to it again."""
        return True


class Unbar(Action):
    """For a node that was removed while its machine did not answer."""

    def describe(self) -> str:
        return "let it register again"

    def run(self, target: Target) -> None:
        barring.lift(target.operation.api, target.node.name)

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
        target.say("pushing keys" if self.changed else "keys are up to date")
        target.state = "push of keys not finished"
        if self.join_only:
            joining.keep_from_founding(target.host)
        for line in delivery.push(target.operation.keyring.store, target.host, self.files):
            target.say(line)
        target.state = "has its keys"

    def undo(self, target: Target) -> bool:
        """A node has the old set or the new one, whole, and works with either."""
        return True
