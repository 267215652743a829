"""The agent runs on every control plane. It applies the state in a JSON file, and recreates what is deleted.

Given a command, a CA, a certificate and a key as well, it runs that command once and returns its result.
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
from kubegen_node.agent.host_files import redact
from kubegen_node.agent.nodes import NodeController
from kubegen_node.agent.reconciler import Reconciler
from kubegen_node.agent.record import LeaseLost
from kubegen_node.agent.redirects import Redirects
from kubegen_node.agent.repair import Repair

COMMANDS: dict[str, Callable[..., object]] = {
    "differences": differences.plan,
    "report": health.report,
    "prune": prune.run,
}


def main(state_file: str, command: str = "", *arguments: str) -> object:
    state = json.loads(Path(state_file).read_text())
    if not command:
        return serve(Api(**state["api"]), state)
    keys, rest = arguments[:3], arguments[3:]
    try:
        if rest == ("--offline",):
            return list(differences.plan_offline(state))
        return COMMANDS[command](Api(state["api"]["server"], *keys), state, *rest)
    except (ApiError, LeaseLost) as error:
        sys.exit(redact(str(error)))


def serve(api: Api, state: Json) -> NoReturn:
    reconciler = Reconciler(api, state)
    # The Nodes have their own controller, since a pod network that is being installed may wait for ranges.
    controllers = [reconciler, NodeController(api, state), Repair(api, state, reconciler.pass_wanted)]
    controllers += [Balancer(api, state), Redirects(api, state)]
    if state["approveKubelets"]:
        controllers.append(Approver(api, state))
    threads = [Thread(target=controller.run_forever, daemon=True) for controller in controllers]
    for thread in threads:
        thread.start()
    while all(thread.is_alive() for thread in threads):
        time.sleep(reconciler.interval)
    sys.exit(1)
