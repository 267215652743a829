"""Define all in which one distribution differs from another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from kubegen.cluster.lock import Lock
from kubegen.cluster.presets import Preset
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.freeform import Json
from kubegen_node.versions import Version

if TYPE_CHECKING:
    from kubegen.cluster.model import Cluster, Node

Command = Literal["etcd defragment", "keys import", "keys rotate"]
PlacedFlags = dict[str, tuple[tuple[str, ...], KeyPath]]


class Distribution(ABC):
    catalogue: ClassVar[str]
    """This names its table of keys, under modules/."""
    pod_networks: ClassVar[tuple[str, ...]]
    """`network.cni` may be one of these, and the first is the default."""
    builds_from_source: ClassVar[bool] = False
    """A minor version that nixpkgs lacks can be built from Kubernetes' own source."""
    builds_dns_image: ClassVar[bool] = False
    """CoreDNS's image comes from Nix, and so from no registry."""
    assigns_pod_ranges: ClassVar[bool]
    """It hands out the nodes' pod ranges by itself, in place of the lock."""
    etcd_unit: ClassVar[str]
    embeds_etcd: ClassVar[bool]
    """An embedded etcd starts and stops with the whole node, and is restored by the program around it."""
    snapshots: ClassVar[tuple[str, str]]
    """Its members keep their snapshots in this folder by default, under names with this pattern."""
    control_plane_value: ClassVar[str] = ""
    """The label that marks a control plane has this value."""
    extends_cas: ClassVar[bool]
    """`keys renew` may give the CAs new dates."""
    if_ca_expires: ClassVar[str]
    if_ca_is_early: ClassVar[str]
    to_defragment: ClassVar[str]
    """These three are remedies."""

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return spec.plugin(cls)

    @abstractmethod
    def check(self, inventory: Inventory, version: Version) -> None:
        """Report the keys that it would ignore to `inventory.source`."""

    @abstractmethod
    def components(self, spec: Spec, node: Node) -> dict[str, bool]:
        """Return its NixOS modules, by their names under `kubegen.*`, and whether this node enables each."""

    @abstractmethod
    def shared_options(self, cluster: Cluster) -> Json:
        """Return its own option values among those that all hosts share."""

    @abstractmethod
    def kubelet_options(self, settings: Json) -> Json:
        """Return the option values that give a node's kubelet this KubeletConfiguration."""

    @abstractmethod
    def local_api(self, control_planes: Sequence[Node]) -> tuple[str, int]:
        """Return where a pod in the host's network finds the API before Services work."""

    @abstractmethod
    def restarts_etcd(self, changed: Collection[str]) -> bool:
        """Return whether a change of these key files restarts a node's member."""

    def parts(self, spec: Spec) -> set[str]:
        """Return what it adds to `Cluster.parts` on every node."""
        return set()

    def more_flags(self, spec: Spec, program: str) -> PlacedFlags:
        """Return the flags that its own settings give this program, each with its values and its place."""
        return {}

    def etcd_version(self, kubernetes: Version, asked: Version) -> Version | None:
        """Return the version of etcd that runs, if that is known."""
        return asked

    def privileged_namespaces(self) -> set[str]:
        """Return the namespaces in which its own pods use the host."""
        return set()

    def runs_dns(self, spec: Spec) -> bool:
        return spec.addons.coredns

    def provides(self, spec: Spec) -> set[str]:
        """Return the parts that it gives to applications unasked, as `cluster.needs` names them."""
        return set()

    def images(self, spec: Spec) -> Collection[str]:
        """Return the images that its modules' own objects pull."""
        return ()

    def unlisted_images(self) -> Iterator[Problem]:
        """Yield a warning if it pulls images of its own choosing."""
        yield from ()

    def brings(self, preset: Preset) -> bool:
        """Return whether it runs this preset's program by itself."""
        return False

    def founder(self, nodes: Sequence[Node], lock: Lock | None) -> str | None:
        """Return the one node that starts the cluster without being told to."""
        return None

    def password_secret(self, node: str) -> str | None:
        """Name the Secret in kube-system by which it refuses another machine under this node's name."""
        return None

    def own_keys_entry(self, shared: Mapping[str, bytes]) -> bytes | None:
        """Name the entry of etcd that holds its keys, if any. `shared` has the authority's files."""
        return None

    def refusal(self, cluster: Cluster, command: Command) -> KubegenError | None:
        """Return why this command does not work here, if it does not."""
        return None

    def require(self, cluster: Cluster, command: Command) -> None:
        if refusal := self.refusal(cluster, command):
            raise refusal
