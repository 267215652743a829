"""Define what a preset does for a cluster. The presets themselves are in `kubegen.addons`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from kubegen.inventory.loading import Inventory
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.sections.workloads import Chart, PresetKeys
from kubegen.inventory.types.freeform import Json, value_at
from kubegen.inventory.types.section import merge
from kubegen.support.tables import Listener

if TYPE_CHECKING:
    from kubegen.cluster.model import Network, Node


class HelmRelease(NamedTuple):
    """This chart is installed under its own name."""

    name: str
    repository: str
    version: str
    namespace: str


class InK3s(NamedTuple):
    """k3s has this program packaged, under the release's name. kubegen then installs no chart."""

    runs_unasked: bool
    takes_values: bool


def opening(name: str, protocol: str, port: object, *sources: str) -> list[Listener]:
    """Return the listener for a port or `host:port`, or none for any other value."""
    number = re.fullmatch(r"(?:.*:)?([0-9]{1,5})", str(port))
    if not (number and 0 < int(number[1]) < 65536):
        return []
    return [Listener(name, protocol, (int(number[1]), int(number[1])), sources)]


class Preset(PresetKeys):
    """A preset installs a tested chart. Its own class docstring describes its key."""

    release: ClassVar[HelmRelease]
    in_k3s: ClassVar[InK3s | None] = None
    listeners: ClassVar[Sequence[Listener]] = ()
    """Every node with a kubelet opens these ports for it."""
    images: ClassVar[Sequence[str]] = ()
    """The tested version runs these. For any other, and without these, `show --images` asks Helm."""

    def check(self, inventory: Inventory) -> None:
        """Report what contradicts this preset to `inventory.source`."""

    def check_addresses(self, inventory: Inventory, network: Network) -> None:
        """Do as `check` does, for what needs the cluster's ranges."""

    def provides(self) -> set[str]:
        """Return the parts that it gives to applications, as `cluster.needs` names them."""
        return set()

    def needs(self) -> dict[str, str]:
        """Return the part that each of its keys needs from others."""
        return {}

    def is_privileged(self) -> bool:
        """Return whether its pods use the host, so that pod security must not restrict its namespace."""
        return False

    def openings(self) -> Sequence[Listener]:
        """Return `listeners`, as the user's values move them or add to them."""
        return self.listeners

    def value(self, path: str, default: Any = None) -> Any:
        """Return one of the user's values, by its path with dots."""
        value = value_at(self.values, path.split("."))
        return default if value is None else value

    def own_values(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> Json:
        """Return the chart's values, into which the user's are merged."""
        return {}

    def k3s_values(self) -> Json:
        """Return the values for k3s' own chart of this program."""
        return self.values

    def agent_options(self, spec: Spec) -> Json:
        """Return what it sets under the NixOS option `kubegen.manifests`."""
        return {}

    def objects(self, nodes: Sequence[Node]) -> list[Json]:
        """Return what goes into the cluster beside the chart."""
        return []

    def charts(self, spec: Spec, network: Network, nodes: Sequence[Node]) -> dict[str, Chart]:
        values = merge(self.own_values(spec, network, nodes), self.values)
        chart = self.chart(self.version or self.release.version, values)
        return {self.release.name: chart.model_copy(update={"values_file": self.values_file})}

    def chart(self, version: str, values: Json) -> Chart:
        return Chart.model_construct(
            repository=self.repository or self.release.repository,
            version=version,
            namespace=self.release.namespace,
            values=values,
            ca=self.ca,
            credentials_file=self.credentials_file,
        )

    def known_images(self) -> Sequence[str]:
        return () if self.version or self.values else self.images


def every(spec: Spec) -> dict[str, Preset]:
    return {name: preset for name, preset in spec.addons.presets().items() if isinstance(preset, Preset)}


def enabled(spec: Spec) -> dict[str, Preset]:
    return {name: preset for name, preset in every(spec).items() if preset.is_on(spec)}


def provided(spec: Spec) -> set[str]:
    """Return the parts that `addons` gives to applications, as `cluster.needs` names them."""
    own = {"load-balancer": spec.addons.load_balancer, "storage": spec.addons.local_storage.enable}
    return set(filter(own.get, own)).union(*(preset.provides() for preset in enabled(spec).values()))


def has_address_pool(spec: Spec) -> bool:
    """Return whether MetalLB, and not the nodes, gives LoadBalancer Services their addresses."""
    return {"metallb", "load-balancer"} <= provided(spec) and not spec.addons.load_balancer
