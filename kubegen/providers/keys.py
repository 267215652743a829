"""What the inventory keys of every provider have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, ClassVar, Self

from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.values import Domain, matching, scalar

if TYPE_CHECKING:
    from kubegen.cluster import Node

ProviderName = Annotated[str, scalar(matching(r"[^\x00-\x1f]+", "a name", "Give one line of text."))]

_UNVERIFIED = "The provider's certificate is always verified. Add its CA to the system's trust store."


def refusals(where: str, *credentials: str) -> dict[str, str]:
    """For a section's `refused`."""
    reason = f"Credentials do not belong in the inventory. OpenTofu reads them from {where}."
    return dict.fromkeys(credentials, reason) | {"insecure": _UNVERIFIED}


class MachineKeys(Section):
    """The keys that a provider adds to every node's `machine`."""

    required: ClassVar[tuple[str, ...]] = ()
    """Those that it cannot do without. Any level may give them, so each field still has a default."""

    @classmethod
    def of(cls, node: Node) -> Self:
        return node.settings.machine if isinstance(node.settings.machine, cls) else cls()


class ProviderKeys(Section):
    """The keys under `provider.<folder>`. A subclass's docstring describes that key."""

    machine: ClassVar[type[MachineKeys]]


class DnsKeys(Section):
    """The keys under `dns.<folder>`. A subclass's docstring describes that key."""

    domain: Domain = key(..., "The zone, which must exist and hold `apiServer.endpoint`.")
