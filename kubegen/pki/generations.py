"""Track which generation of each shared key is in use during a rotation. It does no I/O.

A key is never changed or deleted: a rotation adds a generation, and each step only rewrites this record.
"""

import json
from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field

from kubegen.cluster.lock import Stored

FILE = "generations.json"

Step = Literal["trust", "use", "drop"]


class Generations(Stored):
    epoch: int = Field(default=1, ge=1)  # rises with every change of this record that reaches the nodes
    use: dict[str, int] = Field(default={})  # these sign or encrypt; a key that is not named uses its first
    also: dict[str, tuple[int, ...]] = Field(default={})  # these are trusted, or decrypt, as well
    step: Step | None = None
    new: dict[str, int] = Field(default={})  # the rotation under way brings these in

    def dump(self) -> bytes:
        return (json.dumps(self.model_dump(mode="json"), indent=2) + "\n").encode()

    def of(self, key: str) -> int:
        return self.use.get(key, 1)

    def accepted(self, key: str) -> tuple[int, ...]:
        return self.of(key), *self.also.get(key, ())

    def accepting(self, key: str, generations: Iterable[int]) -> Self:
        others = tuple(sorted({*self.also.get(key, ()), *generations} - {self.of(key)}))
        return self.model_copy(update={"also": self.also | {key: others}})

    def begin_rotation(self, new: dict[str, int], cas: Iterable[str]) -> Self:
        """A new CA signs from the start, since the old one's key may be lost. Old leaves stay for now."""
        result = self._next(step="trust", new=new)
        for key, generation in new.items():
            result = result._using(key, generation) if key in cas else result.accepting(key, [generation])
        return result

    def advance(self) -> Self:
        if self.step == "trust":
            result = self._next(step="use")
            for key, generation in self.new.items():
                result = result._using(key, generation)
            return result
        if self.step == "use":
            return self._next(step="drop", also={k: v for k, v in self.also.items() if k not in self.new})
        return self.model_copy(update={"step": None, "new": {}})

    def revive(self, key: str, generations: Iterable[int]) -> Self:
        return self._next().accepting(key, generations)

    def _next(self, **changes: object) -> Self:
        return self.model_copy(update={"epoch": self.epoch + 1, **changes})

    def _using(self, key: str, generation: int) -> Self:
        return self.model_copy(update={"use": self.use | {key: generation}}).accepting(key, [self.of(key)])
