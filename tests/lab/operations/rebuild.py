"""Stands in for nixos-rebuild, which would have to build: it evaluates the host for the lab's switch.

It reaches the host as the real one does: with NIX_SSHOPTS, through sudo when asked, in a transient unit.
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.lab import evaluate
from tests.lab.node import ACTIVATE


def main() -> int:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("action", choices=["switch"])
    parser.add_argument("--flake", required=True)
    parser.add_argument("--target-host", required=True)
    parser.add_argument("--override-input", nargs=2, action="append")
    for flag in ("--sudo", "--no-reexec", "--offline"):
        parser.add_argument(flag, action="store_true")
    args = parser.parse_args()

    folder, _, name = args.flake.partition("#")
    system = evaluate.hosts(Path(folder).resolve(), [name])[name]
    unit = "systemd-run --collect --pipe --quiet --unit=nixos-rebuild-switch-to-configuration"
    command = f"{'sudo ' if args.sudo else ''}{unit} {ACTIVATE} switch {system.path}"
    target = args.target_host.replace("[", "").replace("]", "")
    return subprocess.run(["ssh", *shlex.split(os.environ["NIX_SSHOPTS"]), target, command]).returncode


if __name__ == "__main__":
    sys.exit(main())
