"""By the file `epoch` in each set of keys, a node tells an older set from a newer one."""

from typing import NamedTuple, Self

FILE = "epoch"


class Epoch(NamedTuple):
    cluster: str
    number: int
    """This rises with each step of a rotation. A node refuses a lower one, or another digest for the same."""
    digest: str
    revision: int
    """This is when the node's files last changed, in milliseconds. An older set does not replace a newer one.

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
