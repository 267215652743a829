"""Read an inventory, and the files that it names."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.inventory import attachments, public_keys, secrets
from kubegen.inventory.attachments import Attachments
from kubegen.inventory.levels import ListedNode, listed_nodes
from kubegen.inventory.reader import document
from kubegen.inventory.reader.limits import Budget
from kubegen.inventory.reader.source import Source
from kubegen.inventory.sections.spec import Spec
from kubegen.inventory.types.values import shown
from kubegen.inventory.validation import validate


@dataclass(frozen=True)
class Inventory:
    """This holds what could be read. `cluster.derive` raises the problems in `source` with its own."""

    source: Source
    spec: Spec
    nodes: tuple[ListedNode, ...]
    attachments: Attachments
    authorized_keys: Mapping[str, tuple[str, ...]]
    """Each entry of an `ssh.authorizedKeys` stands for these public keys."""

    @property
    def kubelets(self) -> list[ListedNode]:
        return [node for node in self.nodes if node.settings.runs_kubelet]

    def path(self, written: str) -> Path:
        return self.source.beside(written)

    def error(self, node: ListedNode, setting: str, message: str, remedy: str) -> None:
        """Report a node's setting, by its path with dots, on the level that gives it."""
        self.source.error(node.origin(self.source, *setting.split(".")), message, remedy)


def parse(data: bytes, file: Path, model: type[Spec]) -> Inventory:
    """Parse an inventory with `model`, which has the plug-ins' keys."""
    trees, problems = document.read(data, file, budget := Budget())
    if len(trees) > 1:
        line = min(getattr(trees[1], "lines", {}).values(), default=1)
        raise KubegenError("a second YAML document starts here", "Remove the `---` before it.", file, line)
    if not trees or not isinstance(root := trees[0], document.Map):
        content = shown(trees[0]) if trees else "empty"
        raise KubegenError(f"the inventory is {content}", "It needs the keys `name` and `nodes`.", file, 1)
    source = Source(file, root, problems, budget=budget)
    spec = validate(source, model)
    nodes = listed_nodes(spec, source)
    attached = attachments.read(spec, source)
    inventory = Inventory(source, spec, nodes, attached, public_keys.read(source, nodes))
    _find_modules(inventory)
    secrets.check(source)
    return inventory


def _find_modules(inventory: Inventory) -> None:
    users = {module: (node, key) for node in inventory.nodes for module, key in node.settings.nix_files()}
    for module, (node, key) in users.items():
        path = inventory.path(module)
        if not (os.path.isfile(path) or os.path.isfile(path / "default.nix")):  # noqa: PTH113 (Path may raise)
            message = f"there is no Nix file at {path}"
            inventory.error(node, ".".join(key), message, "Paths are relative to the inventory.")
