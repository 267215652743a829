"""Refuses node settings that would harm the host, or that clash with what the modules set there."""

from pathlib import PurePosixPath

from kubegen.cluster import program_settings
from kubegen.inventory.levels import ListedNode
from kubegen.inventory.loading import Inventory
from kubegen.inventory.types.freeform import ABSENT, value_at
from kubegen.support.tables import CONSTANTS, DEFAULTS

_CRI = ("plugins", "io.containerd.grpc.v1.cri")
# A mount at one of these, or above it, hides what the system or the cluster has there.
_IN_USE = (
    *("/bin/sh", "/boot", "/dev/null", "/usr/bin", "/var/lib/nixos"),
    *("/etc/kubegen", "/etc/ssh", "/etc/systemd/system", "/run/containerd", "/run/credentials"),
    *("/run/current-system", "/run/systemd", "/run/wrappers"),
)
# These programs, or `reset`, empty their folders.
_OWNERS = ("etcd", "kubelet", "containerd", "rancher")
_STATE = (*(f"/var/lib/{owner}" for owner in _OWNERS), DEFAULTS["snapshotDir"])
_CNI = "Remove it: `network.cni` decides where the plug-ins and their settings are."
_FORWARDING = (
    *("net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding"),
    *("net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables"),
)


def check(inventory: Inventory) -> None:
    local = [node for node in inventory.nodes if node.settings.ssh.local]
    for node in local[1:]:
        message = f"{local[0].name} and {node.name} cannot both be this machine"
        inventory.source.error(node.origin(inventory.source, "ssh", "local"), message, "Set it on one node.")
    for node in inventory.nodes:
        settings = node.settings
        if settings.key_dir:
            _key_dir(inventory, node, PurePosixPath(settings.key_dir))
        if settings.kubelet.extra_mounts:
            _mounts(inventory, node)
        if settings.sysctls and settings.runs_kubelet:
            _sysctls(inventory, node)
        if settings.containerd.settings and settings.runs_kubelet:
            _containerd(inventory, node)


def _key_dir(inventory: Inventory, node: ListedNode, folder: PurePosixPath) -> None:
    """Refuse a folder that is in use, since a delivery takes over its `etcd` and `kube`."""
    if clash := next((state for state in _STATE if (folder / "etcd").is_relative_to(state)), None):
        message = f"the keys need a folder of their own, and {clash} is in use"
        remedy = "Choose one like /var/lib/kubegen/keys."
        inventory.source.error(node.origin(inventory.source, "keyDir"), message, remedy)


def _mounts(inventory: Inventory, node: ListedNode) -> None:
    source, settings = inventory.source, node.settings
    firsts: dict[str, int] = {}
    for index, mount in enumerate(settings.kubelet.extra_mounts):
        at, target = (*node.origin(source, "kubelet", "extraMounts"), index), PurePosixPath(mount.target)
        if (earlier := firsts.setdefault(mount.target, index)) != index:
            other = settings.kubelet.extra_mounts[earlier]
            source.error(at, f"{other.source} and {mount.source} both go to {mount.target}", "Keep one.")
        hides = any(PurePosixPath(used).is_relative_to(target) for used in (*_IN_USE, settings.key_folder))
        if target.parts[1] in ("nix", "proc", "sys") or (hides and mount.source != mount.target):
            source.error(at, f"a mount at {mount.target} would hide the system's own", "Choose another.")


def _sysctls(inventory: Inventory, node: ListedNode) -> None:
    source, settings = inventory.source, node.settings
    forwarding = dict.fromkeys(_FORWARDING, 1)
    if any(address.version == 6 for address in inventory.spec.network.pods or node.addresses):
        forwarding["net.ipv6.conf.all.forwarding"] = 1
    kubelet = program_settings.of_kubelet(inventory, node)
    protects = kubelet.turns_on("--protect-kernel-defaults", "protectKernelDefaults")
    for written, value in settings.sysctls.items():
        at, name = node.origin(source, "sysctls", written), written.replace("/", ".")
        if value not in (None, wanted := CONSTANTS["kubeletSysctls"].get(name, value)):
            message = f"the kubelet {'needs this to be' if protects else 'sets this back to'} {wanted}"
            source.error(at, message, "Remove it.", warning=not protects)
        elif value not in (None, wanted := forwarding.get(name, value)):
            source.error(at, f"the pod network needs this to be {wanted}", "Remove it.")


def _containerd(inventory: Inventory, node: ListedNode) -> None:
    spec, source, settings = inventory.spec, inventory.source, node.settings.containerd.settings
    # Each entry says whether kubegen sets it, the one value that agrees, and the remedy.
    ours: dict[tuple[str, ...], tuple[object, object, str]] = {
        ("version",): (True, 2, "NixOS writes this file in version 2. Use that version's keys."),
        ("grpc", "address"): (
            "containerRuntimeEndpoint" not in node.settings.kubelet.settings,
            "/run/containerd/containerd.sock",
            "Remove it: the kubelet and kubegen look for the usual socket.",
        ),
        (*_CRI, "registry", "config_path"): (spec.registries, ABSENT, "Remove it, or `registries`."),
        (*_CRI, "registry", "mirrors"): (spec.registries, ABSENT, "Move them to `registries`."),
        (*_CRI, "cni", "conf_dir"): (True, "/etc/cni/net.d" if spec.cni != "routed" else ABSENT, _CNI),
        (*_CRI, "cni", "bin_dir"): (spec.cni != "routed", "/opt/cni/bin", _CNI),
        (*_CRI, "enable_cdi"): (node.settings.gpu, True, "Remove it: `gpu` needs it."),
    }
    for path, (applies, agrees, remedy) in ours.items():
        value = value_at(settings, path, ABSENT)
        if applies and value not in (ABSENT, agrees) and (value is not None or path[0] == "plugins"):
            at = node.origin(source, "containerd", "settings", *path)
            source.error(at, "this clashes with what kubegen sets", remedy)
    disabled = settings.get("disabled_plugins")
    if isinstance(disabled, list) and any(".cri" in f".{plugin}" for plugin in disabled):
        at = node.origin(source, "containerd", "settings", "disabled_plugins")
        source.error(at, "the kubelet talks to containerd through the cri plug-in", "Leave it on.")
    for key, usual in (("root", "/var/lib/containerd"), ("state", "/run/containerd")):
        if settings.get(key) not in (None, usual):
            at = node.origin(source, "containerd", "settings", key)
            source.warn(at, f"kubegen keeps and cleans only {usual}", "Mount your folder there instead.")
