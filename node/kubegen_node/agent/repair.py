"""This controller recreates what somebody has deleted. It takes no lease, so no slow chart holds it up."""

from collections.abc import Callable
from threading import Event

from kubegen_node.agent import crds, objects, releases, sources
from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.controller import Controller
from kubegen_node.agent.record import Record
from kubegen_node.agent.releases import Release


class Repair(Controller):
    interval = 15

    def __init__(self, api: Api, state: Json, pass_wanted: Event):
        super().__init__(api, state)
        self.pass_wanted = pass_wanted
        self.installed: dict[str, tuple[str, list[Json]]] = {}

    def reconcile(self) -> None:
        record = Record(self.api)
        # What this creates must be in the ledger by then.
        if not (self.precedence.is_recorded(record) and record.get("noted") == self.state["digest"]):
            return
        cluster = objects.Cluster(self.api)
        for name, item in objects.in_order(sources.read_manifests(self.state)[0]):
            if cluster.should_recreate(item):
                self._recreate(name, item, cluster.apply)
        for name, chart in self.state["charts"].items():
            if chart["crdsOnly"]:
                if not crds.exist(record, name):
                    self._request_pass(releases.origin(name))
            elif not chart["once"]:
                self._repair_release(cluster, Release(self.api, name, chart["namespace"]))

    def _repair_release(self, cluster: objects.Cluster, release: Release) -> None:
        if not release.revisions:
            self._request_pass(release.origin)
        elif release.labels["status"] == "deployed":
            if self.installed.get(release.name, ("",))[0] != (newest := release.revisions[0]["uid"]):
                self.installed[release.name] = newest, releases.without_hooks(release.objects)
            for item in self.installed[release.name][1]:
                # Helm notes an upgrade, or a removal, before it deletes anything.
                if cluster.should_recreate(item) and release.reread().revisions == release.revisions:
                    self._recreate(release.origin, item, cluster.apply_as_helm)

    def _recreate(self, origin: str, item: Json, apply: Callable[[Json], None]) -> None:
        # Ask again now that the object is seen missing: a newer state is recorded before it deletes anything.
        if not self.is_current():
            return
        try:
            apply(item)
            print(f"Created {item['kind']} {item['metadata']['name']}, which was missing.")
        except ApiError:
            self._request_pass(origin)

    def _request_pass(self, origin: str) -> None:
        """Leave what cannot be repaired here to a pass, which also records why."""
        record = Record(self.api)
        if origin not in record.get("problems", {}) and not record.get("holder"):
            self.pass_wanted.set()
