"""`python -m tests.lab INVENTORY`: bring its cluster up, say how long that took, and keep it until Enter."""

import shlex
import sys
import time
from pathlib import Path

import pytest

from .cluster import Cluster


def main(inventory: Path) -> None:
    beside = {
        path.name: path.read_text() for path in inventory.parent.iterdir() if path.suffix in (".nix", ".pub")
    }
    started = time.monotonic()
    with Cluster(inventory.read_text(), beside) as cluster:
        evaluated = time.monotonic()
        print(f"Rendered and evaluated in {evaluated - started:.0f} s.", flush=True)
        cluster.up()
        print(f"Ready {time.monotonic() - evaluated:.0f} s after power-on. For a shell:")
        for node in cluster.nodes.values():
            print(f"  {node.name}: {shlex.join(node.entering())} /bin/bash")
        print("Press Enter to remove the lab.", flush=True)
        sys.stdin.readline()


if len(sys.argv) != 2:
    sys.exit(__doc__)
try:
    main(Path(sys.argv[1]))
except pytest.skip.Exception as reason:
    sys.exit(str(reason))
