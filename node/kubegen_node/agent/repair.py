"""Brings back what was deleted behind kubegen's back. It takes no lease, so no slow chart holds it up."""

from collections.abc import Callable
from threading import Event

from kubegen_node.agent import crds, objects, releases, sources
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.precedence import Precedence
from kubegen_node.agent.record import Record
from kubegen_node.agent.releases import Release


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
        # What it creates must be in the ledger by then.
        if not (self.precedence.is_recorded(record) and record.get("noted", None) == self.state["digest"]):
            return ""
        cluster = objects.Cluster(self.api)
        for group, item in objects.in_order(sources.groups(self.state)[0]):
            if objects.should_last(item) and not cluster.has(item):
                self._restore(group, item, cluster.apply)
        for name, chart in self.state["charts"].items():
            if chart["crdsOnly"]:
                if not crds.are_there(self.api, record, name):
                    self._hand_over(releases.origin(name))
            elif not chart["once"]:
                self._chart(cluster, Release(self.api, name, chart["namespace"]))
        return ""

    def _chart(self, cluster: objects.Cluster, release: Release) -> None:
        origin = releases.origin(release.name)
        if not release.revisions:
            self._hand_over(origin)
        elif release.labels["status"] == "deployed":
            if self.installed.get(origin, ("",))[0] != (newest := release.revisions[0]["uid"]):
                self.installed[origin] = newest, [x for x in release.objects if not releases.is_hook(x)]
            for item in self.installed[origin][1]:
                gone = objects.should_last(item) and not cluster.has(item)
                # Helm notes an upgrade, or a removal, before it deletes anything.
                if gone and release.reread().revisions == release.revisions:
                    self._restore(origin, item, cluster.apply_for_helm)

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
