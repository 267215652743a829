"""The agents of several control planes run here against a stand-in for the API server, in memory."""

import copy
import hashlib
import itertools
import json
from urllib.parse import parse_qs, urlsplit

from kubegen_node.agent.api import Api, ApiError, Conflict, NotFound
from kubegen_node.agent.nodes import NodeController
from kubegen_node.agent.reconciler import Reconciler
from kubegen_node.agent.repair import Repair

KINDS = {"ConfigMap": "configmaps", "Secret": "secrets", "Job": "jobs"}
DEFAULT = "/api/v1/namespaces/default"


def item(name, kind="ConfigMap", **more):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **more}


class Server(Api):
    def __init__(self):
        self.objects, self.versions, self.before = {}, itertools.count(1), {}

    def request(self, method, path, body=None, media_type="json", accept=""):
        url = urlsplit(path)
        path, selector = url.path, parse_qs(url.query, keep_blank_values=True).get("labelSelector")
        self.before.pop((method, path), lambda: None)()
        if path == "/api/v1":
            return {"resources": [{"kind": k, "name": name, "namespaced": True} for k, name in KINDS.items()]}
        if path.endswith(("/persistentvolumeclaims", "/persistentvolumes", "/namespaces", "definitions")):
            return {"items": []}
        if selector:
            found = (stored for at, stored in self.objects.items() if at.rpartition("/")[0] == path)
            return {
                "items": copy.deepcopy([stored for stored in found if self._matches(stored, selector[0])])
            }
        if method == "POST":
            path += f"/{body['metadata']['name']}"
        present = self.objects.get(path)
        if present is None and method in ("GET", "PUT", "DELETE"):
            raise NotFound("not found", 404)
        if method in ("GET", "DELETE"):
            return copy.deepcopy(present if method == "GET" else self.objects.pop(path))
        version = present and present["metadata"]["resourceVersion"]
        if (method == "POST" and present) or body["metadata"].get("resourceVersion", version) != version:
            raise Conflict("conflict", 409)
        if "date" in body:
            raise ApiError("unknown field date", 400)
        if "dryRun" in url.query:
            return body | {"metadata": (present or {}).get("metadata", {}) | body["metadata"]}
        return self.put(path, self._merged(present, body) if media_type == "merge-patch+json" else body)

    def put(self, path, body):
        self.objects[path] = stored = copy.deepcopy(body)
        stored["metadata"] |= {"resourceVersion": str(next(self.versions)), "uid": path}
        return copy.deepcopy(stored)

    def _merged(self, old, patch):
        if not (isinstance(old, dict) and isinstance(patch, dict)):
            return patch
        merged = old | {key: self._merged(old.get(key, {}), value) for key, value in patch.items()}
        return {key: value for key, value in merged.items() if value is not None}

    def _matches(self, found, selector):
        labels = found["metadata"].get("labels", {})

        def holds(term):
            key, equals, value = term.partition("=")
            if key.endswith("!"):
                return labels.get(key[:-1]) != value
            return labels.get(key) == value if equals else key in labels

        return all(map(holds, filter(None, selector.split(","))))


class Cluster:
    def __init__(self, *planes):
        self.api, self.planes, self.agents = Server(), list(planes), {}
        for name in planes:
            self.api.put(f"/api/v1/nodes/{name}", {"metadata": {"name": name}, "spec": {}})

    def state(self, serial, *items, row=None, planes=None, **more):
        shared = {
            "serial": serial,
            "objects": {"mine": [item(entry) if isinstance(entry, str) else entry for entry in items]},
            "nodes": {"cp1": row or {}},
            "controlPlanes": planes or self.planes,
            "hostFiles": {},
            "charts": {},
            "trialPhase": "/no/trial",
        } | more
        return shared | {"digest": hashlib.sha256(json.dumps(shared).encode()).hexdigest()[:16]}

    def switch(self, state, *names):
        for name in names or self.planes:
            own = state | {"self": name}
            reconciler = Reconciler(self.api, own)
            self.agents[name] = (
                reconciler,
                NodeController(self.api, own),
                Repair(self.api, own, reconciler.pass_wanted),
            )
        self.settle()

    def settle(self):
        """Run the agents until a whole round writes nothing."""
        for _ in range(5):
            before = copy.deepcopy(self.api.objects)
            for reconciler, nodes, repair in self.agents.values():
                nodes.resync_at = 0
                for controller in (reconciler, nodes, repair):
                    controller.reconcile()
            if self.api.objects == before:
                return
        assert self.record["problems"], "the agents undo controller other's work"

    @property
    def names(self):
        return sorted(path.rpartition("/")[2] for path in self.api.objects if path.startswith(DEFAULT))

    @property
    def record(self):
        data = self.api.objects["/api/v1/namespaces/kube-system/configmaps/kubegen"]["data"]
        return {key: json.loads(text) for key, text in data.items()}

    @property
    def node(self):
        return self.api.objects["/api/v1/nodes/cp1"]
