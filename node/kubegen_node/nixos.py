"""Know where NixOS keeps its systems, and what in them needs a reboot."""

import re
from collections.abc import Mapping
from pathlib import Path

from kubegen_node import files

CURRENT = Path("/run/current-system")
BOOTED = Path("/run/booted-system")
PROFILE = Path("/nix/var/nix/profiles/system")
BOOT_PARTS = ("kernel", "initrd", "kernel-modules", "kernel-params")


def boot_parts(system: Path) -> dict[str, str]:
    """Return the store path of each part that only a reboot loads, or for the parameters their text."""
    return {
        part: files.read(system / part) if part == "kernel-params" else str((system / part).resolve())
        for part in BOOT_PARTS
        if (system / part).exists()
    }


def unloaded(parts: Mapping[str, str], booted: Mapping[str, str]) -> tuple[str, ...]:
    """Return the names of the parts that differ from those which the machine has booted."""
    return tuple(name for name, content in parts.items() if content != booted.get(name, ""))


def needs_reboot_for(system: Path) -> tuple[str, ...]:
    return unloaded(boot_parts(system), boot_parts(BOOTED))


def generations(profile: Path) -> dict[int, Path]:
    """Return the system of each generation, with the oldest first."""
    links = {_number(link): link for link in profile.parent.glob(f"{profile.name}-[0-9]*-link")}
    return {
        number: links[number].resolve() for number in sorted(filter(None, links)) if links[number].exists()
    }


def generation(profile: Path) -> int | None:
    return _number(profile.readlink()) if profile.is_symlink() else None


def _number(link: Path) -> int | None:
    return int(found[1]) if (found := re.search(r"-([0-9]+)-link$", link.name)) else None
