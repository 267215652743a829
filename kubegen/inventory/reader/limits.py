"""Limit an inventory's size, both with every file that it names and written out for every node."""

from dataclasses import dataclass

MAX_VALUES = 1_000_000
MAX_OUTPUT_VALUES = 2_000_000
# Long text weighs more than one value, or aliases could multiply it freely.
BYTES_PER_VALUE = 64
TOO_LARGE = (
    f"written out for every node, this makes more than {MAX_OUTPUT_VALUES:,} values",
    "Put what is large into a Nix file, and name that under `modules`.",
)


@dataclass
class Budget:
    """This counts the values read so far, with aliases expanded. A file that is named twice counts twice."""

    values: int = 0

    @property
    def spent(self) -> bool:
        return self.values > MAX_VALUES


def weight(tree: object, known: dict[int, int] | None = None) -> int:
    """Count a tree's values with their aliases expanded, but walk each alias only once."""
    if not isinstance(tree, dict | list):
        return 1 + len(str(tree)) // BYTES_PER_VALUE
    known = {} if known is None else known
    if id(tree) not in known:
        parts = (*tree, *tree.values()) if isinstance(tree, dict) else tree
        known[id(tree)] = 1 + sum(weight(part, known) for part in parts)
    return known[id(tree)]
