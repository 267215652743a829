"""Check that each machine can be made, installed and reached, and that its settings do it no harm."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from kubegen.cluster import program_settings
from kubegen.cluster.infrastructure import Infrastructure
from kubegen.cluster.model import Network
from kubegen.inventory.levels import ListedNode, levels_of
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.sections.host import MachineSettings
from kubegen.inventory.sections.providers import MachineKeys
from kubegen.inventory.types.addresses import by_family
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
_SOCKET = "Remove it: the kubelet and kubegen look for the usual socket."
_CNI = "Remove it: `network.cni` decides where the plug-ins and their settings are."
_FORWARDING = (
    *("net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding"),
    *("net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables"),
)


def check(inventory: Inventory) -> None:
    local = [node for node in inventory.nodes if node.settings.ssh.local]
    for node in local[1:]:
        message = f"{local[0].name} and {node.name} cannot both be this machine"
        inventory.error(node, "ssh.local", message, "Set it on one node.")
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
        inventory.error(node, "keyDir", message, "Choose one like /var/lib/kubegen/keys.")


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
    uses_usual_socket = "containerRuntimeEndpoint" not in node.settings.kubelet.settings
    # Each entry says whether kubegen sets it, the one value that agrees, and the remedy.
    ours: dict[tuple[str, ...], tuple[object, object, str]] = {
        ("version",): (True, 2, "NixOS writes this file in version 2. Use that version's keys."),
        ("grpc", "address"): (uses_usual_socket, "/run/containerd/containerd.sock", _SOCKET),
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
        message = "the kubelet talks to containerd through the cri plug-in"
        inventory.error(node, "containerd.settings.disabled_plugins", message, "Leave it on.")
    for key, usual in (("root", "/var/lib/containerd"), ("state", "/run/containerd")):
        if settings.get(key) not in (None, usual):
            at = node.origin(source, "containerd", "settings", key)
            source.warn(at, f"kubegen keeps and cleans only {usual}", "Mount your folder there instead.")


def check_provider(inventory: Inventory, network: Network) -> None:
    spec, source = inventory.spec, inventory.source
    _dns(inventory)
    if source.lost("provider"):
        return
    if spec.provider and not spec.provider_name:
        choices = " or ".join(f"`{name}`" for name in spec.machine_keys)
        source.error(("provider",), "this needs exactly one", f"Give {choices}.")
    else:
        Infrastructure.of(spec).check(inventory, network)
        _machines(inventory, spec.provider_name)


def _dns(inventory: Inventory) -> None:
    source, dns, endpoint = inventory.source, inventory.spec.dns, inventory.spec.api_server.endpoint
    if dns is None or source.lost("dns") or source.lost("apiServer", "endpoint"):
        return
    if len(dns.chosen()) != 1:
        choices = " or ".join(f"`{name}`" for name in dns.field_names())
        message = "this names several services" if dns.chosen() else "this names no service"
        source.error(("dns",), message, f"Give {choices}, or remove it.")
        return
    ((service, keys),) = dns.chosen().items()
    if not (endpoint and isinstance(endpoint.host, str)):
        remedy = f"Set `apiServer.endpoint: api.{keys.domain}`."
        source.error(("dns",), "there is no name to make records for", remedy)
    elif not f".{endpoint.host}".endswith(f".{keys.domain}"):
        message = f"the endpoint {endpoint.host} is not in {keys.domain}"
        source.error(("dns", service, "domain"), message, "Give the zone that holds the endpoint.")


def _machines(inventory: Inventory, provider: str | None) -> None:
    sets_gateways = Infrastructure.of(inventory.spec).has_own_network
    for node in inventory.nodes:
        if (provider or node.settings.machine) and not _lost(inventory, node, "machine"):
            _keys(inventory, node, provider)
        if node.settings.machine:
            _login_and_disk_keys(inventory, node, node.settings.machine)
            _persistence(inventory, node)
            # A network of the node's own may bring its routes along.
            own_routes = node.settings.machine.network and not node.settings.gateway
            if not (sets_gateways or own_routes or _lost(inventory, node, "gateway")):
                _gateways(inventory, node)
    _unused(inventory)


def _lost(inventory: Inventory, node: ListedNode, *path: str) -> bool:
    """Return whether this setting may have been refused at some level. A check of it would mislead."""
    source, levels = inventory.source, levels_of(node.name, node.pool)
    return source.lost(*levels[0], "pool") or any(source.lost(*level, *path) for level in levels)


def _keys(inventory: Inventory, node: ListedNode, provider: str | None) -> None:
    source, machine = inventory.source, node.settings.machine or MachineSettings()
    given = {key for key, value in machine.given().items() if value != ()}
    own = inventory.spec.machine_keys.get(provider or "", MachineKeys)
    for key in own.required:
        if key not in given:
            remedy = f"Set `machine.{key}` on the node, its pool or `defaults`."
            source.error(node.origin(source), f"{node.name} has no {key}, which {provider} needs", remedy)
    for owner, keys in inventory.spec.machine_keys.items():
        for key in sorted(given.intersection(keys.field_names()).difference(own.field_names())):
            at = node.origin(source, "machine", key)
            source.error(at, f"only {owner} has this key", f"Remove it, or set `provider.{owner}`.")
    if machine.public and not (provider or inventory.spec.dns or source.lost("dns")):
        message = "this has no effect without `provider` or `dns`"
        inventory.error(node, "machine.public", message, "Remove it.")


def _login_and_disk_keys(inventory: Inventory, node: ListedNode, machine: MachineSettings) -> None:
    if not node.settings.ssh.authorized_keys and not _lost(inventory, node, "ssh", "authorizedKeys"):
        remedy = "Give your public key, or its file, in `ssh.authorizedKeys`."
        inventory.error(node, "machine", "nobody could log in to this machine", remedy)
    if machine.key_files() and not machine.disko and not _lost(inventory, node, "machine", "disko"):
        remedy = "Give it a `machine.disko` that uses the key, or `diskKeys: null`."
        message = f"{node.name} has kubegen's layout, which encrypts nothing"
        inventory.error(node, "machine.diskKeys", message, remedy)


def _persistence(inventory: Inventory, node: ListedNode) -> None:
    root, key_dir = node.settings.persistence, node.settings.key_dir
    if root is None:
        return
    if not re.fullmatch(r"(?!/(nix|etc|var|var/lib|var/log)$|/boot(/|$))[\w./-]+", root, re.ASCII):
        remedy = "Name a folder of its own in letters, digits, `.`, `_` and `-`, such as /persist."
        inventory.error(node, "persistence", f"a machine cannot mount {root}", remedy)
    elif key_dir and not PurePosixPath(key_dir).is_relative_to(root):
        message = f"{key_dir} would be wiped at each boot"
        inventory.error(node, "keyDir", message, f"Choose a folder under {root}.")


def _gateways(inventory: Inventory, node: ListedNode) -> None:
    source, at = inventory.source, node.origin(inventory.source, "gateway")
    gateways, own = by_family(node.settings.gateway), by_family(node.addresses)
    if 6 not in own and 4 not in gateways:  # IPv6 has router advertisements.
        source.error(at, f"{node.name} would have no route off its link", "Give it a `gateway`.")
    for family, address in own.items():
        gateway = gateways.get(family)
        if gateway == address.ip:
            source.error(at, f"{gateway} is {node.name}'s own address", "Give the router's.")
        elif address.network.num_addresses == 1:
            message = f"without a prefix length, {address.ip} reaches its neighbours only through a gateway"
            remedy = f"Write it like {address.ip}/{24 if family == 4 else 64}."
            source.error(node.origin(source, "address"), message, remedy, warning=gateway is not None)
        elif gateway and not gateway.is_link_local and gateway not in address.network:
            message = f"{gateway} is not on {address.network}, the link of {node.name}"
            source.error(at, message, "Give the node a gateway on its own link.")


def _unused(inventory: Inventory) -> None:
    """Refuse a setting that applies to no node. On a shared level, it need not apply to all."""
    used: dict[tuple[KeyPath, str], bool] = {}
    for node in inventory.nodes:
        for at, reason, applies in _uses(inventory, node):
            used[at, reason] = used.get((at, reason), False) or applies or _lost(inventory, node, "machine")
    for (at, reason), applies in used.items():
        if not applies:
            remedy = f"Remove it, or give it to {reason}."
            inventory.source.error(at, f"this applies only to {reason}", remedy)


def _uses(inventory: Inventory, node: ListedNode) -> Iterator[tuple[KeyPath, str, bool]]:
    source, settings = inventory.source, node.settings
    is_machine = settings.machine is not None
    if settings.gateway:
        yield node.origin(source, "gateway"), "a node with `machine`", is_machine
    if settings.ssh.authorized_keys:
        yield node.origin(source, "ssh", "authorizedKeys"), "a node with `machine`", is_machine
    for gateway in settings.gateway if settings.machine else ():
        has_family = gateway.version in by_family(node.addresses)
        yield node.origin(source, "gateway"), f"a node with an IPv{gateway.version} address", has_family
