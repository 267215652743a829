"""Read an inventory, with the keys of every add-on, provider and distribution."""

from collections.abc import Mapping
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, ClassVar, TypeVar, cast

from pydantic import create_model
from pydantic.json_schema import GenerateJsonSchema

from kubegen import addons, distributions, providers
from kubegen.cluster import Distribution
from kubegen.errors import KubegenError
from kubegen.inventory import attachments, loading
from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.host import MachineSettings
from kubegen.inventory.sections.node import NodeEntry, NodeSettings, Pool
from kubegen.inventory.sections.providers import OneOf
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import Json
from kubegen.inventory.types.section import Section, extended, key, retyped
from kubegen.inventory.types.values import Name, choice

T = TypeVar("T")


# The docstring is the JSON Schema's description.
class _WithPlugins(Spec):
    """A kubegen inventory."""

    machine_keys: ClassVar = {name: keys.machine for name, keys in providers.MACHINES.items()}

    def plugin(self, base: type[T]) -> T:
        if issubclass(base, Distribution):
            return cast(T, distributions.named(self.distribution))
        return cast(T, providers.of(self))

    @property
    def cni(self) -> str:
        return self.network.cni or distributions.named(self.distribution).pod_networks[0]


def _one_of(title: str, choices: Mapping[str, type[Section]]) -> Any:
    keys: Json = {name: (cls | None, key(None, cls.__doc__ or "")) for name, cls in choices.items()}
    return create_model(title, __base__=OneOf, **keys) | None


_MACHINE = extended(MachineSettings, *_WithPlugins.machine_keys.values()) | None
SPEC = retyped(
    _WithPlugins,
    distribution=Annotated[str, choice(*distributions.NAMES)],
    addons=addons.Addons,
    provider=_one_of("Providers", providers.MACHINES),
    dns=_one_of("DnsServices", providers.DNS),
    defaults=retyped(NodeSettings, machine=_MACHINE),
    pools=GenericAlias(dict, (Name, retyped(Pool, machine=_MACHINE))),
    nodes=GenericAlias(dict, (Name, retyped(NodeEntry, machine=_MACHINE))),
)


def load(file: Path) -> Inventory:
    try:
        data = attachments.read_limited(file)
    except OSError as error:
        remedy = "Name the inventory with -i FILE, or start one with `kubegen init`."
        raise KubegenError(f"cannot read the inventory: {error.strerror}", remedy, file) from None
    return parse(data, file)


def parse(data: bytes, file: Path) -> Inventory:
    return loading.parse(data, file, SPEC)


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> Json:
    """Return the JSON Schema for editors."""
    from kubegen.inventory.programs.schema import add_to  # Nothing else needs this module.

    add_to(schema := SPEC.model_json_schema(schema_generator=_WithoutTitles))
    return {"$schema": _WithoutTitles.schema_dialect, **schema, "title": "kubegen inventory"}
