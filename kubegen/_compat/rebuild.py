"""Evaluating one host and switching it with nixos-rebuild, as the first release did."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from kubegen.remote import evaluation, preview
from kubegen.remote.flags import Flags
from kubegen.remote.preview import HostFails, Preview
from kubegen.remote.ssh import Host
from kubegen.render import nix
from kubegen.support import process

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
    Flags.parse(passed)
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


def evaluate(flake: Path, host: Host, arguments: Sequence[str], *, adopting: Path | None = None) -> Preview:
    """`adopting` is a module outside the flake, which takes the placeholder's place."""
    attribute = nix.name(host.node.flake_attr)
    system = f"hosts.{attribute}"
    if adopting:
        definers = f"{system}.options.system.checks.files"
        placeholder = f'builtins.filter (file: baseNameOf file == "placeholder.nix") {definers}'
        modules = f"[ {nix.dumps(str(adopting))} {{ disabledModules = {placeholder}; }} ]"
        system, arguments = f"{system}.extendModules {{ modules = {modules}; }}", [*arguments, "--impure"]
    # No node has an empty name, so the system and its assertions are left alone.
    wanted = {"attribute": host.node.flake_attr, "node": "", "user": host.user, "alone": True}
    function = f"hosts: {preview.function([wanted])} {{ {attribute} = {system}; }}"
    try:
        return Preview.parse(evaluation.of_hosts(flake, function, ["--no-write-lock-file", *arguments])[0])
    except evaluation.Failed as error:
        raise HostFails(host.node, error.reason) from None
