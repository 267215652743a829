"""Times whole commands, in turns, so that both sides of a ratio meet the same machine."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

import psutil

KUBEGEN = (sys.executable, "-m", "kubegen")


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float = 0


def timed(
    command: Sequence[str | Path],
    folder: Path,
    environment: Mapping[str, str] = os.environ,
    expected: int = 0,
) -> Cost:
    variables = {**environment, "XDG_DATA_HOME": str(folder.parent / "data")}
    variables.setdefault("XDG_CACHE_HOME", str(folder.parent / "cache"))
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != expected:
            output.seek(0)
            raise SystemExit(f"{command} failed:\n{output.read().decode()}")
    return Cost(seconds, usage.ru_maxrss / 1024)


def peak_memory(command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]) -> float:
    """The most megabytes that a command and all of its children have at one time."""
    with ThreadPoolExecutor(1) as pool:
        running, peak = pool.submit(timed, command, folder, environment), 0
        while not running.done():
            with suppress(psutil.NoSuchProcess):
                peak = max(
                    peak, sum(each.memory_info().rss for each in psutil.Process().children(recursive=True))
                )
            time.sleep(0.1)
        running.result()
    return peak / 1e6


def side_by_side(rounds: int, *sides: Callable[[], Cost]) -> list[Cost]:
    """The median time of each side, and its largest memory."""

    def settled(side: Callable[[], Cost]) -> Cost:
        os.sync()  # or one side would flush what the other has left
        return side()

    results = zip(*([settled(side) for side in sides] for _ in range(rounds)), strict=True)
    return [
        Cost(statistics.median(c.seconds for c in side), max(c.megabytes for c in side)) for side in results
    ]


def new_site(parent: Path, nodes: int) -> Path:
    """A folder with an inventory of three control planes and workers, each listed singly."""
    folder = Path(tempfile.mkdtemp(dir=parent)) / "cluster"
    folder.mkdir()
    lines = ["name: bench", "network: { pods: 10.128.0.0/9 }", "nodes:"]
    for number in range(nodes):
        role = "control-plane" if number < 3 else "worker"
        lines.append(f"  n{number}: {{ role: {role}, address: {ip_address('172.16.0.1') + number} }}")
    (folder / "cluster.yaml").write_text("\n".join(lines) + "\n")
    return folder


def files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]
