"""`check`: evaluates hosts, and builds nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kubegen.cluster import Cluster, Node
from kubegen.remote import evaluation
from kubegen.render import nix, options


@dataclass(frozen=True)
class Verdict:
    node: str
    derivation: str | None
    warnings: Sequence[str] = ()
    error: str | None = None


def one_of_each_shape(cluster: Cluster) -> list[Node]:
    """Nodes have one shape when their generated options differ in nothing but name and addresses."""
    shapes: dict[object, Node] = {}
    for node in cluster.nodes:
        values = options.host(cluster, node)
        del values["node"]["name"]
        shapes.setdefault(
            (nix.dumps(values), node.settings.system, node.settings.modules, node.settings.machine is None),
            node,
        )
    return list(shapes.values())


def evaluate(flake: Path, node: Node, nix_arguments: Sequence[str] = ()) -> Verdict:
    """The host's system derivation, provided that the host does take this node's role."""
    name = nix.dumps(node.name)
    problem = nix.dumps(f"the host {node.flake_attr} does not import nixosModules.{nix.name(node.name)}")
    function = (
        f"hosts: let inherit (hosts.{nix.name(node.flake_attr)}) config; in "
        f"if config.kubegen.node.name or null != {name} then throw {problem} else "
        "{ inherit (config) warnings; derivation = config.system.build.toplevel.drvPath; }"
    )
    try:
        found = evaluation.of_hosts(flake, function, nix_arguments)
    except evaluation.Failed as error:
        return Verdict(node.name, None, error=f"error: {error.reason}")
    return Verdict(node.name, found["derivation"], found["warnings"])
