"""Hold one preset in each file. Its name is its key under `addons`, and its class describes that key."""

from typing import Any

from kubegen.cluster.presets import Preset
from kubegen.inventory.sections import workloads
from kubegen.inventory.types.section import extended, key
from kubegen.support import plugins

_CLASSES = {name: plugins.subclass(f"{__name__}.{name}", Preset) for name in plugins.names(__name__)}
PRESETS: dict[str, type[Preset]] = {name: cls for name, cls in _CLASSES.items() if cls}
_KEYS: dict[str, Any] = {name: (cls, key(cls, cls.__doc__ or "")) for name, cls in PRESETS.items()}
Addons = extended(workloads.Addons, **_KEYS)
