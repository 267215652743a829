"""Gives LoadBalancer Services the nodes' addresses. kube-proxy forwards them, ahead of the host's ports."""

import socket
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress
from urllib.parse import quote

from kubegen_node.agent.api import Api, ApiError, Json
from kubegen_node.agent.precedence import Precedence
from kubegen_node.agent.record import Record

_CONDITION = "kubegen.io/NodeAddresses"
_EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"
_PUBLISHED = {"status": "True", "reason": "Published", "message": ""}
_NO_NODE = {"status": "False", "reason": "NoNode", "message": "No Ready node can serve it."}
# When it is off, it takes back what it gave. Another control plane may give it once more in that moment.
_ROUNDS_OF_WITHDRAWAL = 3


class Balancer:
    def __init__(self, api: Api, state: Json):
        self.api = api
        self.precedence = Precedence(api, state)
        self.name: str = state["self"]
        self.rows: dict[str, Json] = state["nodes"]
        self.settings: Json | None = state.get("loadBalancer")
        self.rounds_left = _ROUNDS_OF_WITHDRAWAL

    def step(self) -> str:
        if not (self.settings or self.rounds_left) or not self.precedence.is_recorded(Record(self.api)):
            return ""
        if self.settings:
            self.serve(self.settings["hostPorts"])
            return ""
        for service in filter(_condition, self.items("/api/v1/services")):
            # Another balancer may have written its own address by now. Only ours name their ports.
            self.write(service, [each for each in _ingress(service) if "ports" not in each], None)
        self.rounds_left -= 1
        return ""

    def serve(self, host_ports: dict[str, str]) -> None:
        found = self.items("/api/v1/services?fieldSelector=spec.type%3DLoadBalancer")
        if not (services := [each for each in found if not each["spec"].get("loadBalancerClass")]):
            return
        listed = self.items(f"/api/v1/nodes?resourceVersion=0&labelSelector={quote('!' + _EXCLUDED)}")
        ready = sorted(self.rows.keys() & {node["metadata"]["name"] for node in listed if _is_ready(node)})
        taken = {port: f"the nodes use it for {name}" for port, name in host_ports.items()}
        for service in sorted(services, key=_claim):
            metadata, ports = service["metadata"], service["spec"]["ports"]
            addresses = self.addresses(service, ready)
            clash = next((f"{port} is refused: {taken[port]}" for port in _ports(ports) if port in taken), "")
            if clash := clash or ("" if _ingress(service) else _answering(addresses, ports)):
                self.write(
                    service, [], {"status": "False", "reason": "PortInUse", "message": f"Port {clash}."}
                )
                continue
            holder = f"the Service {metadata['namespace']}/{metadata['name']} has it"
            taken |= dict.fromkeys(_ports(ports), holder)
            held = [{"port": each["port"], "protocol": each["protocol"]} for each in ports]
            ingress = [{"ip": address, "ipMode": "VIP", "ports": held} for address in addresses]
            self.write(service, ingress, _PUBLISHED if ingress else _NO_NODE)

    def addresses(self, service: Json, nodes: list[str]) -> list[str]:
        spec = service["spec"]
        if spec.get("externalTrafficPolicy") == "Local":
            nodes = sorted(set(nodes).intersection(self.nodes_with_endpoints(service["metadata"])))
        every = (address for node in nodes for address in self.rows[node]["addresses"])
        return [each for each in every if ("IPv6" if ":" in each else "IPv4") in spec["ipFamilies"]]

    def nodes_with_endpoints(self, metadata: Json) -> Iterator[str]:
        folder = f"/apis/discovery.k8s.io/v1/namespaces/{metadata['namespace']}/endpointslices"
        for found in self.items(f"{folder}?labelSelector=kubernetes.io/service-name%3D{metadata['name']}"):
            endpoints = found.get("endpoints") or ()
            yield from (each.get("nodeName") for each in endpoints if each["conditions"].get("ready", True))

    def write(self, service: Json, ingress: list[Json], condition: Json | None) -> None:
        metadata, before = service["metadata"], _condition(service)
        is_same = bool(condition and condition.items() <= before.items())
        if is_same and ingress == _ingress(service):
            return
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        conditions = [each for each in service["status"].get("conditions", ()) if each is not before]
        if condition:
            conditions.append(
                before if is_same else condition | {"type": _CONDITION, "lastTransitionTime": now}
            )
        patch = {
            "metadata": {"resourceVersion": metadata["resourceVersion"]},
            "status": {"loadBalancer": {"ingress": ingress}, "conditions": conditions},
        }
        folder = f"/api/v1/namespaces/{metadata['namespace']}"
        try:
            self.api.request(
                "PATCH", f"{folder}/services/{metadata['name']}/status", patch, "merge-patch+json"
            )
        except ApiError as error:
            if error.status not in (404, 409):  # gone, or another control plane was quicker
                raise
            return
        if condition and condition["reason"] == "PortInUse" and not is_same:
            with suppress(ApiError):  # a namespace that is being deleted takes none
                self.api.request("POST", f"{folder}/events", self.event(metadata, condition, now))

    def event(self, metadata: Json, condition: Json, now: str) -> Json:
        subject = {key: metadata[key] for key in ("namespace", "name", "uid")}
        return {
            "metadata": {"generateName": f"{metadata['name']}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Service", **subject},
            "type": "Warning",
            "reason": condition["reason"],
            "message": condition["message"],
            "source": {"component": "kubegen", "host": self.name},
            **dict.fromkeys(("firstTimestamp", "lastTimestamp"), now),
            "count": 1,
        }

    def items(self, path: str) -> list[Json]:
        return list(self.api.request("GET", path)["items"] or ())


def _answering(addresses: list[str], ports: list[Json]) -> str:
    """Asks the hosts, while nothing is forwarded yet, whether a program or a pod of theirs has the port."""

    def answers(target: tuple[str, int]) -> bool:
        with suppress(OSError), socket.create_connection(target, timeout=1):
            return True
        return False

    targets = [
        (address, each["port"]) for each in ports if each["protocol"] == "TCP" for address in addresses
    ]
    with ThreadPoolExecutor(64) as pool:
        for address, port in compress(targets, pool.map(answers, targets)):
            return f"{port}/TCP is refused: something answers there on {address}"
    return ""


def _claim(service: Json) -> tuple[bool, str, str]:
    """A port stays with the Service that has it. Otherwise the older one gets it."""
    held = _ports(port for each in _ingress(service)[:1] for port in each.get("ports", ()))
    asks_for_more = not set(_ports(service["spec"]["ports"])) <= set(held)
    return asks_for_more, service["metadata"]["creationTimestamp"], service["metadata"]["uid"]


def _ports(ports: Iterable[Json]) -> list[str]:
    return [f"{each['port']}/{each['protocol']}" for each in ports]


def _ingress(service: Json) -> list[Json]:
    return list(service["status"].get("loadBalancer", {}).get("ingress", ()))


def _condition(service: Json) -> Json:
    return next((each for each in service["status"].get("conditions", ()) if each["type"] == _CONDITION), {})


def _is_ready(node: Json) -> bool:
    return any((c["type"], c["status"]) == ("Ready", "True") for c in node["status"].get("conditions", ()))
