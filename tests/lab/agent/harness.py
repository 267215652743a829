"""The real agent and Helm, run beside a real cluster on states that need no Nix evaluation."""

import hashlib
import json
import os
import re
import signal
import sys

from tests.lab.waiting import eventually
from tests.toolbox.sources import HELM

CHART = dict.fromkeys(("repository", "version", "valuesFile", "credentialsFile", "ca"))
CHART |= {"values": {}, "needs": [], "once": False, "crdsOnly": False, "timeout": 20}


def item(kind, name, namespace="default", api_version="v1", **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def claim(name, namespace="default"):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return item("PersistentVolumeClaim", name, namespace, spec=spec)


def workload(kind, name, namespace="default", container=None, **spec):
    """By default it has no pods."""
    containers = [{"name": "main", "image": "kubegen.invalid/busybox:test"} | (container or {})]
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template} | spec
    return item(kind, name, namespace, "apps/v1", spec=spec)


class Agent:
    """It takes the place of the node's own unit, or plays another control plane under another `name`."""

    program = ("-m", "kubegen_node", "agent")

    def __init__(self, cluster, name="box"):
        self.cluster, self.folder, self.process = cluster, cluster.folder / f"agent-{name}", None
        self.folder.mkdir(exist_ok=True)
        (self.folder / "log").touch()
        self.phase, node = self.folder / "phase", cluster["box"]
        file = re.search(
            r"/nix/store/\S+-cluster-state.json", node.unit_property("kubegen-apply", "ExecStart")
        )[0]
        self.keys = [
            str(node.path(f"/var/lib/kubegen/keys/kube/{n}.pem"))
            for n in ("ca", "super-admin", "super-admin-key")
        ]
        api = dict(
            zip(("ca", "certificate", "key"), self.keys, strict=True),
            server=f"https://{node.addresses[0]}:6443",
        )
        own = {"api": api, "self": name, "trialPhase": str(self.phase)}
        self.state = self.base = json.loads(node.succeed(f"cat {file}")) | own
        self.environment = cluster.environment | {"HOME": str(self.folder)}
        self.environment["PATH"] = f"{HELM.require()}/bin:{self.environment['PATH']}"

    def chart(self, name, *templates, namespace="default", **more):
        """A local chart of these texts and objects. As in the Nix store, its path follows its content."""
        texts = [text if isinstance(text, str) else json.dumps(text) for text in templates]
        folder = self.cluster.folder / f"chart-{hashlib.sha256(repr(texts).encode()).hexdigest()[:12]}"
        (folder / "templates").mkdir(parents=True, exist_ok=True)
        (folder / "Chart.yaml").write_text("{apiVersion: v2, name: local, version: 1.0.0}")
        (folder / "templates/all.yaml").write_text("\n---\n".join(texts))
        return {name: CHART | {"chart": name, "path": str(folder), "namespace": namespace} | more}

    def next_state(self, objects=None, charts=None, files=None):
        given = {
            "objects": self.base["objects"] | (objects or {}),
            "charts": charts or {},
            "hostFiles": files or {},
        }
        given["serial"] = self.record["serial"] + 1
        return self.base | given | {"digest": hashlib.sha256(json.dumps(given).encode()).hexdigest()[:16]}

    def _command(self, state, *words):
        (file := self.folder / f"{state['digest']}.json").write_text(json.dumps(state))
        return sys.executable, "-Bu", *self.program, file, *words

    def start(self, state=None):
        self.kill()
        self.state = state or self.state
        with (self.folder / "log").open("a") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.folder, "start_new_session": True}
            self.process = self.cluster.spawn(*self._command(self.state), env=self.environment, **options)

    def kill(self):
        """With its Helm, as systemd would."""
        if self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def give(self, objects=None, charts=None, files=None, problems=()):
        """Returns the problems of this state, once it has been applied with just those."""
        self.start(self.next_state(objects, charts, files))
        return self.settle(problems)

    def settle(self, problems=()):
        def applied():
            record = self.record
            assert (record.get("done"), record["holder"]) == (self.state["digest"], None), self.log
            assert set(record["problems"]) == set(problems), record["problems"]
            return record

        return eventually(applied, "the state to be applied", 120, 0.2)["problems"]

    def ask(self, command, *words, state=None):
        words = self._command(state or self.state, command, *self.keys, *words)
        return json.loads(self.cluster.run(*words, env=self.environment).stdout)

    def plan(self, objects=None, charts=None, files=None):
        """Its lines, less what earlier tests have left behind."""
        found = self.ask("differences", state=self.next_state(objects, charts, files))
        lines = (f"{x['change']} {x['kind']} {x['name']}: {x['reason']}".removesuffix(": ") for x in found)
        return sorted(line for line in lines if not line.startswith("left behind"))

    def left_by(self, *names):
        return {found["name"]: found for found in self.ask("prune", "list", *names)}

    def helm(self, *words):
        return self.cluster.run(HELM.require() / "bin/helm", *words, env=self.environment).stdout

    def uid(self, what, namespace="default"):
        """None for an object that is gone or going."""
        text = self.cluster.kubectl("get", "-n", namespace, what, "--ignore-not-found", "--output=json")
        metadata = json.loads(text or "{}").get("metadata", {})
        return None if "deletionTimestamp" in metadata else metadata.get("uid")

    @property
    def record(self):
        data = self.cluster.get("--namespace=kube-system", "configmap/kubegen")["data"]
        return {key: json.loads(text) for key, text in data.items()}

    @property
    def log(self):
        return (self.folder / "log").read_text()[-3000:]
