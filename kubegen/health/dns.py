"""Asks the cluster's DNS, from a node, for a name that every cluster has."""

import secrets
import struct

from kubegen.cluster import Cluster
from kubegen.errors import KubegenError
from kubegen.operation.context import Operation
from kubegen.ssh.host import Unreachable, script

_RECURSE = 0x0100
_INTERNET = 1
_TYPES = {4: 1, 6: 28}


def problems(operation: Operation) -> list[str]:
    """It is enough that one control plane gets the right answer."""
    cluster = operation.cluster
    planes = [machine.node for machine in operation.seen.values() if machine.api_ready]
    if not (cluster.distribution.runs_dns(cluster.spec) and planes):
        return []
    query, address = _query(cluster), cluster.network.dns_address
    unasked = []
    for node in planes:
        try:
            answer = operation.host(node).run(script("health/dns"), str(address), stdin=query, retry=False)
        except Unreachable as error:
            unasked.append(error.problems[0].message)
            continue
        except KubegenError:
            continue
        if answer[:2] == query[:2] and cluster.network.api_addresses[0].packed in answer[len(query) :]:
            return []
    if len(unasked) == len(planes):
        return [f"kubegen could not ask the cluster's DNS: {unasked[0]}"]
    return [f"the cluster's DNS at {address} does not answer. See `kubectl -n kube-system get pods`."]


def _query(cluster: Cluster) -> bytes:
    labels = f"kubernetes.default.svc.{cluster.network.domain}.".encode().split(b".")
    name = b"".join(bytes([len(label)]) + label for label in labels)
    header = secrets.token_bytes(2) + struct.pack("!5H", _RECURSE, 1, 0, 0, 0)
    return header + name + struct.pack("!2H", _TYPES[cluster.network.families[0]], _INTERNET)
