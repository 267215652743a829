"""Work out what a system would change on this machine, and change nothing."""

import json
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from kubegen_node import boot_loader, files, nixos, process, systemd
from kubegen_node.boot_loader import Loader
from kubegen_node.process import Refusal
from kubegen_node.settings import parse_variables

BOOT = Path("/boot")
_NIX = ("nix", "--extra-experimental-features", "nix-command")


@dataclass(frozen=True)
class Change:
    system: str
    facts: dict[str, str] = field(default_factory=dict)
    release: str = ""
    restarts: tuple[str, ...] = ()
    reloads: tuple[str, ...] = ()
    starts: tuple[str, ...] = ()
    stops: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    """These are the lines of `nix store diff-closures`."""
    unloaded: tuple[str, ...] = ()
    """Only a reboot loads these parts."""
    inhibitors: tuple[str, ...] = ()
    """These keep the running system from being switched to the new one."""
    boot_loader: Loader = Loader.NONE
    boot_lacks: int = 0
    """/boot needs this many more bytes for the kernel and the initrd."""
    boot_frees: int = 0
    """The boot loader's installer frees this many bytes first, once the new system is the default."""
    generation: int | None = None
    """The system is this generation of the profile, to which a rollback returns."""


def main(system: str, boot_entries: str = "0", *key_files: str) -> Change | None:
    """`boot_entries` is how many generations systemd-boot keeps, and `key_files` are about to change."""
    if system != "previous":
        return inspect(Path(system), int(boot_entries), key_files)
    systems = nixos.generations(nixos.PROFILE)
    number = previous_generation(systems, nixos.generation(nixos.PROFILE) or 0, nixos.CURRENT.resolve())
    return replace(inspect(systems[number]), generation=number) if number else None


def previous_generation(systems: Mapping[int, Path], default: int, running: Path) -> int | None:
    previous = max((number for number in systems if number < default), default=0)
    # What --no-rollback has left running never became a generation.
    if default in systems and running not in (systems[default], systems.get(previous)):
        return default
    return previous or None


def inspect(new: Path, boot_entries: int = 0, key_files: Iterable[str] = ()) -> Change:
    dry_run = process.capture(new / "bin/switch-to-configuration", "dry-activate")
    plan = process.text(dry_run.stdout + dry_run.stderr)
    if dry_run.returncode:
        raise Refusal(f"{plan}\nthe new system's pre-switch checks fail on this machine")
    packages = process.output(*_NIX, "store", "diff-closures", nixos.CURRENT.resolve(), new)
    lacks, frees = _room_to_boot(new, boot_entries)
    return replace(
        unit_changes(str(new), plan, _added_units(new), _holders(key_files), _followers()),
        facts=parse_variables(files.read(new / "etc/kubegen/node")),
        release=parse_variables(files.read(new / "etc/os-release")).get("VERSION_ID", ""),
        packages=tuple(re.sub(r"\x1b\[[0-9;]*m", "", packages).splitlines()),
        unloaded=nixos.needs_reboot_for(new),
        inhibitors=inhibitors(nixos.CURRENT, new, systemd.value("dbus.service", "Id")),
        boot_loader=boot_loader.detect(),
        boot_lacks=lacks,
        boot_frees=frees,
    )


def unit_changes(
    system: str, plan: str, added: set[str], rekeyed: set[str], followers: Mapping[str, set[str]]
) -> Change:
    """Complete the plan of `switch-to-configuration` with what systemd and new keys add to it."""
    planned = re.findall(r"(?m)^would (\w+) the following units: (.*)$", plan)
    stop, start, restart, reload = (
        {unit for action, units in planned if action == verb for unit in units.split(", ")}
        for verb in ("stop", "start", "restart", "reload")
    )
    restart |= (stop & start) | rekeyed | set(re.findall(r"(?m)^would restart (systemd)$", plan))
    while more := set().union(*(followers.get(unit, ()) for unit in restart)) - restart:
        restart |= more
    restart -= stop - start
    groups = (restart, reload - restart, (start | added) - restart, stop - start)
    restarts, reloads, starts, stops = (tuple(sorted(units)) for units in groups)
    return Change(system, restarts=restarts, reloads=reloads, starts=starts, stops=stops)


def inhibitors(old: Path, new: Path, running_dbus: str) -> tuple[str, ...]:
    def declared(system: Path, has_broker: bool) -> dict[str, str]:
        # NixOS 25.11 and older do not record which D-Bus they have.
        assumed = {"dbus-implementation": "broker" if has_broker else "dbus"}
        init = {"init": files.read(system / "init-interface-version")}
        return assumed | dict(json.loads(files.read(system / "switch-inhibitors") or "{}")) | init

    before = declared(old, "broker" in running_dbus)
    after = declared(new, (new / "etc/systemd/system/dbus-broker.service").exists())
    return tuple(f"{key}: {was} → {after[key]}" for key, was in before.items() if after.get(key, was) != was)


def _added_units(new: Path) -> set[str]:
    """NixOS names neither the units that it starts for the first time, nor those of the first switch."""
    links = (link for kind in ("wants", "requires") for link in new.glob(f"etc/systemd/system/*.{kind}/*"))
    return {
        link.name
        for link in links
        if link.exists()
        and (
            link.parent.stem == "sysinit-reactivation.target"
            or not (nixos.CURRENT / link.relative_to(new)).exists()
        )
        and not systemd.is_active(link.name)
    }


def _holders(key_files: Iterable[str]) -> set[str]:
    """A service holds a copy of each key file that it was started with, also after it has exited."""
    folders = [
        folder
        for top in ("credentials", "kubegen-credentials")
        for folder in Path("/run", top).glob("*.service")
    ]
    return {
        folder.name for file in key_files for folder in folders if (folder / file.replace("/", "-")).exists()
    }


def _followers() -> dict[str, set[str]]:
    """Return for each running unit the running ones that systemd restarts with it."""
    units = systemd.show("--state=active", "--property=Id,RequiredBy,RequisiteOf,BoundBy,ConsistsOf", "*")
    named = {unit.pop("Id"): set(" ".join(unit.values()).split()) for unit in units}
    return {name: others & named.keys() for name, others in named.items()}


def _room_to_boot(new: Path, boot_entries: int) -> tuple[int, int]:
    """Return the bytes that /boot lacks, and those that systemd-boot would free.

    On a file system of its own, a boot loader keeps copies of kernels and initrds, named after their hashes.
    """

    def images(*systems: Path) -> dict[str, Path]:
        paths = ((system / part).resolve() for system in systems for part in ("kernel", "initrd"))
        return {str(path)[11:43]: path for path in paths if path.exists()}

    if not ((BOOT / "kernels").is_dir() or (BOOT / "EFI/nixos").is_dir()):
        return 0, 0
    present = {*images(nixos.CURRENT), *(file.name[:32] for file in BOOT.rglob("*"))}
    needed = sum(path.stat().st_size for name, path in images(new).items() if name not in present)
    newest = list(nixos.generations(nixos.PROFILE).values())[::-1]
    kept = images(*newest[: boot_entries - 1 if boot_entries else None])
    freed = (file for file in BOOT.glob("EFI/nixos/*") if file.is_file() and file.name[:32] not in kept)
    return max(0, needed - shutil.disk_usage(BOOT).free), sum(file.stat().st_size for file in freed)
