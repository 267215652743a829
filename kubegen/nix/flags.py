"""Parse the flags after `--`. They are nixos-rebuild's, and each goes to its own step."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from kubegen.errors import KubegenError
from kubegen_node.nixos import PROFILE

# Each of these would deploy something else, or to somewhere else, than what was checked.
_OWNED = (
    *("--flake", "-F", "--no-flake", "--file", "-f", "--attr", "-A", "--store-path", "--rollback"),
    *("--target-host", "--specialisation", "-c"),
)
# These are the flags of some steps. A flag is its spellings, with an `=` for each value that it takes.
_STEPS = {
    ("evaluate", "build", "copy"): "--option== --verbose,-v --quiet --offline,--no-net",
    ("evaluate",): "--impure --refresh --accept-flake-config --no-registries --show-trace --include,-I= "
    "--override-input== --update-input= --recreate-lock-file --commit-lock-file "
    "--no-update-lock-file --no-write-lock-file",
    ("build",): "--max-jobs,-j= --cores= --builders= --log-format= --keep-going,-k --keep-failed,-K "
    "--fallback --print-build-logs,-L",
    ("copy",): "--substitute-on-destination,--use-substitutes,-s",
    # kubegen always does what these ask for.
    (): "--diff --fast --no-reexec --no-build-nix --no-ssh-tty --no-build-output,--no-link,-Q "
    "--sudo --use-remote-sudo",
}
# Each of these has advice on what to do in its place.
_REFUSED = {
    "--upgrade --upgrade-all": "Run `nix flake update nixpkgs` first.",
    "--elevate --ask-sudo-password --ask-elevate-password -S": "Let `ssh.user` use sudo without a password.",
    "--json": "Put it before the --.",
    "--debug": "Put --verbose before the --.",
    "--image-variant": "Run `nixos-rebuild build-image` yourself.",
    "--repair": "Run `nix-store --verify --check-contents --repair` on the machine whose store is damaged.",
}


@dataclass
class Flags:
    evaluate: list[str] = field(default_factory=list)
    build: list[str] = field(default_factory=list)
    copy: list[str] = field(default_factory=list)
    build_host: str | None = None
    install_bootloader: bool = False
    profile_name: str = "system"

    @classmethod
    def parse(cls, passed: Sequence[str]) -> Self:
        if owned := [word for word in passed if word.partition("=")[0] in _OWNED]:
            flag = owned[0].partition("=")[0]
            if flag == "--rollback":
                raise KubegenError("--rollback would bypass kubegen's checks", "Run `kubegen rollback`.")
            raise KubegenError(f"{flag} is set by kubegen", "Leave it out, or run nixos-rebuild yourself.")
        for flags, remedy in _REFUSED.items():
            for flag in {word.partition("=")[0] for word in passed}.intersection(flags.split()):
                raise KubegenError(f"kubegen cannot do what {flag} asks of nixos-rebuild", remedy)
        parser = _Parser(add_help=False, allow_abbrev=False)
        parser.add_argument("--build-host")
        parser.add_argument("--install-bootloader", "--install-grub", action="store_true")
        parser.add_argument("--profile-name", "-p")
        for steps, flags in _STEPS.items():
            for flag in flags.split():
                spellings = flag.rstrip("=").split(",")
                parser.add_argument(
                    *spellings, nargs=flag.count("="), action=_PassOn, const=steps, default=argparse.SUPPRESS
                )
        return parser.parse_args(passed, cls())

    @property
    def profile(self) -> str:
        return str(PROFILE) if self.profile_name == "system" else f"{PROFILE}-profiles/{self.profile_name}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise KubegenError(f"after `--`: {message}", "Only flags of nixos-rebuild go after --.")


class _PassOn(argparse.Action):
    def __call__(self, parser: object, flags: object, values: Any, spelling: str | None = None) -> None:
        for step in self.const:
            getattr(flags, step).extend([self.option_strings[0], *values])
