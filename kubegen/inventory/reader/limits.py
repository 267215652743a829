"""How large an inventory may be: with every file that it names, and written out for every node."""

from dataclasses import dataclass

MAX_VALUES = 1_000_000
MAX_OUTPUT_VALUES = 2_000_000
# Long text weighs more than one value, or aliases could multiply it freely.
BYTES_PER_VALUE = 64


@dataclass
class Budget:
    """The values read so far, with their aliases expanded. A file that is named twice counts twice."""

    values: int = 0

    @property
    def spent(self) -> bool:
        return self.values > MAX_VALUES


def weight(tree: object, known: dict[int, int] | None = None) -> int:
    """Its values with their aliases expanded, though each alias is walked only once."""
    if not isinstance(tree, dict | list):
        return 1 + len(str(tree)) // BYTES_PER_VALUE
    known = {} if known is None else known
    if id(tree) not in known:
        parts = (*tree, *tree.values()) if isinstance(tree, dict) else tree
        known[id(tree)] = 1 + sum(weight(part, known) for part in parts)
    return known[id(tree)]
