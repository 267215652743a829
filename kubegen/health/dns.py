"""Ask the cluster's DNS, from a node, for a name that every cluster has."""

from kubegen.errors import KubegenError
from kubegen.operation import Operation
from kubegen.ssh.host import Unreachable

# Each attempt has a new port, so that a stale connection-tracking entry spoils only one.
_ATTEMPTS = 3


def problems(operation: Operation) -> list[str]:
    """Ask from each control plane. It is enough that one gets the right answer."""
    cluster, network, planes = operation.cluster, operation.cluster.network, operation.ready_planes
    if not (cluster.distribution.runs_dns(cluster.spec) and planes):
        return []
    kind, name = "A" if network.families[0] == 4 else "AAAA", f"kubernetes.default.svc.{network.domain}."
    question, unasked = ("host", "-W1", "-t", kind, name, str(network.dns_address)), dict[str, str]()
    for plane in (plane for plane in planes * _ATTEMPTS if plane.name not in unasked):
        try:
            answer = operation.host(plane.node).call(*question, retry=False)
        except Unreachable as error:
            unasked[plane.name] = error.message
        except KubegenError:
            continue
        else:
            if str(network.api_addresses[0]).encode() in answer.split():
                return []
    if len(unasked) == len(planes):
        return [f"kubegen could not ask the cluster's DNS: {unasked[planes[0].name]}"]
    remedy = "See `kubectl -n kube-system get pods`."
    return [f"the cluster's DNS at {network.dns_address} does not answer. {remedy}"]
