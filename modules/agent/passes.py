"""Decides when this control plane applies the state, and does so under the lease."""

import json
import time
from pathlib import Path

import yaml

import charts
import objects
from api import Api, Json
from record import Lost, Record

_LONGEST_PAUSE = 60


class Passes:
    def __init__(self, api: Api, state: Json):
        self.api = api
        self.state = state
        self.problems: dict[str, str] = {}
        self.applied_files: list[bytes | None] | None = None
        self.pause = 0.0
        self.retry_at = 0.0

    def step(self) -> str:
        record, serial = Record(self.api), self.state["serial"]
        if record.serial > serial:
            self.applied_files = None
            return f"The cluster is at serial {record.serial} and this generation at {serial}: doing nothing."
        files = self.host_files()
        # Another serial means a change, a restored etcd, or a pass whose control plane died.
        due = files != self.applied_files or record.get("finished", 0) != serial
        if due or (self.problems and time.monotonic() >= self.retry_at):
            if record.held_by_other(self.state["self"]):
                return ""
            try:
                self.run(record)
            except Lost:
                return ""
            self.applied_files = files
        failures = [f"Cannot apply {name}: {reason}" for name, reason in self.problems.items()]
        return "\n".join(failures) or f"Applied serial {serial}."

    def run(self, record: Record) -> None:
        serial = self.state["serial"]
        record.hold(holder=self.state["self"], serial=serial)
        groups, problems = dict(self.state["objects"]), {}
        for name, file in self.state["hostFiles"].items():
            try:
                groups[name] = _objects_in(Path(file))
            except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
                # The parser's own message would quote the file, which is there to hold secrets.
                reason = error.strerror if isinstance(error, OSError) else "not a YAML file of objects"
                groups[name], problems[name] = None, f"{file}: {reason}"
        problems |= objects.converge(self.api, record, groups)
        problems |= charts.converge(self.api, record, self.state["charts"])
        record.hold(holder=None, finished=serial, problems=problems)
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


class _Loader(yaml.SafeLoader):
    """Like kubectl, it leaves dates as text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _loader, node: node.value)


def _objects_in(file: Path) -> list[Json]:
    documents = [dict(each) for each in yaml.load_all(file.read_bytes(), _Loader) if each]
    items = [
        dict(item)
        for each in documents
        for item in (each.get("items") or () if each.get("kind") == "List" else [each])
    ]
    # An empty file is more likely a delivery that went wrong than a wish to delete everything.
    if not documents or not all(isinstance(item.get("metadata"), dict) for item in items):
        raise ValueError
    return list(json.loads(json.dumps(items)))  # raises for what JSON cannot carry
