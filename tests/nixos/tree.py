"""The Debian programs, kernel and emulator behind the guests."""

import sys
from pathlib import Path

from tests.toolbox.sources import DEBIAN, Source, debian, run, unpacked

LOADER = "ld-linux-x86-64.so.2"
LIBRARIES = "usr/lib/x86_64-linux-gnu"


def _install(folder: Path, packages: tuple[str, ...]) -> None:
    debian(folder, packages)
    # As on NixOS, /bin/sh is bash, the loader is a file, and no program in the store is setuid.
    run("ln", "-sf", "bash", folder / "usr/bin/sh")
    run("ln", "-f", folder / LIBRARIES / LOADER, folder / "usr/lib64")
    run("chmod", "-R", "ug-s", folder / "usr")
    # A store keeps no file's time, by which Python would judge its compiled files.
    compiling = ("-m", "compileall", "-fq", "--invalidation-mode=unchecked-hash", "/usr/lib/python3.13")
    run("chroot", folder, "python3", *compiling, "/usr/lib/python3/dist-packages/yaml")


def _pip(folder: Path, packages: tuple[str, ...]) -> None:
    run(sys.executable, "-m", "pip", "install", "--target", folder, *packages)


TREE = Source(
    "debian-for-guests",
    (
        *DEBIAN.packages,
        *("qemu-system-x86", "qemu-utils", "ovmf", "vde2"),
        *("grub2-common", "grub-pc-bin", "grub-efi-amd64-bin", "systemd-boot-efi", "systemd-boot-tools"),
        *("udev", "dbus-broker", "libpam-systemd", "systemd-oomd", "systemd-resolved", "nix-setup-systemd"),
        *("e2fsprogs", "dosfstools", "gdisk", "parted", "cpio", "zstd", "libcap2-bin", "xsltproc"),
        *("dbus-user-session", "tzdata", "netbase", "ca-certificates", "login", "logrotate", "acl"),
        *("libfile-copy-recursive-perl", "libfile-slurp-perl", "libjson-perl"),
        *("liblist-compare-perl", "libxml-libxml-perl"),
        *("python3-colorama", "python3-junit.xml", "python3-pydantic", "python3-ipython", "ptpython"),
    ),
    _install,
)
KERNEL = Source("kernel", ("linux-image-amd64",), unpacked)
# nixpkgs' test driver imports the first, and checks a test's script with the others.
DRIVER_TOOLS = Source("driver-tools", ("remote-pdb", "ruff", "ty"), _pip)
