"""One folder for each service at which OpenTofu makes machines or DNS records.

A folder's keys.py holds its part of the inventory, and is always loaded. Its provider.py holds what it
does, and is loaded when an inventory names it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from kubegen.providers.base import DnsService, Provider
from kubegen.providers.keys import DnsKeys, ProviderKeys
from kubegen.support import plugins

if TYPE_CHECKING:
    from kubegen.inventory.sections.spec import Spec


def _keys(base: type) -> dict[str, Any]:
    found = {name: plugins.subclass(f"{__name__}.{name}.keys", base) for name in plugins.packages(__name__)}
    return {name: keys for name, keys in found.items() if keys}


MACHINES: dict[str, type[ProviderKeys]] = _keys(ProviderKeys)
DNS: dict[str, type[DnsKeys]] = _keys(DnsKeys)


def name_in(spec: Spec) -> str | None:
    """None unless the inventory names exactly one provider."""
    given = list(spec.provider.chosen() if spec.provider else ())
    return given[0] if len(given) == 1 else None


def of(spec: Spec) -> Provider:
    if (name := name_in(spec)) is None:
        return Provider()
    found: Provider = plugins.subclass(f"{__name__}.{name}.provider", Provider)(getattr(spec.provider, name))
    return found


def dns_of(spec: Spec) -> DnsService | None:
    for name, keys in spec.dns.chosen().items() if spec.dns else ():
        found: DnsService = plugins.subclass(f"{__name__}.{name}.provider", DnsService)(keys)
        return found
    return None
