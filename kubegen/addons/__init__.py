"""The presets, one in each file. A file's name is its key under `addons`, which its class describes."""

from typing import Any

from kubegen.addons.base import Preset
from kubegen.inventory.types.section import Section, extended, key
from kubegen.inventory.types.values import Bool
from kubegen.support import plugins

PRESETS: dict[str, type[Preset]] = {
    name: found
    for name in plugins.modules(__name__)
    if (found := plugins.subclass(f"{__name__}.{name}", Preset))
}
_KEYS: dict[str, Any] = {name: (each, key(each, each.__doc__ or "")) for name, each in PRESETS.items()}


@extended(**_KEYS)
class Addons(Section):
    coredns: Bool = key(True, "`false` leaves DNS to you.")

    def presets(self) -> dict[str, Preset]:
        """All of them, on or off, by their keys as they are written."""
        return {written: getattr(self, name) for written, name in self.spellings().items() if name in PRESETS}
