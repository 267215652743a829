"""Brings the cluster to the state in the JSON file that is its one argument, and keeps it there.

It runs on every control plane. One whose serial is lower than the cluster's does nothing.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from threading import Thread

from api import Api, ApiError
from approver import Approver
from nodes import Nodes
from passes import Passes

INTERVAL = 3


def repeat(step: Callable[[], str]) -> None:
    """Run `step` for ever. Each tells how things stand, which is logged when it changes."""
    before = ""
    while True:
        try:
            now = step()
        except ApiError as error:
            now = f"Waiting for the API: {error}"
        if now and now != before:
            print(now)
            before = now
        time.sleep(INTERVAL)


def main() -> None:
    state = json.loads(Path(sys.argv[1]).read_text())
    api = Api(**state["api"])
    # Apart, since a pod network that is being installed may wait for its Nodes' ranges.
    steps = [Passes(api, state).step, Nodes(api, state).step]
    if state["approveKubelets"]:
        steps.append(Approver(api, state).step)
    threads = [Thread(target=repeat, args=[step], daemon=True) for step in steps]
    for thread in threads:
        thread.start()
    while all(thread.is_alive() for thread in threads):
        time.sleep(INTERVAL)
    sys.exit(1)


main()
