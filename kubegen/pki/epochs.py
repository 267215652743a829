"""The file `epoch` in each node's set, by which a node tells an older set from a newer one."""

from typing import NamedTuple, Self

FILE = "epoch"


class Epoch(NamedTuple):
    cluster: str
    number: int
    """Rises with each step of a rotation. A node refuses a lower one, and the same with another digest."""
    digest: str
    revision: int
    """When this node's files last changed, in milliseconds. An older ciphertext does not replace a newer set.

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
