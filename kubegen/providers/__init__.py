"""Hold a folder for each service at which OpenTofu makes machines or DNS records.

Its keys.py, its part of the inventory, is always loaded. Its provider.py only when an inventory names it.
"""

from typing import Any

from kubegen.inventory.sections.providers import DnsKeys, ProviderKeys
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.section import Section
from kubegen.providers.base import DnsService, Provider
from kubegen.support import plugins


def _keys(base: type) -> dict[str, Any]:
    folders = plugins.names(__name__, folders=True)
    return {name: keys for name in folders if (keys := plugins.subclass(f"{__name__}.{name}.keys", base))}


MACHINES: dict[str, type[ProviderKeys]] = _keys(ProviderKeys)
DNS: dict[str, type[DnsKeys]] = _keys(DnsKeys)


def of(spec: Spec) -> Provider:
    name = spec.provider_name
    return _load(name, Provider, getattr(spec.provider, name)) if name else Provider()


def dns_of(spec: Spec) -> DnsService | None:
    chosen = spec.dns.chosen() if spec.dns else {}
    return next((_load(name, DnsService, keys) for name, keys in chosen.items()), None)


def _load(name: str, base: type, keys: Section) -> Any:
    return plugins.subclass(f"{__name__}.{name}.provider", base)(keys)
