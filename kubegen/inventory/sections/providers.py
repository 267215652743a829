"""Where OpenTofu makes machines and records. Each folder under providers/ brings its own key."""

from collections.abc import Mapping
from typing import Any

from kubegen import providers
from kubegen.inventory.types.section import Section, extended, key


def _optional(sections: Mapping[str, type[Section]]) -> dict[str, Any]:
    return {name: (each | None, key(None, each.__doc__ or "")) for name, each in sections.items()}


class _OneOf(Section):
    def chosen(self) -> dict[str, Any]:
        return {name: keys for name in self.spellings().values() if (keys := getattr(self, name))}


@extended(**_optional(providers.MACHINES))
class Providers(_OneOf):
    pass


@extended(**_optional(providers.DNS))
class DnsServices(_OneOf):
    pass
