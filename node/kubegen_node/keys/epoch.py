"""Tell an older set of keys from a newer one, by the file `epoch` in each set.

`check FILE` fails for a set that this node must not use. `accept` does the same for the set in place, and
remembers its epoch. Keys that kubegen did not make have no such file, and pass.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from kubegen_node import files
from kubegen_node.process import Refusal

FILE = "epoch"


class Epoch(NamedTuple):
    cluster: str
    number: int
    """It rises with each step of a rotation. A node refuses a lower one, and the same with another digest."""
    digest: str
    revision: int
    """The node's files last changed at this millisecond. An older ciphertext does not replace a newer set.

    A counter would not do: two branches reach the same one, and it starts again for a node that returns.
    """

    @classmethod
    def parse(cls, content: bytes | None) -> Self | None:
        try:
            cluster, number, digest, revision = (content or b"").decode().split()
            return cls(cluster, int(number), digest, int(revision))
        except ValueError:
            return None

    def dump(self) -> bytes:
        return f"{' '.join(map(str, self))}\n".encode()

    def refuses(self, other: "Epoch") -> bool:
        diverged = other.number == self.number and other.digest != self.digest
        return other.cluster == self.cluster and (other.number < self.number or diverged)


@dataclass(frozen=True)
class Settings:
    key_dir: Path
    marks: Path
    """For each cluster, it has a file with the highest epoch that a service here has started with."""


def main(settings: Settings, verb: str, file: str = "") -> None:
    epoch = read(Path(file or settings.key_dir / FILE))
    require_current(settings, epoch)
    if verb == "accept" and epoch and epoch.number > _highest(settings, epoch).number:
        files.replace(_mark(settings, epoch), f"{epoch.number} {epoch.digest}\n")


def read(file: Path) -> Epoch | None:
    return Epoch.parse(files.read(file).encode())


def require_current(settings: Settings, epoch: Epoch | None) -> None:
    if epoch and (highest := _highest(settings, epoch)).refuses(epoch):
        raise Refusal(
            f"Refusing keys of epoch {epoch.number} ({epoch.digest}): "
            f"this node has reached {highest.number} ({highest.digest}). Update your checkout."
        )


def _highest(settings: Settings, epoch: Epoch) -> Epoch:
    number, digest = files.read(_mark(settings, epoch)).split() or ("0", "")
    return Epoch(epoch.cluster, int(number), digest, 0)


def _mark(settings: Settings, epoch: Epoch) -> Path:
    return settings.marks / epoch.cluster.rpartition("/")[2]
