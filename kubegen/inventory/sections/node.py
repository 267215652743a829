"""Define the node settings, which have one shape under `defaults`, `pools.<name>` and `nodes.<name>`."""

import re
from typing import Annotated, Literal

from kubegen.inventory.reader.source import suggest
from kubegen.inventory.sections import owned
from kubegen.inventory.sections.host import Gateways, KernelModule, MachineSettings, Ssh, Sysctls
from kubegen.inventory.types import values
from kubegen.inventory.types.addresses import AnyAddress, Interfaces, PortRange, Range, source_range
from kubegen.inventory.types.freeform import Arguments, Json, Settings, flags_without, settings_without
from kubegen.inventory.types.labels import Bytes, Cores, Count, Labels, Taints
from kubegen.inventory.types.section import Section, key, merge
from kubegen.inventory.types.values import Bool, Invalid, Many, choice, matching, scalar, shown
from kubegen.support.tables import DEFAULTS

MAX_NODES = 5000
GROUPS = ("pods", "nodes", "control-planes", "etcd-members")
# People expect a pool or a node to add to these lists, though it replaces them like any other.
ADDING_LISTS = (
    "firewall.allow",
    "kernelModules",
    "kubelet.extraMounts",
    "modules",
    "ssh.authorizedKeys",
    "storage",
)

Role = Literal["control-plane", "worker", "etcd"]
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("controlplane", "controller", "master", "server"), "control-plane"),
    **dict.fromkeys(("worker", "agent"), "worker"),
    "etcd": "etcd",
}


def _role(value: str) -> Role:
    if role := _ROLES.get(re.sub(r"[-_ ]", "", value.lower())):
        return role
    raise Invalid(f"{shown(value)} is not a role", suggest(value, ("control-plane", "worker", "etcd")))


def _protocol(value: str) -> str:
    if value.lower() not in ("tcp", "udp", "sctp"):
        raise Invalid(f"{shown(value)} is not a protocol with ports", "Write tcp, udp or sctp.")
    return value.lower()


def _source(value: str) -> Range | str:
    if value in GROUPS:
        return value
    if re.fullmatch(r"[A-Za-z_ -]+", value):
        raise Invalid(f"{shown(value)} is neither an address nor a group", suggest(value, GROUPS))
    return source_range(value)


Propagation = Annotated[str, choice("rshared", "rslave", "rprivate", "shared", "slave", "private")]
_interface = matching(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}", "an interface's name", "Write it like enp1s0.")
_attribute = matching(
    r"[A-Za-z_][\w-]*(\.[A-Za-z_][\w-]*)*", "an attribute of nixpkgs", "Write it like kubernetes."
)


class Reserved(Section):
    cpu: Cores | None = key(None, "Cores, such as `100m`.")
    memory: Bytes | None = key(None, "Bytes, such as `500Mi`.")
    ephemeral_storage: Bytes | None = key(None, "Bytes of disk.", alias="ephemeral-storage")
    pid: Count | None = key(None, "Process ids.")


class Mount(Section):
    source: values.HostPath = key(..., "The folder on the host; made when missing.")
    target: values.HostPath = key(..., "Where it is mounted, on the host too.")
    propagation: Propagation = key(DEFAULTS["mountPropagation"], "The mount's propagation.")

    def __str__(self) -> str:
        return f"the mount at {self.target}"


class Kubelet(Section):
    system_reserved: Reserved = key(Reserved, "Resources reserved for the operating system.")
    kube_reserved: Reserved = key(Reserved, "Resources reserved for Kubernetes' own daemons.")
    cgroup_driver: Annotated[str, choice("systemd", "cgroupfs")] | None = key(
        None, "For the kubelet and containerd alike; `systemd` by default."
    )
    hairpin_mode: Annotated[str, choice("hairpin-veth", "promiscuous-bridge", "none")] | None = key(
        None, "How a pod reaches itself through a Service; `hairpin-veth` by default."
    )
    volume_plugin_dir: values.HostPath | None = key(None, "Where FlexVolume drivers are.")
    cluster_dns: Many[AnyAddress] = key(
        (), "The pods' resolvers: in the service range, or link-local.", alias="clusterDNS"
    )
    extra_mounts: Many[Mount] = key((), "Bind mounts on the host, made before the kubelet.")
    extra_args: Annotated[Arguments, flags_without(owned.KUBELET_FLAGS)] = key({}, "More flags.")
    package: Annotated[str, _attribute] | None = key(
        None, "The attribute of `pkgs` that holds this node's kubelet."
    )
    settings: Annotated[Json, settings_without(owned.KUBELET_SETTINGS)] = key(
        {}, "KubeletConfiguration; wins over the keys above."
    )
    wait_for_ready: Bool = key(True, "Whether a deployment waits for this Node to be Ready.")

    def configuration(self) -> Json:
        """Return the KubeletConfiguration that these keys come to."""
        typed = {
            "systemReserved": self.system_reserved.given(),
            "kubeReserved": self.kube_reserved.given(),
            "cgroupDriver": self.cgroup_driver,
            "hairpinMode": self.hairpin_mode,
            "volumePluginDir": self.volume_plugin_dir,
            "clusterDNS": [*map(str, self.cluster_dns)],
        }
        return merge({name: value for name, value in typed.items() if value}, self.settings)


class Opening(Section):
    shorthand = ("port", ["string", "integer"])

    port: PortRange = key(..., "A port, or a range such as `8000-8100`.")
    protocol: Annotated[str, scalar(_protocol)] = key("tcp", "`tcp`, `udp` or `sctp`.")
    sources: Many[Annotated[Range | str, scalar(_source)]] | None = key(
        None,
        "Addresses, ranges, `pods`, `nodes`, `control-planes` or `etcd-members`; anywhere by default.",
        alias="from",
        min_length=1,
    )

    def __str__(self) -> str:
        sources = f" from {' and '.join(sorted(map(str, self.sources)))}" if self.sources else ""
        return f"{'-'.join(map(str, dict.fromkeys(self.port)))}/{self.protocol}{sources}"


class Firewall(Section):
    allow: Many[Opening] = key((), "More ports to open: a number, or a map. Replaces an inherited list.")


class Containerd(Section):
    settings: Settings = key({}, "containerd's config.toml, in version 2.")


class NodeSettings(Section):
    role: Annotated[Role, scalar(_role)] = key("worker", "`control-plane`, `worker` or `etcd`.")
    etcd: Bool | None = key(
        None, "Whether it is an etcd member. Control planes are by default; a worker only by its own entry."
    )
    schedulable: Bool | None = key(
        None, "Whether a control plane runs ordinary pods; by default only when there is no worker."
    )
    system: Annotated[str, choice("x86_64-linux", "aarch64-linux")] = key("x86_64-linux", "The Nix platform.")
    domain: values.Domain | None = key(None, "The host's DNS domain.")
    interface: Annotated[str, _interface] | None = key(
        None, "The network interface to the other nodes; by default the one with its address."
    )
    labels: Labels = key({}, "A map, or a list of `key=value`.")
    taints: Taints = key({}, "A map of `value:Effect`, or a list of `key=value:Effect`.")
    kubelet: Kubelet = key(Kubelet, "The kubelet.")
    containerd: Containerd = key(Containerd, "The container runtime.")
    storage: Many[Annotated[str, choice("longhorn", "nfs")]] = key(
        (), "Prepares the host for `longhorn` or `nfs`."
    )
    gpu: Annotated[str, choice("nvidia")] | None = key(
        None, "`nvidia` installs NVIDIA's unfree driver and its container runtime."
    )
    sysctls: Sysctls = key({}, "Kernel settings, such as `vm.max_map_count`.")
    kernel_modules: Many[KernelModule] = key((), "Kernel modules to load at boot.")
    firewall: Firewall = key(Firewall, "The host's firewall.")
    persistence: values.LastingPath | None = key(None, "impermanence's root, if `/` is wiped at boot.")
    key_dir: values.LastingPath | None = key(
        None, "The node's keys: `<persistence>/keys`, else `/var/lib/kubegen/keys`."
    )
    ssh: Ssh = key(Ssh, "How kubegen reaches the node.")
    gateway: Gateways = key((), "The default gateway of each family, for a `machine`.")
    machine: MachineSettings | None = key(None, "A machine that kubegen provisions or installs.")
    modules: Many[values.LocalPath] = key((), "Your own NixOS modules, inside the flake.")
    replaces: Many[Annotated[str, choice(*ADDING_LISTS)]] = key(
        (), "Lists, such as `firewall.allow`, that are meant to drop inherited entries. It ends that warning."
    )

    @property
    def is_control_plane(self) -> bool:
        return self.role == "control-plane"

    @property
    def runs_kubelet(self) -> bool:
        return self.role != "etcd"

    @property
    def runs_etcd(self) -> bool:
        return self.role == "etcd" or (self.is_control_plane if self.etcd is None else self.etcd)

    @property
    def is_public(self) -> bool:
        return bool(self.machine and self.machine.public)

    @property
    def key_folder(self) -> str:
        return self.key_dir or f"{self.persistence or DEFAULTS['stateDir']}/keys"

    def nix_files(self) -> list[tuple[str, tuple[str, ...]]]:
        """Return each of the user's modules, with the key that names it."""
        own = {"disko": self.machine.disko, "network": self.machine.network} if self.machine else {}
        listed = [(path, ("modules",)) for path in self.modules]
        return [*listed, *((path, ("machine", name)) for name, path in own.items() if path)]


class Pool(NodeSettings):
    count: Annotated[int, values.number(0, MAX_NODES)] | None = key(
        None, "Makes the nodes `<pool>-0`, `<pool>-1` and so on."
    )
    first_address: Interfaces = key((), "The address of `<pool>-0`; the other nodes count up from it.")


class NodeEntry(NodeSettings):
    address: Interfaces = key(
        (), "Its IPv4 address, IPv6 address or both, each with an optional prefix length."
    )
    pool: values.Name | None = key(None, "The pool whose settings it takes.")
    flake_attr: values.Text | None = key(None, "Its name in your flake's `nixosConfigurations`.")
