"""What stands in for nixpkgs' compiled packages in a whole NixOS system.

A guest has no Debian under it, so a substitute holds copies where the lab's holds links. The libraries of all
are in one package, which nix/substituted.nix links into the guest's root. A package that is in no table is
an empty folder.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.lab import programs
from tests.lab.derivation import Derivation
from tests.lab.trees import programs_in, resolve
from tests.toolbox import nix

from .emulator import tool
from .tree import DRIVER_TOOLS, KERNEL, LIBRARIES, TREE

OWN = Path(__file__).parent / "wrappers"

# nixpkgs' own programs, which whoever runs the tests builds from its source.
PROVIDED = {
    name: nix.INPUTS / "bin" / name for name in ("switch-to-configuration", "make-initrd-ng", "nixos-init")
}

PROGRAMS = programs.LINKED | {
    "dbus": "dbus-bin dbus-daemon",
    "glibc": "/usr/bin/getent /usr/bin/getconf /usr/bin/locale",
    "gptfdisk": "gdisk",
    "grub": "grub-common grub2-common",
    "libcap": "libcap2-bin",
    "libxslt": "xsltproc",
    "linux-pam": "/usr/sbin/unix_chkpwd",
    "qemu-host-cpu-only-for-vm-tests": "/usr/bin/qemu-img",
    "shadow": "passwd login /usr/bin/su",
    "systemd": "systemd systemd-sysv udev systemd-boot-tools systemd-resolved",
    "util-linux": "util-linux mount bsdutils",
    **{name: name for name in ("acl", "cpio", "dash", "dbus-broker", "dosfstools", "e2fsprogs")},
    **{name: name for name in ("logrotate", "parted", "zstd")},
}
# For each folder of a package, the paths of the tree that go into it.
FILES = {
    "dbus": {
        "share/dbus-1": "usr/share/dbus-1/*.conf",
        "lib/systemd/system": "usr/lib/systemd/system/dbus.*",
        "lib/systemd/user": "usr/lib/systemd/user/dbus.*",
    },
    "dbus-broker": {
        "lib/systemd/system": "usr/lib/systemd/system/dbus-broker.service",
        "lib/systemd/user": "usr/lib/systemd/user/dbus-broker.service",
    },
    "debian-libraries": {
        ".": "usr/lib64 usr/libexec",
        "lib": f"{LIBRARIES} usr/lib/grub usr/lib/locale usr/lib/openssh usr/lib/python3.13 usr/lib/ssl",
        "lib/python3/dist-packages": "usr/lib/python3/*/*yaml usr/lib/python3/*/cryptography"
        " usr/lib/python3/*/_cffi*",
        "share": "usr/share/grub usr/share/perl* usr/share/zoneinfo",
    },
    "iana-etc": {"etc": "etc/protocols etc/services"},
    "glibc": {"etc": "etc/rpc"},
    "grub": {"share": "usr/share/grub"},
    "linux-pam": {"lib": f"{LIBRARIES}/security"},
    "ncurses": {"share": "usr/share/terminfo"},
    "nix": {
        "lib/systemd/system": "usr/lib/systemd/system/nix-daemon.*",
        "lib/tmpfiles.d": "usr/lib/tmpfiles.d/nix-*",
    },
    "openssh": {"etc/ssh": "etc/ssh/moduli", "libexec": "usr/lib/openssh/sftp-server"},
    "systemd": {
        "example": "usr/lib/tmpfiles.d usr/lib/sysctl.d",
        "example/systemd": "usr/lib/systemd/system usr/lib/systemd/user",
        "lib": "usr/lib/modprobe.d",
        "lib/security": f"{LIBRARIES}/security/pam_systemd.so",
        "lib/systemd": "usr/lib/systemd/systemd* usr/lib/systemd/boot usr/lib/systemd/network",
        "lib/systemd/system-generators": "usr/lib/systemd/system-generators/systemd-[dfgh]*",
        "lib/udev": "usr/lib/udev/*_id",
        "lib/udev/rules.d": "usr/lib/udev/rules.d/50-udev* usr/lib/udev/rules.d/60-[bcfp]*"
        " usr/lib/udev/rules.d/75-net* usr/lib/udev/rules.d/80-[dn]* usr/lib/udev/rules.d/99-systemd.rules",
        "share/dbus-1": "usr/share/dbus-1/system.d usr/share/dbus-1/*services",
    },
    "tzdata": {"share": "usr/share/zoneinfo"},
}
# Files that NixOS names and the guests do not use. Debian's systemd lacks these, and an empty unit is masked.
EMPTY = {
    "glibc": "lib/libnss_files.so.2",
    "kmod-blacklist": "modprobe.conf",
    "lvm2": "lib/tmpfiles.d/lvm2.conf",
    "nss-cacert": "etc/ssl/certs/ca-bundle.crt",
    "shadow": "bin/new{u,g}idmap",
    "util-linux": "lib/tmpfiles.d/lastlog2.conf lib/systemd/system/lastlog2-import.service",
    "systemd": """
        example/sysctl.d/50-{default,coredump}.conf example/tmpfiles.d/{portables,systemd-nspawn}.conf
        lib/systemd/systemd-{factory-reset,vconsole-setup} lib/systemd/ssh_config.d/20-systemd-ssh-proxy.conf
        lib/systemd/system-generators/systemd-{run,tpm2,factory-reset}-generator
        example/systemd/system/{
            breakpoint-pre-{basic,mount,switch-root,udev}.service,
            {cryptsetup,cryptsetup-pre,remote-cryptsetup,machines,factory-reset-now}.target,
            dbus-org.freedesktop.{import,machine,portable}1.service,
            factory-reset.target.wants/none,
            systemd-{ask-password,bootctl,coredump,factory-reset,journalctl,mute-console,repart}{.socket,@.service},
            systemd-{bless-boot,boot-random-seed,factory-reset-{complete,reboot,request},nspawn@}.service,
            systemd-{portabled,tpm2-clear,update-utmp,vconsole-setup}.service,
            systemd-{importd,machined}.{service,socket},
            systemd-{networkd-{resolve-hook,varlink,varlink-metrics},resolved-{monitor,varlink},udevd-varlink}.socket
        }""",
}
# The scripts in wrappers/ that a package has. A program of the same name moves to libexec/.
WRAPPED = {
    "make-initrd-ng": "make-initrd-ng",
    "nixos-test-driver": "nixos-test-driver",
    "qemu-host-cpu-only-for-vm-tests": "qemu-system-x86_64",
    "systemd": "bootctl",
    "lndir": "lndir",
    "ty": "ty",
}
# Tools that only tidy or check what nixpkgs itself has written.
IDLE = ("mypy", "nuke-refs")

PACKAGES = programs.PACKAGES | {*PROGRAMS, *FILES, *WRAPPED, *PROVIDED, *IDLE}
# Scripts make these, though they are named after packages.
_NO_PACKAGE = re.compile(r"dbus-1|get(ent|conf)-glibc-.*|linux-.*-modules-shrunk")
_DOCUMENTS = ("debug", "devdoc", "doc", "info", "man")
_UNUSED_DRIVERS = ("sound", "gpu", "media", "wireless", "infiniband", "staging", "iio", "comedi")


def recipe() -> str:
    """Changes when a substitute would."""
    files = [Path(__file__), Path(__file__).with_name("tree.py"), *sorted(OWN.iterdir())]
    provided = [path.stat().st_mtime for path in PROVIDED.values()]
    return programs.recipe() + repr([file.read_text() for file in files] + provided)


def is_built(drv: Derivation) -> bool:
    if "substitutions" in drv.attrs or _NO_PACKAGE.fullmatch(drv.attrs["name"]):
        return True
    return drv.is_assembled and drv.package not in PACKAGES


def fill(place: Path, drv: Derivation, output: str) -> None:
    """Make one output of a package."""
    package = drv.package
    if output in _DOCUMENTS:
        place.mkdir()
    elif package == "linux-config":
        shutil.copy(next(KERNEL.require().glob("boot/config-*")), place)
    elif package == "kmod-debian-aliases.conf":
        place.touch()
    else:
        programs.add_programs(place, drv, output)
        _add_from_tables(place, package)
        _add_special(place, drv, output)
        if name := WRAPPED.get(package):
            _wrap(place, name)


def _add_from_tables(place: Path, package: str) -> None:
    tree, first = TREE.require(), {}
    for name, path in programs_in(tree, PROGRAMS.get(package, "")).items():
        file = resolve(tree, path)
        if first.setdefault(file, name) == name:
            os.link(file, place / "bin" / name)
        else:
            (place / "bin" / name).symlink_to(first[file])
    for folder, patterns in FILES.get(package, {}).items():
        _copy([path for pattern in patterns.split() for path in tree.glob(pattern)], place / folder)
    if patterns := EMPTY.get(package):
        words = re.sub(r"(?<=[{,])\s+|\s+(?=})", "", patterns).replace("\n", " ")
        script = f'for file in {words}; do [[ -e $file ]] || install -D /dev/null "$file"; done'
        subprocess.run(["bash", "-ec", script], cwd=place, check=True)
    if package in IDLE:
        os.link(tree / "usr/bin/true", place / "bin" / package)
    if package in PROVIDED:
        shutil.copy(PROVIDED[package], place / "bin")


def _add_special(place: Path, drv: Derivation, output: str) -> None:
    package, tree = drv.package, TREE.require()
    if package == "linux" and output == "out":
        shutil.copy(next(KERNEL.require().glob("boot/vmlinuz-*")), place / "bzImage")
    elif package == "linux" and output == "modules":
        unused = shutil.ignore_patterns(*_UNUSED_DRIVERS)
        shutil.copytree(KERNEL.require() / "usr/lib/modules", place / "lib/modules", ignore=unused)
        (modules,) = (place / "lib/modules").iterdir()
        subprocess.run([tool("usr/sbin/depmod"), "--basedir", place, modules.name], check=True)
        modules.chmod(0o555)  # or nixpkgs' builder writes into it
    elif package.startswith("security-wrapper-"):  # NixOS installs this file with the program's privileges
        name = re.search(r'SOURCE_PROG="[^"]*/([^"/]+)"', drv.attrs["CFLAGS"])[1]
        found = next(tree.glob(f"usr/*bin/{name}"), tree / "usr/bin/false")
        os.link(found.resolve(), place / "bin/security-wrapper")
    elif package == "nixos-init":
        for name in drv.attrs["binaries"]:
            (place / "bin" / name).symlink_to(package)
    elif package == "nixos-test-driver":
        _copy(
            [nix.on_disk(drv.attrs["src"]) / "test_driver", *DRIVER_TOOLS.require().glob("remote_pdb.py")],
            place / "lib",
        )
    elif package in ("ruff", "ty"):
        shutil.copy(DRIVER_TOOLS.require() / "bin" / package, place / "bin")
    elif package == "debian-libraries":
        _complete_libraries(place)
    elif package in ("dbus", "dbus-broker", "nix"):
        _point_units_at(place, drv.outputs[output])


def _complete_libraries(place: Path) -> None:
    """Where Debian's programs look for what NixOS keeps elsewhere."""
    links = {
        "lib/modules": "/run/booted-system/kernel-modules/lib/modules",
        "lib/systemd": "/run/current-system/systemd/lib/systemd",
        "lib/udev": "/run/current-system/systemd/lib/udev",
        "share/dbus-1": "/etc/dbus-1",
    }
    for name, target in links.items():
        (place / name).symlink_to(target)


def _point_units_at(place: Path, store_path: str) -> None:
    for file in [*place.glob("lib/systemd/*/*.*"), *place.glob("lib/tmpfiles.d/*")]:
        text = file.read_text().replace("/usr/bin/", f"{store_path}/bin/").replace("nix-users", "users")
        file.unlink()  # it is the tree's file too
        file.write_text(text)


def _wrap(place: Path, name: str) -> None:
    if (place / "bin" / name).exists():
        (place / "libexec").mkdir(exist_ok=True)
        (place / "bin" / name).rename(place / "libexec" / name)
    shutil.copy(OWN / name, place / "bin")


def _copy(paths: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--archive", "--link", *paths, folder], check=True)
