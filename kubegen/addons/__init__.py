"""Each file here is one preset. Its name is its key under `addons`, and its class describes that key."""

from typing import Any

from kubegen.cluster.presets import Preset
from kubegen.inventory.sections import addons
from kubegen.inventory.types.section import extended, key
from kubegen.support import plugins

PRESETS: dict[str, type[Preset]] = {
    name: preset
    for name in plugins.names(__name__)
    if (preset := plugins.subclass(f"{__name__}.{name}", Preset))
}
_KEYS: dict[str, Any] = {
    name: (preset, key(preset, preset.__doc__ or "")) for name, preset in PRESETS.items()
}
Addons = extended(addons.Addons, **_KEYS)
