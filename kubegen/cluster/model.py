"""Define the derived cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from kubegen.cluster import presets
from kubegen.cluster.distribution import Distribution
from kubegen.cluster.infrastructure import Infrastructure
from kubegen.cluster.lock import UNKNOWN_MACHINE, LockedMachine, Removed
from kubegen.cluster.presets import Preset
from kubegen.errors import KubegenError, Problem
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import suggest
from kubegen.inventory.sections.node import NodeSettings, Role
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.sections.workloads import Chart
from kubegen.inventory.types.addresses import IP, Interface, Range
from kubegen.support import tables
from kubegen_node.versions import Version

API_PORT = tables.port("api")


def host_port(host: str | IP, port: int) -> str:
    """Format `host:port`, with brackets around an IPv6 address."""
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


@dataclass(frozen=True)
class Network:
    """Every tuple is in the order of the families, the primary first."""

    pods: tuple[Range, ...]
    services: tuple[Range, ...]
    node_masks: tuple[int, ...]
    domain: str

    @property
    def families(self) -> tuple[int, ...]:
        return tuple(pods.version for pods in self.pods)

    @property
    def api_addresses(self) -> tuple[IP, ...]:
        return tuple(services[1] for services in self.services)

    @property
    def dns_address(self) -> IP:
        return self.services[0][10]


@dataclass(frozen=True)
class Node:
    name: str
    pool: str | None
    flake_attr: str
    settings: NodeSettings
    interfaces: tuple[Interface, ...]
    """These are as the inventory gives them, even in families that the cluster does not use."""
    addresses: tuple[IP, ...]
    """There is one for each of the cluster's families, the primary first."""
    pod_ranges: tuple[Range, ...]
    runs_etcd: bool
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    machine: LockedMachine

    @property
    def role(self) -> Role:
        return self.settings.role

    @property
    def address(self) -> IP:
        return self.addresses[0]

    @property
    def is_control_plane(self) -> bool:
        return self.settings.is_control_plane

    @property
    def runs_kubelet(self) -> bool:
        return self.settings.runs_kubelet

    @property
    def follows(self) -> bool:
        """It learns the other nodes from the control planes, and its system does not depend on them."""
        return self.runs_kubelet and not self.is_control_plane

    @property
    def key_dir(self) -> str:
        return self.settings.key_folder


@dataclass(frozen=True)
class Cluster:
    inventory: Inventory
    version: Version
    etcd_version: Version
    network: Network
    nodes: tuple[Node, ...]
    """They are sorted by name."""
    released: Mapping[str, tuple[Range, ...]]
    """Removed nodes had these pod ranges, which routes and old Node objects may still name."""
    charts: Mapping[str, Chart]
    founder: str | None
    """This k3s server starts the cluster."""
    warnings: tuple[Problem, ...]
    started: bool | None = False
    """It is true once etcd has had data, and None if the lock does not know."""
    removed: Mapping[str, Removed] = field(default_factory=dict)

    @property
    def spec(self) -> Spec:
        return self.inventory.spec

    @property
    def distribution(self) -> Distribution:
        return Distribution.of(self.spec)

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def provider(self) -> Infrastructure:
        return Infrastructure.of(self.spec)

    @cached_property
    def presets(self) -> tuple[Preset, ...]:
        """Return the presets that are on."""
        return tuple(presets.enabled(self.spec).values())

    def parts(self, node: Node) -> frozenset[str]:
        """Return what runs on this node. The tables under modules/ give ports and keys by these names."""
        if (shape := (node.role, node.runs_etcd)) not in self._parts:
            spec = self.spec
            has = {
                "control-plane": node.is_control_plane,
                "etcd": node.runs_etcd,
                "vip": node.is_control_plane and spec.api_server.vip,
                "signer": node.is_control_plane and spec.keys.kubelets == "bootstrap",
                "kubelet": node.runs_kubelet,
                f"{spec.keys.kubelets}-kubelet": node.runs_kubelet,
                "kube-proxy": node.runs_kubelet and spec.kube_proxy.enable,
                spec.cni: node.runs_kubelet,
                "network-policy": node.runs_kubelet and spec.runs_kube_router,
                f"{spec.cni}-{spec.network.tunnel}": node.runs_kubelet and spec.network.tunnel,
                "tailscale": spec.tailscale,
            }
            self._parts[shape] = frozenset(filter(has.get, has)) | self.distribution.parts(spec)
        return self._parts[shape]

    @cached_property
    def _parts(self) -> dict[tuple[Role, bool], frozenset[str]]:
        return {}

    @cached_property
    def control_planes(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.is_control_plane)

    @cached_property
    def etcd_members(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.runs_etcd)

    @property
    def server(self) -> str:
        """Return where people find the API: the endpoint, else the VIP, else a control plane."""
        api = self.spec.api_server
        if api.endpoint:
            return f"https://{host_port(api.endpoint.host, api.endpoint.port or API_PORT)}"
        # Where the provider translates addresses, the VIP is as private as the nodes' own.
        host = next(chain(self._public_addresses, api.vip), self.control_planes[0].address)
        return f"https://{host_port(host, API_PORT)}"

    @cached_property
    def api_names(self) -> frozenset[str | IP]:
        """Return what people and balancers call the API, whichever control plane answers."""
        api = self.spec.api_server
        endpoint = [api.endpoint.host] if api.endpoint else []
        return frozenset((*api.vip, *api.extra_sans, *self._public_addresses, *endpoint))

    def node(self, name: str) -> Node:
        if name not in self._by_name:
            raise KubegenError(f"there is no node {name!r}", suggest(name, self._by_name))
        return self._by_name[name]

    def machine(self, name: str) -> Node:
        """Return the node, or a stand-in for one that was removed while it did not answer."""
        if name in self._by_name or name not in self.removed:
            return self.node(name)
        removed, defaults = self.removed[name], self.spec.defaults
        ssh = type(defaults.ssh).model_validate(removed.ssh)
        own = defaults.ssh.model_copy(update={key: getattr(ssh, key) for key in ssh.model_fields_set})
        settings = defaults.model_copy(update={"ssh": own})
        return replace(self.stand_in(name, removed.address), settings=settings)

    def stand_in(self, name: str, address: IP, machine: LockedMachine = UNKNOWN_MACHINE) -> Node:
        """Return a node that the inventory does not list, which is reached as `defaults` say."""
        return Node(name, None, name, self.spec.defaults, (), (address,), (), False, {}, (), machine)

    @cached_property
    def first_public(self) -> Node | None:
        return next((node for node in (*self.control_planes, *self.nodes) if node.settings.is_public), None)

    @property
    def _public_addresses(self) -> list[IP]:
        return [address for node in self.control_planes for address in node.machine.public_addresses]

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}
