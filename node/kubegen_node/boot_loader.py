"""Have the boot loader start a system once, and then return to its default."""

import os
import re
from enum import StrEnum
from pathlib import Path

from kubegen_node import files, nixos, process
from kubegen_node.process import Refusal

ENTRY = "kubegen-trial"
GRUB = Path("/boot/grub")
EFI_VARIABLES = Path("/sys/firmware/efi/efivars")


class Loader(StrEnum):
    NONE = ""
    SYSTEMD_BOOT = "systemd-boot"
    GRUB = "grub"


def detect() -> Loader:
    """Return this machine's boot loader, if that can start a system once."""
    if '"org.nixos.systemd-boot"' in files.read(nixos.CURRENT / "boot.json"):
        works = os.access(EFI_VARIABLES, os.W_OK) and any(EFI_VARIABLES.glob("LoaderInfo-*"))
        return Loader.SYSTEMD_BOOT if works else Loader.NONE
    menu = files.read(GRUB / "grub.cfg")
    if not any(f"init={system.resolve()}/" in menu for system in (nixos.CURRENT, nixos.BOOTED)):
        return Loader.NONE
    # GRUB forgets the choice by writing to its own folder, which it can do only on a plain partition.
    mounts = process.output("findmnt", "--noheadings", "--output=FSTYPE,SOURCE", "--target", GRUB)
    found = re.search(r"(?m)^(?:ext.|vfat|xfs) +(\S+)\Z", mounts)
    kind = found and process.output("lsblk", "--noheadings", "--nodeps", "--output=TYPE", found[1])
    return Loader.GRUB if kind in ("part", "disk") else Loader.NONE


def boot_once(loader: str, system: str, parameters: str) -> None:
    """Start `system` at the next boot, with more kernel parameters. NixOS must have made an entry for it."""
    if loader == Loader.SYSTEMD_BOOT:
        folder = _entries()
        entries = [file.read_text() for file in sorted(folder.glob("nixos*.conf"))]
        entry = _starting(system, entries)
        (folder / f"{ENTRY}.conf").write_text(re.sub(r"(?m)^options .*", rf"\g<0> {parameters}", entry))
        process.run("bootctl", "set-oneshot", f"{ENTRY}.conf")
    else:
        entry = grub_entry((GRUB / "grub.cfg").read_text(), system, parameters)
        with (GRUB / "grub.cfg").open("a") as menu:
            menu.write(entry)
        _choose_in_grub(ENTRY)
    os.sync()


def withdraw(loader: str) -> None:
    if loader == Loader.SYSTEMD_BOOT:
        (_entries() / f"{ENTRY}.conf").unlink(missing_ok=True)
        process.run("bootctl", "set-oneshot", "")
    else:
        _choose_in_grub("")
    os.sync()


def grub_entry(menu: str, system: str, parameters: str) -> str:
    """Return a copy of the system's entry, to stand outside the submenu that a password may guard."""
    body = _starting(system, re.findall(r"(?ms)^menuentry .*?\n(.*?)^}", menu))
    lines = (line for line in body.splitlines() if "savedefault" not in line)
    body = "".join(f"{line} {parameters}\n" if f"init={system}/" in line else f"{line}\n" for line in lines)
    return f"set fallback=0\nmenuentry {ENTRY} --unrestricted {{\n{body}}}\n"


def grub_environment(before: str, entry: str) -> str:
    """Return the text of `grubenv`, which must be 1024 bytes long. Not every host has grub-editenv."""
    kept = [line for line in before.splitlines() if not line.startswith(("#", "next_entry="))]
    lines = ["# GRUB Environment Block", *kept, *([f"next_entry={entry}"] if entry else []), ""]
    return "\n".join(lines).ljust(1024, "#")


def _choose_in_grub(entry: str) -> None:
    draft = GRUB / "grubenv.next"
    draft.write_bytes(grub_environment(files.read(GRUB / "grubenv"), entry).encode()[:1024])
    draft.replace(GRUB / "grubenv")


def _entries() -> Path:
    return Path(process.run("bootctl", "--print-boot-path"), "loader/entries")


def _starting(system: str, entries: list[str]) -> str:
    if entry := next((entry for entry in entries if f"init={system}/init" in entry), None):
        return entry
    raise Refusal(f"The boot menu has no entry for {system}.")
