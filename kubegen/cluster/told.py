"""What the inventory tells each program beyond kubegen's defaults, and where it says so."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from kubegen.cluster.distribution import Distribution
from kubegen.cluster.model import Node
from kubegen.inventory.levels import ListedNode, levels_of
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath, Source
from kubegen.inventory.types.freeform import Arguments, Json
from kubegen.support.tables import DEFAULTS

ENABLE, DISABLE = "enable-admission-plugins", "disable-admission-plugins"


@dataclass(frozen=True)
class Told:
    """A name is a flag with its dashes, or a field's path with dots."""

    program: str
    flags: Arguments
    settings: Json
    place: Callable[[KeyPath], KeyPath]
    """From a flag with its dashes, or a field's path, to its place in the inventory."""

    def at(self, name: str) -> KeyPath:
        return self.place(tuple(name.split(".")))

    def given(self, *names: str) -> tuple[str, Any]:
        """The first of these that has a value, and that value. Of a flag it is the last, as text."""
        for name in names:
            value: Any = (self.flags.get(name[2:]) or [None])[-1] if name.startswith("--") else self.settings
            for key in () if name.startswith("--") else name.split("."):
                value = value.get(key) if isinstance(value, dict) else None
            if value is not None:
                return name, value
        return names[0], None

    def items(self, flag: str) -> list[str]:
        """Of a flag that takes a list."""
        return [item for each in self.flags.get(flag) or () for item in each.split(",") if item]

    def turns_off(self, *names: str) -> str | None:
        """Which of these is set to false."""
        name, value = self.given(*names)
        return name if str(value).lower() in ("false", "f", "0") else None

    def turns_on(self, *names: str) -> str | None:
        name, value = self.given(*names)
        return name if str(value).lower() in ("true", "t", "1") else None


def of_cluster(inventory: Inventory) -> dict[str, Told]:
    """The programs that are told the same on every node."""
    spec = inventory.spec
    scheduler = spec.scheduler
    found = (
        _api_server(inventory),
        _told(inventory, "etcd", [("etcd",)], spec.etcd.extra_args),
        _told(
            inventory, "kube-controller-manager", [("controllerManager",)], spec.controller_manager.extra_args
        ),
        _told(inventory, "kube-scheduler", [("scheduler",)], scheduler.extra_args, scheduler.settings),
        _told(inventory, "kube-proxy", [("kubeProxy",)], {}, spec.kube_proxy.settings),
    )
    return {each.program: each for each in found}


def of_kubelet(inventory: Inventory, node: ListedNode | Node) -> Told:
    kubelet = node.settings.kubelet
    levels: list[KeyPath] = [(*level, "kubelet") for level in levels_of(node.name, node.pool)]
    return _told(inventory, "kubelet", levels, kubelet.extra_args, kubelet.configuration())


def kubelets(inventory: Inventory) -> Iterator[tuple[list[ListedNode], Told]]:
    """For each group of nodes that share all its settings."""
    groups: dict[int, list[ListedNode]] = {}
    for node in inventory.nodes:
        if node.settings.runs_kubelet:
            groups.setdefault(id(node.settings.kubelet), []).append(node)
    for nodes in groups.values():
        yield nodes, of_kubelet(inventory, nodes[0])


def _told(
    inventory: Inventory, program: str, levels: list[KeyPath], flags: Arguments, settings: Json | None = None
) -> Told:
    more = Distribution.of(inventory.spec).more_flags(inventory.spec, program)
    flags = {name.replace("_", "-"): values for name, values in flags.items()}
    flags |= {name: (*(flags.get(name) or ()), *values) for name, (values, _) in more.items()}
    elsewhere = {f"--{name}": at for name, (_, at) in more.items()}
    return Told(program, flags, settings or {}, partial(_place, inventory.source, levels, elsewhere))


def _place(source: Source, levels: list[KeyPath], elsewhere: dict[str, KeyPath], path: KeyPath) -> KeyPath:
    """On the most particular level that has most of it."""
    if (first := str(path[0])) in elsewhere:
        return elsewhere[first]
    if first.startswith("--"):
        places = [(*level, "extraArgs", _written(source, level, first[2:])) for level in levels]
    else:
        places = [(*level, *between, *path) for between in (("settings",), ()) for level in levels]
    return min(places, key=lambda at: len(at) - len(source.locate(at)[0]))


def _written(source: Source, level: KeyPath, flag: str) -> str | int:
    """A flag's key in a map, or its index in a list."""
    tree: Any = source.root
    for key in (*level, "extraArgs"):
        tree = tree.get(key) if isinstance(tree, dict) else None
    entries = enumerate(tree) if isinstance(tree, list) else ((key, key) for key in tree or ())
    for key, entry in entries:
        name = entry.get("name", "") if isinstance(entry, dict) else entry
        if str(name).lstrip("-").partition("=")[0].replace("_", "-") == flag:
            return key if isinstance(key, int) else str(key)
    return flag


def _api_server(inventory: Inventory) -> Told:
    """With what its other keys come to."""
    spec, api = inventory.spec, inventory.spec.api_server
    told = _told(inventory, "kube-apiserver", [("apiServer",)], api.extra_args)
    lists = {ENABLE: ("enable", api.admission.enable), DISABLE: ("disable", api.admission.disable)}
    flags = told.flags | {flag: (*own, *told.items(flag)) for flag, (_, own) in lists.items() if own}
    if spec.network.node_ports != tuple(DEFAULTS["nodePorts"]):
        flags.setdefault("service-node-port-range", ("{}-{}".format(*spec.network.node_ports),))
    login: Arguments = (
        {"oidc-issuer-url": (api.oidc.issuer,), "oidc-client-id": (api.oidc.client_id,)} if api.oidc else {}
    )
    flags = login | flags
    settings = {"audit": inventory.attachments.audit_policy, "admission": api.admission.settings}

    def place(path: KeyPath) -> KeyPath:
        match path:
            case ("audit", *inner):
                return ("apiServer", "auditPolicy", *inner)
            case ("admission", *inner):
                return ("apiServer", "admission", "settings", *inner)
            case (str(flag),) if flag[2:] in login and flag[2:] not in told.flags:
                return ("apiServer", "oidc")
            case ("--service-node-port-range",) if "service-node-port-range" not in told.flags:
                return ("network", "nodePorts")
            case (str(flag), int(index)) if flag[2:] in lists and index < len(lists[flag[2:]][1]):
                at = ("apiServer", "admission", lists[flag[2:]][0])
                return (*at, index) if inventory.source.has(at) else (*at[:2], index)
        return told.place(path)

    return Told(told.program, flags, {key: data for key, data in settings.items() if data}, place)
