"""Collect the flags and settings that the inventory gives each program, and where it gives them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from kubegen.cluster.distribution import Distribution
from kubegen.cluster.model import Node
from kubegen.inventory.levels import ListedNode, levels_of
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath, Source
from kubegen.inventory.types.freeform import Arguments, Json, value_at
from kubegen.support.tables import DEFAULTS

ENABLE, DISABLE = "enable-admission-plugins", "disable-admission-plugins"


@dataclass(frozen=True)
class ProgramSettings:
    """A name is a flag with its dashes, or a field's path with dots."""

    source: Source
    program: str
    flags: Arguments
    settings: Json
    place: Callable[[KeyPath], KeyPath]
    """This finds a flag, or a field's path, in the inventory."""

    def at(self, name: str) -> KeyPath:
        return self.place(tuple(name.split(".")))

    def error(self, name: str, message: str, remedy: str) -> None:
        self.source.error(self.at(name), message, remedy)

    def warn(self, name: str, message: str, remedy: str) -> None:
        self.source.warn(self.at(name), message, remedy)

    def get(self, name: str) -> Any:
        """Return a field's value, or a flag's last value as text."""
        if name.startswith("--"):
            return (self.flags.get(name[2:]) or [None])[-1]
        return value_at(self.settings, name.split("."))

    def given(self, *names: str) -> tuple[str, Any]:
        """Return the first of `names` that has a value, and that value."""
        name = next((name for name in names if self.get(name) is not None), names[0])
        return name, self.get(name)

    def items(self, flag: str) -> list[str]:
        """Return a flag's comma-separated values."""
        return [item for value in self.flags.get(flag) or () for item in value.split(",") if item]

    def turns_off(self, *names: str) -> str | None:
        """Return the name that is in effect, if it is set to false."""
        name, value = self.given(*names)
        return name if str(value).lower() in ("false", "f", "0") else None

    def turns_on(self, *names: str) -> str | None:
        name, value = self.given(*names)
        return name if str(value).lower() in ("true", "t", "1") else None


def of_cluster(inventory: Inventory) -> dict[str, ProgramSettings]:
    """Return the settings of the programs that have the same on every node."""
    spec = inventory.spec
    programs = {"kube-apiserver": _api_server(inventory)}
    for name, key, flags, settings in (
        ("etcd", "etcd", spec.etcd.extra_args, {}),
        ("kube-controller-manager", "controllerManager", spec.controller_manager.extra_args, {}),
        ("kube-scheduler", "scheduler", spec.scheduler.extra_args, spec.scheduler.settings),
        ("kube-proxy", "kubeProxy", {}, spec.kube_proxy.settings),
    ):
        programs[name] = _collect(inventory, name, [(key,)], flags, settings)
    return programs


def of_kubelet(inventory: Inventory, node: ListedNode | Node) -> ProgramSettings:
    kubelet = node.settings.kubelet
    levels: list[KeyPath] = [(*level, "kubelet") for level in levels_of(node.name, node.pool)]
    return _collect(inventory, "kubelet", levels, kubelet.extra_args, kubelet.configuration())


def kubelets(inventory: Inventory) -> Iterator[tuple[list[ListedNode], ProgramSettings]]:
    """Yield each group of nodes that share their kubelet's settings, with those settings."""
    groups: dict[int, list[ListedNode]] = {}
    for node in inventory.kubelets:
        groups.setdefault(id(node.settings.kubelet), []).append(node)
    for nodes in groups.values():
        yield nodes, of_kubelet(inventory, nodes[0])


def _collect(
    inventory: Inventory, program: str, levels: list[KeyPath], flags: Arguments, settings: Json
) -> ProgramSettings:
    more = Distribution.of(inventory.spec).more_flags(inventory.spec, program)
    flags = {name.replace("_", "-"): values for name, values in flags.items()}
    flags |= {name: (*(flags.get(name) or ()), *values) for name, (values, _) in more.items()}
    elsewhere = {f"--{name}": at for name, (_, at) in more.items()}

    def place(path: KeyPath) -> KeyPath:
        """Find a setting on the most specific level that has most of its path."""
        if (first := str(path[0])) in elsewhere:
            return elsewhere[first]
        if first.startswith("--"):
            places = [(*level, "extraArgs", _written(inventory.source, level, first[2:])) for level in levels]
        else:
            places = [(*level, *between, *path) for between in (("settings",), ()) for level in levels]
        return min(places, key=lambda at: len(at) - len(inventory.source.locate(at)[0]))

    return ProgramSettings(inventory.source, program, flags, settings, place)


def _written(source: Source, level: KeyPath, flag: str) -> str | int:
    """Return a flag's key in a map, or its index in a list."""
    tree = value_at(source.root, (*level, "extraArgs"))
    entries = enumerate(tree) if isinstance(tree, list) else ((key, key) for key in tree or ())
    for key, entry in entries:
        name = entry.get("name", "") if isinstance(entry, dict) else entry
        if str(name).lstrip("-").partition("=")[0].replace("_", "-") == flag:
            return key if isinstance(key, int) else str(key)
    return flag


def _api_server(inventory: Inventory) -> ProgramSettings:
    """Collect the API server's flags, with those that its other keys imply."""
    spec, api = inventory.spec, inventory.spec.api_server
    plain = _collect(inventory, "kube-apiserver", [("apiServer",)], api.extra_args, {})
    lists = {ENABLE: ("enable", api.admission.enable), DISABLE: ("disable", api.admission.disable)}
    flags = plain.flags | {flag: (*own, *plain.items(flag)) for flag, (_, own) in lists.items() if own}
    if spec.network.node_ports != tuple(DEFAULTS["nodePorts"]):
        flags.setdefault("service-node-port-range", ("{}-{}".format(*spec.network.node_ports),))
    login: Arguments = (
        {"oidc-issuer-url": (api.oidc.issuer,), "oidc-client-id": (api.oidc.client_id,)} if api.oidc else {}
    )
    flags = login | flags
    files = {"audit": inventory.attachments.audit_policy, "admission": api.admission.settings}
    settings = {name: data for name, data in files.items() if data}

    def place(path: KeyPath) -> KeyPath:
        match path:
            case ("audit", *inner):
                return ("apiServer", "auditPolicy", *inner)
            case ("admission", *inner):
                return ("apiServer", "admission", "settings", *inner)
            case (str(flag),) if flag[2:] in login and flag[2:] not in plain.flags:
                return ("apiServer", "oidc")
            case ("--service-node-port-range",) if "service-node-port-range" not in plain.flags:
                return ("network", "nodePorts")
            case (str(flag), int(index)) if flag[2:] in lists and index < len(lists[flag[2:]][1]):
                at = ("apiServer", "admission", lists[flag[2:]][0])
                return (*at, index) if inventory.source.has(at) else (*at[:2], index)
        return plain.place(path)

    return replace(plain, flags=flags, settings=settings, place=place)
