"""What a rollout can do to one node. A step is a list of these."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from kubegen.cluster import Node
from kubegen.operate.keys import delivery
from kubegen.operate.operation import Operation
from kubegen.remote import rebuild
from kubegen.remote.preview import Preview
from kubegen.remote.ssh import Host


@dataclass
class Target:
    """A node in a rollout, and how far that has come."""

    operation: Operation
    node: Node
    timeout: float
    cordoned: bool = False
    """By kubegen, in this run or an earlier one."""
    state: str = "not touched"

    @property
    def host(self) -> Host:
        return self.operation.host(self.node)

    def say(self, line: str) -> None:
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

    @abstractmethod
    def run(self, target: Target) -> None:
        """It must be safe to repeat, since an interrupted rollout is resumed by running it again."""

    def finish(self, target: Target) -> None:  # noqa: B027 (most have nothing left to do)
        """Called once the node is healthy and Ready."""

    def undo(self, target: Target) -> bool:
        """Called when this action or a later one has failed. False: the earlier ones must stay, too."""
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
class PushKeys(Action):
    files: Mapping[str, bytes]
    changed: frozenset[str]

    @property
    def idle(self) -> bool:
        return not self.changed

    def describe(self) -> str:
        return f"push keys ({len(self.changed)} changed)" if self.changed else "keep keys"

    def run(self, target: Target) -> None:
        target.say("pushing keys" if self.changed else "keys are up to date")
        target.state = "push of keys not finished"
        for line in delivery.push(target.operation.keyring.store, target.host, self.files):
            target.say(line)
        target.state = "has its keys"

    def undo(self, target: Target) -> bool:
        """A node has the old set or the new one, whole, and works with either."""
        return True


@dataclass(frozen=True)
class Switch(Action):
    preview: Preview
    flake: Path
    arguments: Sequence[str] = ()

    starts_system = True

    def describe(self) -> str:
        return "switch"

    def run(self, target: Target) -> None:
        target.say("switching")
        target.state = "has its keys; switch not finished"
        target.operation.require_lock()
        rebuild.switch(self.flake, target.host, self.arguments, target.say)
        target.state = "switched"
