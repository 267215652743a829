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
from typing import NoReturn

from kubegen_node.agent import differences, health, prune
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.approver import Approver
from kubegen_node.agent.balancer import Balancer
from kubegen_node.agent.host_files import censored
from kubegen_node.agent.lease import Lost
from kubegen_node.agent.nodes import Nodes
from kubegen_node.agent.passes import Passes
from kubegen_node.agent.redirects import Redirects
from kubegen_node.agent.repair import Repair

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


def main(state_file: str, command: str = "", *arguments: str) -> object:
    state = json.loads(Path(state_file).read_text())
    if not command:
        return serve(Api(**state["api"]), state)
    keys, rest = arguments[:3], arguments[3:]
    try:
        if rest == ("--offline",):
            return list(differences.offline(state))
        return COMMANDS[command](Api(state["api"]["server"], *keys), state, *rest)
    except (ApiError, Lost) as error:
        sys.exit(censored(str(error)))


def serve(api: Api, state: Json) -> NoReturn:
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
