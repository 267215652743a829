"""Reach the Kubernetes API through a control plane's kubectl, so kubegen needs only SSH."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from kubegen.cluster import Cluster
from kubegen.cluster.model import Taint
from kubegen.errors import SEE_STATUS, KubegenError
from kubegen.inventory.types.freeform import Json
from kubegen.operation.probe import Machine
from kubegen.ssh.host import Guard, Host, ScriptFailed, Unreachable, script

# This annotation tells kubegen's cordon, which the next run may lift, from the operator's own.
DRAINED = "kubegen.io/drained"

_NOT_READY = 75


@dataclass(frozen=True)
class NodeObject:
    ready: bool
    version: str
    address: str | None = None
    cordoned: bool = False
    drained: bool = False
    pod_ranges: tuple[str, ...] = ()
    boot_id: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: frozenset[Taint] = frozenset()
    given: Mapping[str, list[str]] | None = None
    """These are the names of the labels and taints that kubegen has set, if it manages this Node."""

    @classmethod
    def parse(cls, item: dict[str, Any]) -> Self:
        metadata, spec, status = item["metadata"], item.get("spec", {}), item.get("status", {})
        annotations, info = metadata.get("annotations", {}), status.get("nodeInfo", {})
        addresses = (a["address"] for a in status.get("addresses", ()) if a["type"] == "InternalIP")
        taints = (Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints", ()))
        return cls(
            ready=any((c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", ())),
            version=info.get("kubeletVersion", ""),
            address=next(addresses, None),
            cordoned=spec.get("unschedulable", False),
            drained=DRAINED in annotations,
            pod_ranges=tuple(spec.get("podCIDRs", ())),
            boot_id=info.get("bootID", ""),
            labels=metadata.get("labels", {}),
            taints=frozenset(taints),
            given=json.loads(annotations.get("kubegen.io/given", "null")),
        )


NodeObjects = Mapping[str, NodeObject]


@dataclass
class Api:
    hosts: list[Host]

    @classmethod
    def through(cls, cluster: Cluster, machines: Mapping[str, Machine], guard: Guard = None) -> Self:
        nodes = sorted(cluster.control_planes, key=lambda node: not machines[node.name].api_ready)
        return cls([Host.for_node(cluster, node, guard) for node in nodes if not machines[node.name].error])

    def kubectl(self, *arguments: str, stdin: bytes = b"", timeout: float = 60) -> bytes:
        """Run kubectl on the first control plane that is ready."""
        text = script("kubectl")
        for host in self.hosts:
            try:
                return host.run(text, "if_ready", *arguments, stdin=stdin, timeout=timeout, retry=False)
            except Unreachable:
                continue
            except ScriptFailed as error:
                if error.status != _NOT_READY:
                    raise
        raise KubegenError("no API server is ready", SEE_STATUS)

    def items(self, *arguments: str) -> list[Json]:
        return list(json.loads(self.kubectl("get", *arguments, "--output=json"))["items"])

    def nodes(self) -> dict[str, NodeObject]:
        return {item["metadata"]["name"]: NodeObject.parse(item) for item in self.items("nodes")}

    def node(self, name: str) -> NodeObject | None:
        output = self.kubectl("get", "node", name, "--ignore-not-found", "--output=json")
        return NodeObject.parse(json.loads(output)) if output.strip() else None

    def recorded(self, name: str) -> Any:
        """Return one entry of the agents' record of the in-cluster state, or None."""
        arguments = ("--namespace=kube-system", "--ignore-not-found", f"--output=jsonpath={{.data.{name}}}")
        return json.loads(self.kubectl("get", "configmap", "kubegen", *arguments) or b"null")

    def drain(self, name: str, timeout: float, *, force: bool = False, confirmed: bool = True) -> None:
        """Drain within the disruption budgets. Only `force` deletes pods that nothing would bring back.

        `confirmed` waits until the kubelet reports the pods gone, where there is a kubelet to do so.
        """
        if (node := self.node(name)) and not node.cordoned:
            self._cordon(name, True)
        flags = ["--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={timeout:.0f}s"]
        flags += ["--force"] if force else []
        flags += [] if confirmed and node and node.ready else ["--skip-wait-for-delete-timeout=1"]
        self.kubectl("drain", name, *flags, timeout=timeout + 60)

    def release(self, name: str) -> None:
        if (node := self.node(name)) and node.drained:
            self._cordon(name, None)

    def _cordon(self, name: str, on: bool | None) -> None:
        patch = {"metadata": {"annotations": {DRAINED: on and "true"}}, "spec": {"unschedulable": on}}
        self.kubectl("patch", "node", name, "--type=merge", f"--patch={json.dumps(patch)}")
