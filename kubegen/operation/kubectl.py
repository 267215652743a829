"""The Kubernetes API, reached through a control plane's own kubectl: SSH is all that kubegen needs."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from kubegen.cluster import Cluster
from kubegen.cluster.model import Taint
from kubegen.errors import KubegenError
from kubegen.operation.probe import Machine
from kubegen.ssh.host import Host, ScriptFailed, Unreachable, script

# Tells kubegen's cordon, which the next run may lift, from the operator's own.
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
    """The names of the labels and taints that kubegen has set, if it manages this Node."""

    @classmethod
    def parse(cls, item: dict[str, Any]) -> Self:
        spec, status = item.get("spec", {}), item.get("status", {})
        addresses = (each["address"] for each in status.get("addresses", ()) if each["type"] == "InternalIP")
        return cls(
            ready=any((c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", ())),
            version=status.get("nodeInfo", {}).get("kubeletVersion", ""),
            address=next(addresses, None),
            cordoned=spec.get("unschedulable", False),
            drained=DRAINED in item["metadata"].get("annotations", {}),
            pod_ranges=tuple(spec.get("podCIDRs", ())),
            boot_id=status.get("nodeInfo", {}).get("bootID", ""),
            labels=item["metadata"].get("labels", {}),
            taints=frozenset(
                Taint(t["key"], t.get("value", ""), t["effect"]) for t in spec.get("taints", ())
            ),
            given=json.loads(item["metadata"].get("annotations", {}).get("kubegen.io/given", "null")),
        )


class Api:
    def __init__(self, hosts: Iterable[Host]):
        self.hosts = list(hosts)

    @classmethod
    def of(cls, cluster: Cluster, seen: Mapping[str, Machine]) -> Self:
        nodes = sorted(cluster.control_planes, key=lambda node: not seen[node.name].api_ready)
        return cls(Host.of(cluster, node) for node in nodes if not seen[node.name].error)

    def kubectl(self, *arguments: str, stdin: bytes = b"", timeout: float = 60) -> bytes:
        """On the first control plane that is ready."""
        for host in self.hosts:
            try:
                return host.run(
                    script("kubectl"), "if_ready", *arguments, stdin=stdin, timeout=timeout, retry=False
                )
            except Unreachable:
                continue
            except ScriptFailed as error:
                if error.status != _NOT_READY:
                    raise
        raise KubegenError("no API server is ready", "Run `kubegen status` for details.")

    def nodes(self) -> dict[str, NodeObject]:
        items = json.loads(self.kubectl("get", "nodes", "--output=json"))["items"]
        return {item["metadata"]["name"]: NodeObject.parse(item) for item in items}

    def node(self, name: str) -> NodeObject | None:
        found = self.kubectl("get", "node", name, "--ignore-not-found", "--output=json")
        return NodeObject.parse(json.loads(found)) if found.strip() else None

    def recorded(self, name: str) -> Any:
        """Returns one entry of the agents' record of the in-cluster state, or None."""
        arguments = ("--namespace=kube-system", "--ignore-not-found", f"--output=jsonpath={{.data.{name}}}")
        return json.loads(self.kubectl("get", "configmap", "kubegen", *arguments) or b"null")

    def drain(self, name: str, timeout: float, *, force: bool = False, confirmed: bool = True) -> None:
        """Honours disruption budgets. Only `force` deletes pods that no controller would bring back.

        `confirmed` waits until the kubelet reports the pods gone, where there is a kubelet to do so.
        """
        if (found := self.node(name)) and not found.cordoned:
            self._cordon(name, True)
        flags = ["--ignore-daemonsets", "--delete-emptydir-data", f"--timeout={timeout:.0f}s"]
        flags += ["--force"] if force else []
        flags += [] if confirmed and found and found.ready else ["--skip-wait-for-delete-timeout=1"]
        self.kubectl("drain", name, *flags, timeout=timeout + 60)

    def release(self, name: str) -> None:
        if (found := self.node(name)) and found.drained:
            self._cordon(name, None)

    def _cordon(self, name: str, on: bool | None) -> None:
        patch = {"metadata": {"annotations": {DRAINED: on and "true"}}, "spec": {"unschedulable": on}}
        self.kubectl("patch", "node", name, "--type=merge", f"--patch={json.dumps(patch)}")
