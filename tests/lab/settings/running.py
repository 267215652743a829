"""Starts a real program on a lab node as its unit does, with a sample added, and sees whether it stays up."""

import json
import shlex
from pathlib import Path

from kubegen.inventory.types.section import merge
from tests.lab.node import Node

from .samples import Sample

# Each program prints this once it is at work. It must then last two more seconds.
AT_WORK = {
    "etcd": "serving client traffic",
    "kube-apiserver": "Serving securely",
    "kube-controller-manager": "Caches are synced",
    "kube-scheduler": "Starting Kubernetes Scheduler",
    "kubelet": "Started kubelet",
    "kube-proxy": "Caches are synced",
}
BEFORE = {
    "etcd": "rm -rf /tmp/data",
    "kube-controller-manager": "kubegen-kubectl delete -n kube-system lease/kube-controller-manager || true",
    "kubelet": "rm -f /var/lib/kubelet/*_manager_state",
}
# These defaults of kubegen give way to a user's setting. The tests of the builds cover that.
GIVE_WAY = ("shutdownGracePeriod", "shutdownGracePeriodCriticalPods", "enable-admission-plugins")
WATCH = """
    : >/tmp/log; "$@" &>/tmp/log &
    for ((left = 100, seen = 0; left > 0; left--)); do
      kill -0 $! 2>/dev/null || { echo stopped; exit; }
      if ((!seen)) && grep -q "$AT_WORK" /tmp/log; then seen=1 left=20; fi
      sleep 0.1
    done
    kill -KILL $!; wait $! || true
"""


class Running:
    """This takes the place of the program's unit until the `with` block ends."""

    def __init__(self, node: Node, name: str, binary: Path):
        self.node, self.name = node, name
        process = f"/proc/{node.unit_property(name, 'MainPID')}"
        _, *words = node.succeed(f"cat {process}/cmdline").split("\0")[:-1]
        self.flags = {word[2:].partition("=")[0]: (word.partition("=")[2],) for word in words}
        variables = node.succeed(f"cat {process}/environ").split("\0")
        self.environment = dict(
            variable.split("=", 1) for variable in variables if variable.startswith(("PATH=", "ETCD_"))
        )
        self.settings = (
            json.loads(node.succeed(f"cat {self.flags['config'][0]}")) if "config" in self.flags else {}
        )
        for default in GIVE_WAY:
            self.flags.pop(default, None)
            self.settings.pop(default, None)
        self.settings.pop("imageGCHighThresholdPercent", None)  # The lab sets this itself.
        node.copy_from_host(binary, f"/tmp/{name}")

    def __enter__(self):
        keys = f"/run/credentials/{self.name}.service"
        self.node.succeed(f"cp -r {keys} /tmp/keys; systemctl stop {self.name}; mv -T /tmp/keys {keys}")
        return self

    def __exit__(self, *_):
        self.node.succeed(f"rm -r /run/credentials/{self.name}.service; {BEFORE.get(self.name, ':')}")
        self.node.succeed(f"systemctl start {self.name}")

    def stops(self, sample: Sample) -> str | None:
        """Return the program's last output if it stops."""
        words = ["env", *(f"{key}={value}" for key, value in self._environment(sample).items())]
        words += [f"/tmp/{self.name}", *self._arguments(sample)]
        script = f"{{ {BEFORE.get(self.name, ':')}; }} &>/dev/null; AT_WORK='{AT_WORK[self.name]}'"
        if not self.node.succeed(f"{script}; set -- {shlex.join(words)}; {WATCH}").strip():
            return None
        telling = (
            "grep -aE '^([EF][0-9]{4} |panic|Error|error|invalid|flag )|\"(err|fatal|error|panic)' /tmp/log"
        )
        return self.node.succeed(f"{{ {telling} || cat /tmp/log; }} | tail -n 2 | cut -c -500") or "nothing"

    def _environment(self, sample: Sample) -> dict[str, str]:
        if self.name != "etcd":
            return self.environment
        members = "{ETCD_NAME}={ETCD_INITIAL_ADVERTISE_PEER_URLS}".format_map(self.environment)
        own = {"data-dir": "/tmp/data", "initial-cluster": members, "initial-cluster-state": "new"}
        given = {name: ",".join(texts) for name, texts in self._flags(sample).items()}
        return self.environment | {
            f"ETCD_{key.upper().replace('-', '_')}": x for key, x in (own | given).items()
        }

    def _flags(self, sample: Sample) -> dict:
        gates = ",".join(f"{gate}={str(on).lower()}" for gate, on in sample.gates.items())
        if not gates or (self.settings and self.name != "kube-scheduler"):
            return sample.flags
        return sample.flags | {
            "feature-gates": (",".join(filter(None, [gates, *sample.flags.get("feature-gates", ())])),)
        }

    def _arguments(self, sample: Sample) -> list[str]:
        if self.name == "etcd":  # It passes over a variable that it does not know, but not over a flag.
            return ["--no-such-flag"] if "no-such-flag" in sample.flags else []
        flags = self.flags | self._flags(sample)
        if self.settings:
            flags["config"] = self._file("config", merge(self._defaults(sample), sample.settings))
        if "audit" in sample.settings:
            policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"} | sample.settings["audit"]
            flags["audit-policy-file"] = self._file("audit", policy)
        if "admission" in sample.settings:
            plugins = [{"name": name, "configuration": x} for name, x in sample.settings["admission"].items()]
            kind = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
            flags["admission-control-config-file"] = self._file("admission", kind | {"plugins": plugins})
        return [f"--{name}={text}" for name, texts in flags.items() for text in texts]

    def _defaults(self, sample: Sample) -> dict:
        """Return what the modules would add for this sample."""
        merged = dict(self.settings)
        if sample.gates and self.name != "kube-scheduler":
            merged["featureGates"] = sample.gates
        if sample.settings.get("shutdownGracePeriodCriticalPods", "0s") != "0s":
            merged["shutdownGracePeriod"] = "3h"
        return merged

    def _file(self, name: str, data: dict) -> tuple[str]:
        self.node.path(f"/tmp/{name}.json").write_text(json.dumps(data))
        return (f"/tmp/{name}.json",)
