"""Decides when this control plane applies the state, and does so under the lease."""

import time
from pathlib import Path
from threading import Event

import charts
import objects
import sources
from api import Api, Json
from lease import Lease, Lost
from precedence import Precedence
from record import HeldRecord, Record

_LONGEST_PAUSE = 30
_REMEMBERED = 20


class Passes:
    def __init__(self, api: Api, state: Json):
        self.api = api
        self.state = state
        self.precedence = Precedence(api, state)
        self.lease = Lease(api, state["self"])
        self.wanted = Event()
        self.problems: dict[str, str] = {}
        self.applied_files: list[bytes | None] | None = None
        self.pause = 0.0
        self.retry_at = 0.0

    def step(self) -> str:
        record, serial = Record(self.api), self.state["serial"]
        if waiting := self.precedence.waiting_for(record):
            self.applied_files = None
            return (
                f"The cluster is at serial {record.serial} and this generation at {serial}: doing nothing "
                f"until {', '.join(waiting)} run the same state."
            )
        files = self.host_files()
        # It is not after a change or a restore, when a pass has died, and when a deployment asks for one.
        done = self.precedence.is_recorded(record) and record.get("done", None) == self.state["digest"]
        done = done and not record.get("holder", None)
        retry = (self.problems or record.get("problems", {})) and time.monotonic() >= self.retry_at
        if not done or retry or files != self.applied_files or self.wanted.is_set():
            try:
                held = HeldRecord(record, self.lease)
                try:
                    self.run(held)
                finally:
                    self.lease.release()
            except Lost:
                return ""
            self.applied_files = files
        failures = [f"Cannot apply {name}: {reason}" for name, reason in self.problems.items()]
        return "\n".join(failures) or f"Applied serial {serial}."

    def run(self, record: HeldRecord) -> None:
        serial, digest = self.state["serial"], self.state["digest"]
        is_new = not self.precedence.is_recorded(record)
        earlier = dict.fromkeys([*record.get("superseded", []), record.get("digest", digest)])
        superseded = [each for each in earlier if each != digest][-_REMEMBERED:]
        done = None if is_new else record.get("done", None)
        record.write(
            holder=self.state["self"], serial=serial, digest=digest, superseded=superseded, done=done
        )
        self.wanted.clear()
        if is_new:
            self.precedence.forget_former()
        groups, problems = sources.groups(self.state)
        problems |= objects.converge(self.api, record, groups)
        problems |= charts.converge(self.api, record, self.state["charts"])
        record.write(holder=None, finished=serial, done=digest, problems=problems)
        self.problems = problems
        self.pause = min(self.pause * 2 + 1, _LONGEST_PAUSE) if problems else 0
        self.retry_at = time.monotonic() + self.pause

    def host_files(self) -> list[bytes | None]:
        """Their contents, which can change without a new generation."""
        values = (chart["valuesFile"] for chart in self.state["charts"].values() if chart["valuesFile"])
        return [_read(Path(file)) for file in (*self.state["hostFiles"].values(), *values)]


def _read(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None
