"""QEMU from the Debian tree, and whether it can use KVM on this machine."""

import functools
import subprocess
from pathlib import Path

from tests.toolbox import wrapped

from .tree import KERNEL, LIBRARIES, TREE

# Without the last two, programs copy memory in larger pieces than bytes.
EMULATION = ("-accel", "tcg,thread=multi", "-cpu", "max,la57=off,erms=off,fsrm=off")
KVM = ("-accel", "kvm", "-cpu", "host")


def tool(path: str) -> Path:
    return wrapped(TREE.require(), TREE.require() / path)


def command(*accelerator: str) -> list[str | Path]:
    tree = TREE.require()
    return [
        *("env", f"QEMU_MODULE_DIR={tree / LIBRARIES}/qemu", tool("usr/bin/qemu-system-x86_64")),
        *("-L", tree / "usr/share/qemu", "-L", tree / "usr/share/seabios"),
        *("-machine", "q35", "-nodefaults", "-display", "none", "-action", "watchdog=none"),
        *(accelerator or (KVM if has_kvm() else EMULATION)),
    ]


@functools.cache
def has_kvm() -> bool:
    """A /dev/kvm may open and yet run no kernel, so this boots one until it misses its disk."""
    kernel = next(KERNEL.require().glob("boot/vmlinuz-*"))
    trial = [*command(*KVM), "-m", "256", "-no-reboot", "-kernel", kernel, "-append", "panic=-1"]
    return not subprocess.run(["timeout", "10", *trial], capture_output=True).returncode
