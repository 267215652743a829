"""Switches a host with nixos-rebuild."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from kubegen.errors import KubegenError
from kubegen.remote.ssh import Host
from kubegen.support import process

# Each of these would deploy something else, or to somewhere else, than what was checked.
_OWNED = (
    *("--flake", "-F", "--no-flake", "--file", "-f", "--attr", "-A", "--store-path", "--rollback"),
    *("--target-host", "--specialisation", "-c"),
)
# Those of nixos-rebuild's flags that decide how a flake evaluates, and how many values each takes.
_FOR_EVALUATION = {
    **dict.fromkeys(("--impure", "--offline", "--no-net", "--refresh", "--accept-flake-config"), 0),
    **dict.fromkeys(("--no-registries", "--no-update-lock-file", "--recreate-lock-file", "--show-trace"), 0),
    **dict.fromkeys(("--include", "-I", "--update-input"), 1),
    **dict.fromkeys(("--override-input", "--option"), 2),
}


def for_evaluation(passed: Sequence[str]) -> list[str]:
    """Those of the arguments for nixos-rebuild that `nix eval` needs in order to see the same hosts."""
    words = [part for word in passed for part in (word.split("=", 1) if word.startswith("--") else [word])]
    if owned := [word for word in words if word in _OWNED]:
        raise KubegenError(f"{owned[0]} is kubegen's to set", "Leave it out, or run nixos-rebuild yourself.")
    found = ((at, _FOR_EVALUATION[word]) for at, word in enumerate(words) if word in _FOR_EVALUATION)
    return [word for at, values in found for word in words[at : at + 1 + values]]


def command(host: Host, passed: Sequence[str]) -> list[str]:
    """To be run in the flake's folder, whose path may hold what a flake reference cannot."""
    words = ["nixos-rebuild", "switch", "--flake", f".#{host.node.flake_attr}"]
    if not host.local:
        target = f"{host.user}@[{host.address}]" if ":" in host.address else host.destination
        # The host's own nixos-rebuild may be for another architecture than this machine's.
        words += ["--target-host", target, "--no-reexec"]
        words += ["--build-host", target] if host.node.settings.ssh.build_on_target else []
    return [*words, *(["--sudo"] if host.needs_sudo else []), *passed]


def environment(host: Host) -> dict[str, str]:
    if host.local:
        return {}
    return {"NIX_SSHOPTS": shlex.join(host.options)}


def switch(flake: Path, host: Host, passed: Sequence[str], show: Callable[[str], None]) -> None:
    process.follow(command(host, passed), show, env=environment(host), cwd=flake)
