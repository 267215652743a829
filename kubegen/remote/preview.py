"""Asks Nix what a host's next system will be like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.remote import evaluation
from kubegen.remote.ssh import Host
from kubegen.render import nix


@dataclass(frozen=True)
class Login:
    """How the next system treats the user that kubegen logs in as."""

    sshd: bool
    ports: Sequence[int]
    permitted: bool
    sudo: bool
    keys: str
    home: bool


@dataclass(frozen=True)
class Preview:
    facts: Mapping[str, str]
    placeholder: bool
    units: Mapping[str, str]
    login: Login


def evaluate(flake: Path, host: Host, arguments: Sequence[str], *, adopting: Path | None = None) -> Preview:
    """`adopting` is a module outside the flake, which takes the placeholder's place."""
    system = f"hosts.{nix.name(host.node.flake_attr)}"
    if adopting:
        definers = f"{system}.options.system.checks.files"
        placeholder = f'builtins.filter (file: baseNameOf file == "placeholder.nix") {definers}'
        modules = f"[ {nix.dumps(str(adopting))} {{ disabledModules = {placeholder}; }} ]"
        system, arguments = f"{system}.extendModules {{ modules = {modules}; }}", [*arguments, "--impure"]
    source = (resources.files(__package__) / "scripts/preview.nix").read_text()
    function = f"hosts: ({source}) {{ host = {system}; user = {nix.dumps(host.user)}; }}"
    try:
        found = evaluation.of_hosts(flake, function, arguments)
    except evaluation.Failed as error:
        raise KubegenError(f"the host {host.node.flake_attr} does not evaluate", error.reason) from None
    return Preview(found["facts"], found["placeholder"], found["units"], Login(**found["login"]))
