"""Brings the cluster to the state in the JSON file that is its argument, and recreates what is deleted.

It runs on every control plane. precedence.py says which of them may act.
Given a command, a CA, a certificate and a key as well, it does that once and prints the result as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from threading import Thread

import differences
import health
import prune
from api import Api, ApiError, Json
from approver import Approver
from balancer import Balancer
from host_files import censored
from lease import Lost
from nodes import Nodes
from passes import Passes
from redirects import Redirects
from repair import Repair

INTERVAL = 3
REPAIR_INTERVAL = 15
COMMANDS: dict[str, Callable[..., object]] = {
    "differences": differences.of,
    "report": health.report,
    "prune": prune.run,
}


def repeat(step: Callable[[], str], interval: float) -> None:
    """Run `step` for ever. Each tells how things stand, which is logged when it changes."""
    before = ""
    while True:
        try:
            now = step()
        except ApiError as error:
            now = f"Waiting for the API: {censored(str(error))}"
        if now and now != before:
            print(now)
            before = now
        time.sleep(interval)


def main() -> None:
    state = json.loads(Path(sys.argv[1]).read_text())
    if not sys.argv[2:]:
        return serve(Api(**state["api"]), state)
    command, keys, rest = sys.argv[2], sys.argv[3:6], sys.argv[6:]
    try:
        if rest == ["--offline"]:
            print(json.dumps(list(differences.offline(state))))
        else:
            print(json.dumps(COMMANDS[command](Api(state["api"]["server"], *keys), state, *rest)))
    except (ApiError, Lost) as error:
        sys.exit(censored(str(error)))


def serve(api: Api, state: Json) -> None:
    # Apart, since a pod network that is being installed may wait for its Nodes' ranges.
    passes = Passes(api, state)
    steps = [(passes.step, INTERVAL), (Nodes(api, state).step, INTERVAL)]
    steps.append((Repair(api, state, passes.wanted).step, REPAIR_INTERVAL))
    steps.append((Balancer(api, state).step, INTERVAL))
    steps.append((Redirects(api, state).step, INTERVAL))
    if state["approveKubelets"]:
        steps.append((Approver(api, state).step, INTERVAL))
    threads = [Thread(target=repeat, args=step, daemon=True) for step in steps]
    for thread in threads:
        thread.start()
    while all(thread.is_alive() for thread in threads):
        time.sleep(INTERVAL)
    sys.exit(1)


main()
