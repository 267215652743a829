"""A lab's control groups, which hold every process that it starts.

Run as a program, this is the lab's janitor: it waits until its input closes, as it does however the tests
end, and then removes the groups, their processes and the lab's folder. Namespaces and mounts have no names
outside those processes, so they go too.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
UNIFIED = (ROOT / "cgroup.controllers").exists()


def parents() -> list[Path]:
    """Where to make groups: under this process's own in each v1 hierarchy."""
    if UNIFIED:
        return [ROOT]  # In v2, a group that has processes cannot pass its controllers on.
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    groups = (ROOT / (kind.removeprefix("name=") or "unified") / path[1:] for _, kind, path in lines)
    return [group for group in groups if group.is_dir()]


def create(groups: list[Path]) -> None:
    for group in groups:
        if UNIFIED:
            controllers = (group.parent / "cgroup.controllers").read_text().split()
            (group.parent / "cgroup.subtree_control").write_text(" ".join(f"+{c}" for c in controllers))
        group.mkdir()
        for name in ("cpuset.cpus", "cpuset.mems"):
            if not UNIFIED and (group / name).exists():
                (group / name).write_text((group.parent / name).read_text())


def weigh(groups: list[Path], processes: int) -> None:
    """Let these groups compete for the CPU like that many processes; by default they count as one."""
    name, unit = ("cpu.weight", 100) if UNIFIED else ("cpu.shares", 1024)
    for group in groups:
        if (group / name).exists():
            (group / name).write_text(str(unit * processes))


def entering(groups: list[Path]) -> list[str]:
    """The words that run a command inside these groups."""
    script = 'until [ "$1" = -- ]; do echo $$ > "$1/cgroup.procs"; shift; done; shift; exec "$@"'
    return ["sh", "-ec", script, "sh", *map(str, groups), "--"]


def destroy(groups: list[Path]) -> None:
    deadline = time.monotonic() + 60
    while left := [group for group in groups if group.exists()]:
        if time.monotonic() > deadline:
            raise TimeoutError(f"could not remove {left}")
        for folder, _, _ in (entry for group in left for entry in os.walk(group, topdown=False)):
            with contextlib.suppress(OSError):
                _empty(Path(folder))
                Path(folder).rmdir()
        time.sleep(0.05)


def _empty(group: Path) -> None:
    for pid in map(int, (group / "cgroup.procs").read_text().split()):
        if pid:  # 0 is a process that this PID namespace cannot see.
            os.kill(pid, signal.SIGKILL)
    # runc freezes a container for a moment, and a frozen process does not die.
    if (group / "freezer.state").exists():
        (group / "freezer.state").write_text("THAWED")


if __name__ == "__main__":
    lab_folder, *lab_groups = map(Path, sys.argv[1:])
    print("ready", flush=True)
    sys.stdin.read()
    destroy(lab_groups)
    shutil.rmtree(lab_folder)
