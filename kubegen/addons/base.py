"""What every preset has."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from kubegen.inventory.types.freeform import Data, Json
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Bool, Pinned
from kubegen.support.tables import Listener

if TYPE_CHECKING:
    from kubegen.cluster.model import Network, Node
    from kubegen.inventory.loading import Inventory
    from kubegen.inventory.sections.spec import Spec


class HelmRelease(NamedTuple):
    """A chart, which is installed under its own name."""

    name: str
    repository: str
    version: str
    namespace: str


class InK3s(NamedTuple):
    """k3s has this program packaged, under the release's name. kubegen then installs no chart."""

    runs_unasked: bool
    takes_values: bool


def opening(name: str, protocol: str, port: object, *sources: str) -> list[Listener]:
    """None for a value that is not a port."""
    number = re.fullmatch(r"(?:.*:)?([0-9]{1,5})", str(port))
    if not (number and 0 < int(number[1]) < 65536):
        return []
    return [Listener(name, protocol, (int(number[1]), int(number[1])), sources)]


class Preset(Section):
    """`true`, `false`, or a map, which turns it on."""

    shorthand: ClassVar[Json] = {"type": "boolean"}

    release: ClassVar[HelmRelease]
    in_k3s: ClassVar[InK3s | None] = None
    listeners: ClassVar[Sequence[Listener]] = ()
    """What every node with a kubelet opens for it."""

    enable: Bool | None = key(None, "Whether it runs.")
    version: Pinned | None = key(None, "Another version of the chart than the tested one.")
    values: Data = key({}, "Merged into the preset's values.")

    @classmethod
    def expand(cls, written: object) -> object:
        return {"enable": "true", **written} if isinstance(written, dict) else {"enable": written}

    def is_on(self, spec: Spec) -> bool:
        return bool(self.enable)

    def check(self, inventory: Inventory) -> None:
        """Reports what contradicts this preset to `inventory.source`."""

    def is_privileged(self) -> bool:
        """Whether its pods use the host, so that pod security must let everything into its namespace."""
        return False

    def openings(self) -> Sequence[Listener]:
        """`listeners`, as the user's values move them or add to them."""
        return self.listeners

    def value(self, path: str, default: Any = None) -> Any:
        """One of the user's values, by its path with dots."""
        found: Any = self.values
        for name in path.split("."):
            found = found.get(name) if isinstance(found, dict) else None
        return default if found is None else found

    def own_values(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> Json:
        """The chart's values, before the user's."""
        return {}
