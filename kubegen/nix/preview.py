"""Say what kubegen asks Nix about a host's next system, before it builds that."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Self

from kubegen.cluster import Node, machines
from kubegen.render import nix

FUNCTION = (resources.files(__package__) / "preview.nix").read_text()
MOST = 10  # No process has the memory for so many hosts.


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


def question(node: Node) -> dict[str, str]:
    return {"attribute": node.flake_attr, "node": node.name, "user": machines.ssh_user(node)}


def function(nodes: Sequence[Node], alone: Collection[str], megabytes: int) -> str:
    """Return the Nix function from a flake's hosts to the previews of as many of these as fit in memory.

    Those that are `alone` share nixpkgs with no other.
    """
    wanted = [{**question(node), "alone": node.name in alone} for node in nodes]
    return f"({FUNCTION}) {megabytes} {nix.dumps(wanted)}"
