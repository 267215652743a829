"""Ask Nix what the hosts' next systems will be like, with many hosts in each evaluation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, Self

from kubegen.cluster import Node, machines
from kubegen.errors import KubegenError
from kubegen.nix import evaluation
from kubegen.render import nix

_BEGINS = "trace: kubegen: evaluating "
# One evaluation takes at least the first number of hosts, and never as many as the second.
_FEWEST, _MOST = 6, 50


@dataclass(frozen=True)
class Login:
    """This is how the next system treats the user that kubegen logs in as."""

    sshd: bool
    ports: Sequence[int]
    permitted: bool
    sudo: bool
    keys: str
    home: bool


@dataclass(frozen=True)
class Package:
    """It has been evaluated, and not yet built."""

    derivation: str
    path: str
    built_on: str
    compiles: Mapping[str, str] | None = field(default=None, kw_only=True)
    """It holds the `version`, `derivation` and `path` of a Kubernetes that is built from source for it."""


@dataclass(frozen=True)
class System(Package):
    """It is a host's `toplevel`, whose assertions have passed."""

    runs_on: str
    release: str
    host_name: str
    upgrades_itself: bool
    """`system.autoUpgrade` rebuilds it from /etc/nixos, which knows no cluster."""
    version: str = ""
    """This is the release and, for a flake, the date of its nixpkgs."""
    kernel_params: Sequence[str] = ()
    boot_entries: int = 0
    """systemd-boot keeps this many generations, or all for 0."""
    parts: Sequence[str] = ()
    """These are its mount points and units."""


@dataclass(frozen=True)
class Preview:
    facts: Mapping[str, str]
    placeholder: bool
    login: Login
    system: System | None = None
    """It is None if the host does not take its node's role."""
    warnings: Sequence[str] = ()

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Self:
        system = fields["system"] and System(**fields["system"])
        login = Login(**fields["login"])
        return cls(fields["facts"], fields["placeholder"], login, system, fields["warnings"])


class HostFails(KubegenError):
    def __init__(self, node: Node, reason: str):
        super().__init__(f"the host {node.flake_attr} does not evaluate", reason)
        self.node, self.reason = node, reason


def function(wanted: Sequence[Mapping[str, object]]) -> str:
    """Return the Nix function from a flake's hosts to their previews."""
    source = (resources.files(__package__) / "preview.nix").read_text()
    return f"({source}) {nix.dumps(wanted)}"


def evaluate(
    flake: Path, nodes: Sequence[Node], arguments: Sequence[str], show: Callable[[str], None] = lambda _: None
) -> dict[str, Preview]:
    """Preview these hosts, all from one state of the flake. `show` gets each name as its turn comes."""
    for _ in range(2):  # Nix itself changes the flake when it locks an input.
        before = len(nodes) > _FEWEST and evaluation.digest(flake)
        previews, evaluations = dict[str, Preview](), 0
        while left := [node for node in nodes if node.name not in previews]:
            previews |= _evaluate_batch(flake, left[:_MOST], arguments, show)
            evaluations += 1
        if evaluations == 1 or evaluation.digest(flake) == before:
            return {node.name: previews[node.name] for node in nodes}
    raise KubegenError("the flake keeps changing while it is evaluated", "Finish your edits, then try again.")


def _evaluate_batch(
    flake: Path, nodes: Sequence[Node], arguments: Sequence[str], show: Callable[[str], None]
) -> dict[str, Preview]:
    order, alone, begun = {node.name: node for node in nodes}, {nodes[0].name}, [nodes[0].name]

    def follow(line: str) -> None:
        if line.startswith(_BEGINS):
            begun.append(line.removeprefix(_BEGINS))
            show(begun[-1])

    while True:
        wanted = [
            {"attribute": n.flake_attr, "node": name, "user": machines.ssh_user(n), "alone": name in alone}
            for name, n in order.items()
        ]
        try:
            answers = evaluation.apply_to_hosts(flake, function(wanted), arguments, follow)
        except evaluation.Failed as error:
            if (name := begun[-1]) in alone:
                raise HostFails(order[name], error.reason) from None
            # Sharing nixpkgs may be at fault. A host has failed only when it does so by itself.
            alone.add(name)
            order = {name: order[name]} | order
        else:
            return dict(zip(order, map(Preview.parse, answers), strict=False))
