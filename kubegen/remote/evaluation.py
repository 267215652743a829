"""Evaluates hosts with Nix, building nothing."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from kubegen.cluster import Cluster, Node
from kubegen.render import inputs, nix, options
from kubegen.support import process

NIX = ("nix", "--extra-experimental-features", "nix-command flakes")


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


def local_inputs(cluster: Cluster) -> dict[str, Path]:
    """Copies of the flake's inputs under $KUBEGEN_INPUTS, for machines that cannot fetch them."""
    folder = Path(os.environ.get("KUBEGEN_INPUTS") or Path.home() / ".cache/kubegen/inputs")
    wanted = (each.name for each in inputs.needed(cluster))
    return {name: (folder / name).resolve() for name in wanted if (folder / name).is_dir()}


def override_arguments(copies: dict[str, Path]) -> list[str]:
    return [
        word
        for name, path in copies.items()
        for word in ("--override-input", name, f"path:{quote(str(path))}")
    ]


def evaluate(flake: Path, node: Node, nix_arguments: Sequence[str] = ()) -> Verdict:
    """The host's system derivation, provided that the host does take this node's role."""
    name = nix.dumps(node.name)
    problem = nix.dumps(f"the host {node.flake_attr} does not import nixosModules.{nix.name(node.name)}")
    function = (
        f"hosts: let inherit (hosts.{nix.name(node.flake_attr)}) config; in "
        f"if config.kubegen.node.name or null != {name} then throw {problem} else "
        "{ inherit (config) warnings; derivation = config.system.build.toplevel.drvPath; }"
    )
    command = [*NIX, "eval", "--json", "--no-write-lock-file", *nix_arguments]
    result = process.run([*command, ".#nixosConfigurations", "--apply", function], cwd=flake, check=False)
    if result.returncode:
        output = result.stderr.decode(errors="replace")
        return Verdict(node.name, None, error=output[max(output.rfind("error:"), 0) :].strip())
    found = json.loads(result.stdout)
    return Verdict(node.name, found["derivation"], found["warnings"])
