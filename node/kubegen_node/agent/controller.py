"""The agent is a set of controllers. Each is a loop in a thread of its own."""

import time
from abc import ABC, abstractmethod

from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.host_files import redact
from kubegen_node.agent.precedence import Precedence
from kubegen_node.agent.record import Record


class Controller(ABC):
    interval = 3

    def __init__(self, api: Api, state: Json):
        self.api, self.state, self.precedence = api, state, Precedence(api, state)

    @abstractmethod
    def reconcile(self) -> str | None:
        """Do one round of work, and return a status, which is logged when it changes."""

    def is_current(self) -> bool:
        return self.precedence.is_recorded(Record(self.api))

    def run_forever(self) -> None:
        logged = ""
        while True:
            try:
                status = self.reconcile()
            except ApiError as error:
                status = f"Waiting for the API: {redact(str(error))}"
            if status and status != logged:
                print(logged := status)
            time.sleep(self.interval)
