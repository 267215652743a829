"""Define the inventory's top-level keys. One definition gives the types, the checks and the JSON Schema."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import Annotated, ClassVar, TypeVar

from kubegen.inventory.sections import owned
from kubegen.inventory.sections.host import Proxy
from kubegen.inventory.sections.node import NodeEntry, NodeSettings, Pool
from kubegen.inventory.sections.providers import MachineKeys, OneOf
from kubegen.inventory.sections.services import K3s, Registry, RegistryHost, Schedule, Snapshots, Tailscale
from kubegen.inventory.sections.workloads import Addons, AuditPolicy, Chart, Manifest, Oidc
from kubegen.inventory.types import addresses, values
from kubegen.inventory.types.addresses import Address, Addresses, PortRange, Ranges, SourceRange
from kubegen.inventory.types.freeform import Arguments, Json, Settings, flags_without, settings_without
from kubegen.inventory.types.section import Section, key
from kubegen.inventory.types.sizes import QuotaBytes
from kubegen.inventory.types.values import Bool, Domain, LocalPath, Many, Name, choice, matching, number
from kubegen.support.tables import DEFAULTS
from kubegen_node.versions import Version

T = TypeVar("T")


def version(value: str) -> Version:
    if match := re.fullmatch(r"v?([0-9])\.([0-9]{1,3})(\.[0-9]+(\+k3s[0-9]+)?)?", value):
        return Version(int(match[1]), int(match[2]))
    raise values.Invalid(f"{values.shown(value)} is not a version", "Write it like 1.36 or v1.36.4.")


def _nixpkgs(value: str) -> str:
    if re.fullmatch(r"[0-9]{2}\.(05|11)", value):
        return f"nixos-{value}"
    if re.fullmatch(r"nixos-(unstable|[0-9]{2}\.(05|11))(-small)?|[a-z][a-z+]*:\S+", value):
        return value
    remedy = "Write it like nixos-26.05, nixos-unstable or github:NixOS/nixpkgs/REVISION."
    raise values.Invalid(f"{values.shown(value)} is neither a NixOS channel nor a flake reference", remedy)


Plugin = Annotated[str, matching(r"[A-Z]\w+", "an admission plug-in", "Write it like PodSecurity.")]
Gate = Annotated[str, matching(r"[A-Za-z][A-Za-z0-9]*", "a feature gate", "Write it like MemoryQoS.")]
Operator = Annotated[str, matching(r"[\w.@+-]{1,55}", "an operator's name", "Write it like a login name.")]
Release = Annotated[Version, values.scalar(version)]
Server = Annotated[addresses.Endpoint, values.scalar(addresses.endpoint)]
SubjectName = Annotated[str | addresses.IP, values.scalar(addresses.subject_name)]
Days = Annotated[int, number(1, 36500)]
Recipient = Annotated[str, values.scalar(values.recipient)]


class NodeMask(Section):
    ipv4: Annotated[int, number(1, 29)] = key(24, "For IPv4.", alias="ipv4")
    ipv6: Annotated[int, number(1, 125)] = key(64, "For IPv6.", alias="ipv6")


class Network(Section):
    pods: Ranges = key((), "The pods' range: IPv4, IPv6 or one of each, the primary first.")
    services: Ranges = key((), "The Services' range, in the same IP families and order.")
    node_mask: NodeMask = key(NodeMask, "The size of each node's pod range.")
    node_ports: PortRange = key(tuple(DEFAULTS["nodePorts"]), "The range for NodePort Services.")
    domain: Domain = key(DEFAULTS["domain"], "The cluster's DNS domain.")
    upstream_dns: Many[Address] = key(
        (), "Resolvers for other names; the host's by default.", alias="upstreamDNS", max_length=3
    )
    cni: Annotated[str, choice("routed", "cilium", "flannel", "none")] | None = key(
        None, "The pod network; by default `routed`, or `flannel` with k3s."
    )
    mtu: Annotated[int, number(576, 65535)] | None = key(
        None, "The MTU between the nodes, which sets the pods' MTU; by default that of each node's interface."
    )
    policy: Bool | None = key(None, "Whether NetworkPolicy is enforced, as it is by default.")
    tunnel: Annotated[str, choice("vxlan", "wireguard")] | None = key(
        None, "Lets the pod network cross routers. `wireguard` also encrypts it."
    )
    reachable_from: Many[SourceRange] = key((), "Who else may open connections to pods and ClusterIPs.")


class Admission(Section):
    shorthand = ("enable", ["string", "array"])

    enable: Many[Plugin] = key((), "Plug-ins to add; a bare list means this.")
    disable: Many[Plugin] = key((), "Plug-ins to turn off.")
    settings: Settings = key({}, "Each plug-in's configuration, under its name.")


class ApiServer(Section):
    endpoint: Server | None = key(
        None, "How people reach the API: a name, address or URL, with an optional port."
    )
    vip: Addresses = key((), "An address that floats between the control planes.")
    extra_sans: Many[SubjectName] = key(
        (), "More names and addresses for the API server's certificate.", alias="extraSANs"
    )
    audit_policy: AuditPolicy | None = key(None, "An audit Policy, or a file that holds one.")
    oidc: Oidc | None = key(None, "Log-in through an OpenID Connect issuer.")
    admission: Admission = key(Admission, "Admission control.")
    extra_args: Annotated[Arguments, flags_without(owned.API_SERVER_FLAGS)] = key({}, "More flags.")


class Etcd(Section):
    quota: QuotaBytes | None = key(None, "The size at which etcd stops all writes; 2GiB by default.")
    defragment: Schedule | None = key(
        None, "When to defragment, as a systemd calendar expression. Members with little to free are skipped."
    )
    snapshots: Snapshots = key(Snapshots, "Scheduled snapshots on each member.")
    version: Release | None = key(
        None, "The minor version, which the Nix package must match; 3.6 for a new cluster."
    )
    extra_args: Annotated[Arguments, flags_without(owned.ETCD_FLAGS)] = key({}, "More flags.")


class ControllerManager(Section):
    extra_args: Annotated[Arguments, flags_without(owned.CONTROLLER_MANAGER_FLAGS)] = key({}, "More flags.")


class Scheduler(Section):
    settings: Annotated[Json, settings_without(owned.SCHEDULER_SETTINGS)] = key(
        {}, "KubeSchedulerConfiguration."
    )
    extra_args: Annotated[Arguments, flags_without(owned.SCHEDULER_FLAGS)] = key({}, "More flags.")


class KubeProxy(Section):
    refused: ClassVar = {
        "extraArgs": "kube-proxy ignores flags when it has a configuration file. Use `settings`."
    }

    enable: Bool = key(True, "Whether kube-proxy runs.")
    settings: Annotated[Json, settings_without(owned.KUBE_PROXY_SETTINGS)] = key(
        {}, "KubeProxyConfiguration; `mode` is `nftables` by default."
    )


class Keys(Section):
    recipients: Many[Recipient] = key(
        (), "age or SSH public keys; the store is then kept encrypted beside the inventory."
    )
    store: LocalPath | None = key(None, "The key store's folder; by default `$XDG_DATA_HOME/kubegen/<id>`.")
    algorithm: Annotated[str, choice("ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-4096")] = key(
        "ecdsa-p256", "The algorithm of new keys. A change reissues all certificates but the CAs."
    )
    ca_days: Days = key(3650, "How long a CA certificate lasts.")
    leaf_days: Days = key(DEFAULTS["leafDays"], "How long all other certificates last.")
    kubelets: Annotated[str, choice("issued", "bootstrap")] = key(
        "issued", "Whether kubegen issues the kubelets' certificates, or they ask the cluster."
    )
    token_hours: Annotated[int, number(1, 8760)] = key(24, "How long a bootstrap token lasts.")


class Spec(Section):
    """`kubegen.loading` completes this class with the plug-ins' keys, and implements its abstract methods."""

    machine_keys: ClassVar[Mapping[str, type[MachineKeys]]]
    """Each provider adds these keys to `machine`."""

    name: Name = key(..., "The cluster's name, a DNS label.")
    distribution: str = key("kubernetes", "Standard Kubernetes as systemd units, or k3s.")
    kubernetes_version: Release | None = key(
        None, "The Nix package must match its minor version; by default the one in the lock."
    )
    nixpkgs: Annotated[str, values.scalar(_nixpkgs)] | None = key(
        None, "The hosts' NixOS: a channel's name, or a flake reference. `nixos-unstable` by default."
    )
    flake: LocalPath | None = key(None, "Your own flake, if the hosts live there.")
    hardening: Annotated[str, choice("cis")] | None = key(
        None, "`cis`: stricter defaults, based on the CIS benchmark."
    )
    feature_gates: dict[Gate, Bool] = key({}, "Feature gates, for every Kubernetes component that has them.")
    metrics: Bool = key(
        False, "Whether pods can scrape etcd, the scheduler, the controller manager and kube-proxy."
    )
    proxy: Proxy | None = key(None, "An HTTP proxy for the hosts, their images and the charts.")
    network: Network = key(Network, "Ranges, DNS and the pod network.")
    api_server: ApiServer = key(ApiServer, "The API server.")
    etcd: Etcd = key(Etcd, "etcd.")
    controller_manager: ControllerManager = key(ControllerManager, "The controller manager.")
    scheduler: Scheduler = key(Scheduler, "The scheduler.")
    kube_proxy: KubeProxy = key(KubeProxy, "kube-proxy.")
    keys: Keys = key(Keys, "The PKI.")
    operators: Many[Operator] = key(
        (), "Who may administer the cluster. Without it, anyone who was given a kubeconfig, until it expires."
    )
    manifests: dict[Name, Manifest] = key({}, "Objects, YAML text, files, or `{ hostFile: PATH }`, by name.")
    charts: dict[Name, Chart] = key({}, "Helm releases, by name.")
    addons: Addons = key(Addons, "Presets.")
    registries: dict[RegistryHost, Registry] = key(
        {}, 'Mirrors, CAs and credentials, by the registry\'s host; `"*"` stands for all.'
    )
    tailscale: Tailscale | None = key(None, "Joins every host to a tailnet.")
    k3s: K3s = key(K3s, "For `distribution: k3s`.", alias="k3s")
    provider: OneOf | None = key(None, "Where OpenTofu makes the machines.")
    dns: OneOf | None = key(None, "Where OpenTofu makes the endpoint's records.")
    defaults: NodeSettings = key(NodeSettings, "Settings for every node.")
    pools: dict[Name, Pool] = key({}, "Settings for groups of nodes.")
    nodes: dict[Name, NodeEntry] = key({}, "The machines, by name.")

    @abstractmethod
    def plugin(self, base: type[T]) -> T:
        """Return the `Distribution` or the `Infrastructure` that this inventory names."""

    @property
    @abstractmethod
    def cni(self) -> str:
        """Return `network.cni`, or else the distribution's default."""

    @property
    def provider_name(self) -> str | None:
        """Return the provider's name, if the inventory gives exactly one."""
        names = list(self.provider.chosen() if self.provider else ())
        return names[0] if len(names) == 1 else None

    @property
    def runs_kube_router(self) -> bool:
        return self.cni == "routed" and self.network.policy is not False

    @property
    def runs_wireguard(self) -> bool:
        """Return whether kubegen runs WireGuard. Cilium and flannel have their own, with their own keys."""
        return (self.cni, self.network.tunnel) == ("routed", "wireguard")
