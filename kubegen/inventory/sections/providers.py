"""Define what the keys of all providers share. Each folder in `kubegen.providers` adds its own."""

from typing import Annotated, Any, ClassVar, Self

from kubegen.inventory.sections.node import NodeSettings
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Domain, matching

ProviderName = Annotated[str, matching(r"[^\x00-\x1f]+", "a name", "Give one line of text.")]

_UNVERIFIED = "The provider's certificate is always verified. Add its CA to the system's trust store."


def refusals(where: str, *credentials: str) -> dict[str, str]:
    """Return the entries of a section's `refused` for credentials, which OpenTofu reads from `where`."""
    reason = f"Credentials do not belong in the inventory. OpenTofu reads them from {where}."
    return dict.fromkeys(credentials, reason) | {"insecure": _UNVERIFIED}


class MachineKeys(Section):
    """A provider adds these keys to every node's `machine`."""

    required: ClassVar[tuple[str, ...]] = ()
    """It cannot do without these. Any level may give them, so each field still has a default."""

    @classmethod
    def of(cls, settings: NodeSettings) -> Self:
        return settings.machine if isinstance(settings.machine, cls) else cls()


class ProviderKeys(Section):
    """These keys stand under `provider.<folder>`. A subclass's docstring describes that key."""

    machine: ClassVar[type[MachineKeys]]


class DnsKeys(Section):
    """These keys stand under `dns.<folder>`. A subclass's docstring describes that key."""

    domain: Domain = key(..., "The zone, which must exist and hold `apiServer.endpoint`.")


class OneOf(Section):
    """`kubegen.loading` gives a subclass one key for each provider, or for each DNS service."""

    def chosen(self) -> dict[str, Any]:
        """Return the keys that are given, by the names of their providers' folders."""
        return {name: keys for name in self.field_names().values() if (keys := getattr(self, name))}
