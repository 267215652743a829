"""Evaluate hosts for `check`, and build nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from kubegen.cluster import Cluster, Node
from kubegen.nix import arguments, evaluation, hosts
from kubegen.nix.hosts import Remembering
from kubegen.nix.preview import Preview
from kubegen.operation import Log
from kubegen.project import Project
from kubegen.render import nix, options, stamp


@dataclass(frozen=True)
class Verdict:
    node: str
    derivation: str | None
    warnings: Sequence[str] = ()
    error: str | None = None
    placeholder: bool = False
    """It evaluates, but has no machine's configuration, and so cannot be deployed."""


def check(
    project: Project, flags: Sequence[str], log: Log, show: Log, *, every: bool, cache: bool = True
) -> list[Verdict]:
    """Evaluate every host, or one of each shape. `show` gets each node's name as its turn comes."""
    arguments.require_current(project)
    arguments.announce(project, flags, log)
    nodes = project.cluster().nodes if every else one_of_each_shape(project.cluster(), project.out)
    with evaluation.reporting_lock_changes(project.flake, log):
        return evaluate_all(
            Remembering(project, not cache), nodes, arguments.with_local_inputs(project, flags), show
        )


def one_of_each_shape(cluster: Cluster, out: Path | None = None) -> list[Node]:
    """Pick one node of each shape.

    Nodes have one shape when their options differ only in name and addresses, and their own files agree.
    Those files are under `out`. In a flake of the user's own, any host may differ.
    """
    shapes: dict[object, Node] = {}
    for node in cluster.nodes:
        values, settings = options.host(cluster, node), node.settings
        del values["node"]["name"]
        values.pop("peers", None)
        own = out and (node.name if cluster.spec.flake else _own_files(out / "hosts" / node.name))
        shape = (nix.dumps(values), settings.system, settings.modules, settings.machine is None, own)
        shapes.setdefault(shape, node)
    return list(shapes.values())


def evaluate_all(
    remembering: Remembering, nodes: Sequence[Node], flags: Sequence[str], show: Log
) -> list[Verdict]:
    # A host that fails does not hide the verdicts of the others.
    verdicts: dict[str, Verdict] = {}
    while left := [node for node in nodes if node.name not in verdicts]:
        try:
            previews = hosts.evaluate(remembering.project.flake, left, flags, show, remembering)
        except hosts.HostFails as error:
            verdicts[error.node.name] = Verdict(error.node.name, None, error=f"error: {error.reason}")
        else:
            verdicts |= {node.name: _verdict(node, previews[node.name]) for node in left}
    return [verdicts[node.name] for node in nodes]


def _verdict(node: Node, host: Preview) -> Verdict:
    if not host.system:
        error = f"error: the host {node.flake_attr} does not import nixosModules.{nix.name(node.name)}"
        return Verdict(node.name, None, error=error)
    return Verdict(node.name, host.system.derivation, host.warnings, placeholder=host.placeholder)


def _own_files(folder: Path) -> frozenset[tuple[Path, bytes]]:
    paths = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".age")
    contents = ((path.relative_to(folder), path.read_bytes()) for path in paths)
    return frozenset(pair for pair in contents if stamp.origin(pair[1]) is not stamp.Origin.OURS)
