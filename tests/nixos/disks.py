"""Disk images that hold a NixOS system, as an installer leaves them but for the boot loader."""

import subprocess
import tempfile
from pathlib import Path

from .emulator import tool
from .store import store

SIZE_MIB = 8192
BOOT_MIB = 256
_ROOT_AT_MIB = 1 + BOOT_MIB


def empty(image: Path) -> Path:
    with image.open("wb") as file:
        file.truncate(SIZE_MIB * 2**20)
    return image


def with_system(image: Path, toplevel: str, cached: list[str]) -> Path:
    """nix/machine.nix mounts its two partitions. `cached` are more paths for its Nix store."""
    layout = (f"--new=1:1M:+{BOOT_MIB}M", "--typecode=1:EF00", f"--new=2:{_ROOT_AT_MIB}M:0")
    _run("sgdisk", *layout, empty(image))
    _run("mkfs.fat", "-F32", "-s1", "-nBOOT", "--offset=2048", image, str(BOOT_MIB * 1024))
    with tempfile.TemporaryDirectory(dir=image.parent) as folder:
        root = Path(folder)
        root.chmod(0o755)
        store.install(toplevel, root)
        store.share([toplevel, *cached], root)
        (root / "etc").mkdir()
        (root / "etc/NIXOS").touch()
        place = ("-E", f"offset={_ROOT_AT_MIB * 2**20},assume_storage_prezeroed=1")
        _run("mke2fs", "-text4", "-Lnixos", "-d", root, *place, image, f"{SIZE_MIB - _ROOT_AT_MIB - 1}M")
    return image


def _run(name: str, *arguments: str | Path) -> None:
    subprocess.run([tool(f"usr/sbin/{name}"), *arguments], check=True, stdout=subprocess.DEVNULL)
