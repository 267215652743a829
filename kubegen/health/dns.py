"""Asks the cluster's DNS, from a node, for a name that every cluster has."""

from contextlib import suppress

from kubegen.errors import KubegenError
from kubegen.operation.context import Operation
from kubegen.ssh.host import Unreachable

# Each attempt has a new port, so that a stale connection-tracking entry spoils only one.
_ATTEMPTS = 3


def problems(operation: Operation) -> list[str]:
    """It is enough that one control plane gets the right answer."""
    cluster, network = operation.cluster, operation.cluster.network
    planes = [machine.node for machine in operation.seen.values() if machine.api_ready]
    if not (cluster.distribution.runs_dns(cluster.spec) and planes):
        return []
    kind, name = "A" if network.families[0] == 4 else "AAAA", f"kubernetes.default.svc.{network.domain}."
    question, unasked = ("host", "-W1", "-t", kind, name, str(network.dns_address)), {}
    for node in planes * _ATTEMPTS:
        with suppress(KubegenError):
            try:
                answer = b"" if node.name in unasked else operation.host(node).call(*question, retry=False)
            except Unreachable as error:
                unasked[node.name], answer = error.message, b""
            if str(network.api_addresses[0]).encode() in answer.split():
                return []
    if len(unasked) == len(planes):
        return [f"kubegen could not ask the cluster's DNS: {unasked[planes[0].name]}"]
    return [
        f"the cluster's DNS at {network.dns_address} does not answer. See `kubectl -n kube-system get pods`."
    ]
