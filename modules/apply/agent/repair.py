"""Brings back what was deleted behind kubegen's back. It takes no lease, so no slow chart holds it up."""

import base64
import time
from collections.abc import Callable
from threading import Event

import crds
import objects
import releases
import sources
from api import Api, ApiError, Json
from precedence import Precedence
from record import Record


class Repair:
    def __init__(self, api: Api, state: Json, pass_wanted: Event):
        """What it cannot fix it leaves to a pass, which also records why."""
        self.api = api
        self.state = state
        self.pass_wanted = pass_wanted
        self.precedence = Precedence(api, state)
        self.installed: dict[str, tuple[str, list[Json]]] = {}

    def step(self) -> str:
        record = Record(self.api)
        if not self.precedence.is_recorded(record):
            return ""
        cluster = objects.Cluster(self.api)
        for group, item in objects.in_order(sources.groups(self.state)[0]):
            if _should_last(item) and not cluster.has(item):
                self._restore(group, item, cluster.apply)
        for name, chart in self.state["charts"].items():
            if chart["crdsOnly"]:
                if not crds.are_there(self.api, record, name):
                    self._hand_over(f"chart {name}")
            elif not chart["once"]:
                self._chart(cluster, name, chart["namespace"])
        return ""

    def _chart(self, cluster: objects.Cluster, name: str, namespace: str) -> None:
        if not (revisions := releases.revisions(self.api, name, namespace)):
            self._hand_over(f"chart {name}")
        elif revisions[0]["labels"]["status"] == "deployed":
            if self.installed.get(name, ("",))[0] != revisions[0]["uid"]:
                self.installed[name] = revisions[0]["uid"], releases.objects(self.api, revisions[0])
            for item in self.installed[name][1]:
                gone = _should_last(item) and not cluster.has(item)
                # Helm notes an upgrade, or a removal, before it deletes anything.
                if gone and releases.revisions(self.api, name, namespace) == revisions:
                    self._restore(f"chart {name}", item, cluster.apply_for_helm)

    def _restore(self, group: str, item: Json, apply: Callable[[Json], None]) -> None:
        # Asked again now that it is seen missing: a newer state is recorded before it deletes anything.
        if not self.precedence.is_recorded(Record(self.api)):
            return
        try:
            apply(item)
            print(f"Created {item['kind']} {item['metadata']['name']}, which was missing.")
        except ApiError:
            self._hand_over(group)

    def _hand_over(self, group: str) -> None:
        record = Record(self.api)
        if group not in record.get("problems", {}) and not record.get("holder", None):
            self.pass_wanted.set()


def _should_last(item: Json) -> bool:
    """Kubernetes itself deletes a Job that asks for it, and a token that has expired."""
    if item.get("kind") == "Job":
        return "ttlSecondsAfterFinished" not in (item.get("spec") or {})
    if item.get("type") == "bootstrap.kubernetes.io/token":
        encoded = (item.get("data") or {}).get("expiration", "")
        end = (item.get("stringData") or {}).get("expiration") or base64.b64decode(encoded).decode()
        return not end or str(end) > time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return True
