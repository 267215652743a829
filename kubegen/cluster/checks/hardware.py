"""Checks that each machine can be installed, and reached afterwards."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from kubegen.cluster.infrastructure import Infrastructure
from kubegen.inventory.levels import ListedNode, levels_of
from kubegen.inventory.loading import Inventory
from kubegen.inventory.reader.source import KeyPath
from kubegen.inventory.sections.machine import MachineSettings
from kubegen.inventory.sections.providers import MachineKeys
from kubegen.inventory.types.addresses import by_family


def check(inventory: Inventory, provider: str | None) -> None:
    sets_gateways = Infrastructure.of(inventory.spec).has_own_network
    for node in inventory.nodes:
        if (provider or node.settings.machine) and not lost(inventory, node, "machine"):
            _keys(inventory, node, provider)
        if node.settings.machine:
            _login_and_disk_keys(inventory, node, node.settings.machine)
            _persistence(inventory, node)
            # A network of the node's own may bring its routes along.
            own_routes = node.settings.machine.network and not node.settings.gateway
            if not (sets_gateways or own_routes or lost(inventory, node, "gateway")):
                _gateways(inventory, node)
    _unused(inventory)


def lost(inventory: Inventory, node: ListedNode, *path: str) -> bool:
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
        at = node.origin(source, "machine", "public")
        source.error(at, "this has no effect without `provider` or `dns`", "Remove it.")


def _login_and_disk_keys(inventory: Inventory, node: ListedNode, machine: MachineSettings) -> None:
    source = inventory.source
    if not node.settings.ssh.authorized_keys and not lost(inventory, node, "ssh", "authorizedKeys"):
        remedy = "Give your public key, or its file, in `ssh.authorizedKeys`."
        source.error(node.origin(source, "machine"), "nobody could log in to this machine", remedy)
    if machine.key_files() and not machine.disko and not lost(inventory, node, "machine", "disko"):
        at = node.origin(source, "machine", "diskKeys")
        remedy = "Give it a `machine.disko` that uses the key, or `diskKeys: null`."
        source.error(at, f"{node.name} has kubegen's layout, which encrypts nothing", remedy)


def _persistence(inventory: Inventory, node: ListedNode) -> None:
    source, root, key_dir = inventory.source, node.settings.persistence, node.settings.key_dir
    if root is None:
        return
    if not re.fullmatch(r"(?!/(nix|etc|var|var/lib|var/log)$|/boot(/|$))[\w./-]+", root, re.ASCII):
        remedy = "Name a folder of its own in letters, digits, `.`, `_` and `-`, such as /persist."
        source.error(node.origin(source, "persistence"), f"a machine cannot mount {root}", remedy)
    elif key_dir and not PurePosixPath(key_dir).is_relative_to(root):
        message = f"{key_dir} would be wiped at each boot"
        source.error(node.origin(source, "keyDir"), message, f"Choose a folder under {root}.")


def _gateways(inventory: Inventory, node: ListedNode) -> None:
    source, at = inventory.source, node.origin(inventory.source, "gateway")
    gateways = by_family(node.settings.gateway)
    own = by_family(node.addresses)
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
            used[at, reason] = used.get((at, reason), False) or applies or lost(inventory, node, "machine")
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
