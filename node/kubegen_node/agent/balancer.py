"""LoadBalancer Services get the nodes' addresses. kube-proxy forwards those, ahead of the host's ports."""

import socket
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import compress
from urllib.parse import quote

from kubegen_node.agent.api import ApiError, Conflict, Json, NotFound
from kubegen_node.agent.controller import Controller
from kubegen_node.agent.objects import conditions, has_condition, name_of, timestamp

_CONDITION = "kubegen.io/NodeAddresses"
_NOT_EXCLUDED = quote("!node.kubernetes.io/exclude-from-external-load-balancers")
_PUBLISHED = {"status": "True", "reason": "Published", "message": ""}
_NO_NODE = {"status": "False", "reason": "NoNode", "message": "No Ready node can serve it."}
_PORT_IN_USE = {"status": "False", "reason": "PortInUse"}


class Balancer(Controller):
    withdrawals_left = 3  # once it is off; several, since another control plane may publish anew

    def reconcile(self) -> None:
        settings = self.state.get("loadBalancer")
        if settings and self.is_current():
            self.publish(settings["hostPorts"])
        elif not settings and self.withdrawals_left and self.is_current():
            for service in filter(_own_condition, self.api.items("/api/v1/services")):
                # Another balancer may have written its own address by now. Only ours name their ports.
                self.write_status(service, [entry for entry in _ingress(service) if "ports" not in entry])
            self.withdrawals_left -= 1

    def publish(self, host_ports: dict[str, str]) -> None:
        services = self.api.items("/api/v1/services?fieldSelector=spec.type%3DLoadBalancer")
        if not (services := [item for item in services if not item["spec"].get("loadBalancerClass")]):
            return
        nodes = self.api.items(f"/api/v1/nodes?resourceVersion=0&labelSelector={_NOT_EXCLUDED}")
        ready = {name_of(node) for node in nodes if has_condition(node, "Ready")} & self.state["nodes"].keys()
        taken = {port: f"the nodes use it for {name}" for port, name in host_ports.items()}
        for service in sorted(services, key=_priority):
            ports, addresses = service["spec"]["ports"], self.addresses(service, ready)
            keys = _port_keys(ports)
            clash = next((f"{port} is refused: {taken[port]}" for port in keys if port in taken), "")
            if clash := clash or ("" if _ingress(service) else _probe_hosts(addresses, ports)):
                self.write_status(service, [], _PORT_IN_USE | {"message": f"Port {clash}."})
                continue
            owner = f"the Service {service['metadata']['namespace']}/{name_of(service)} has it"
            taken |= dict.fromkeys(keys, owner)
            held = [{"port": port["port"], "protocol": port["protocol"]} for port in ports]
            ingress = [{"ip": address, "ipMode": "VIP", "ports": held} for address in addresses]
            self.write_status(service, ingress, _PUBLISHED if ingress else _NO_NODE)

    def addresses(self, service: Json, nodes: set[str]) -> list[str]:
        spec = service["spec"]
        if spec.get("externalTrafficPolicy") == "Local":
            path = f"/apis/discovery.k8s.io/v1/namespaces/{service['metadata']['namespace']}/endpointslices"
            slices = self.api.items(f"{path}?labelSelector=kubernetes.io/service-name%3D{name_of(service)}")
            endpoints = (endpoint for item in slices for endpoint in item.get("endpoints") or ())
            ready = (endpoint for endpoint in endpoints if endpoint["conditions"].get("ready", True))
            nodes = nodes & {endpoint.get("nodeName") for endpoint in ready}
        addresses = (ip for node in sorted(nodes) for ip in self.state["nodes"][node]["addresses"])
        return [ip for ip in addresses if ("IPv6" if ":" in ip else "IPv4") in spec["ipFamilies"]]

    def write_status(self, service: Json, ingress: list[Json], condition: Json | None = None) -> None:
        metadata, old = service["metadata"], _own_condition(service)
        is_same = bool(condition and condition.items() <= old.items())
        if is_same and ingress == _ingress(service):
            return
        now, updated = timestamp(), [other for other in conditions(service) if other is not old]
        if condition:
            updated.append(old if is_same else condition | {"type": _CONDITION, "lastTransitionTime": now})
        patch = {
            "metadata": {"resourceVersion": metadata["resourceVersion"]},
            "status": {"loadBalancer": {"ingress": ingress}, "conditions": updated},
        }
        namespace = f"/api/v1/namespaces/{metadata['namespace']}"
        with suppress(NotFound, Conflict):
            self.api.patch(f"{namespace}/services/{metadata['name']}/status", patch)
            if condition and condition["reason"] == _PORT_IN_USE["reason"] and not is_same:
                with suppress(ApiError):  # A namespace that is being deleted takes no events.
                    self.api.request("POST", f"{namespace}/events", self.event(metadata, condition, now))

    def event(self, metadata: Json, condition: Json, now: str) -> Json:
        subject = {key: metadata[key] for key in ("namespace", "name", "uid")}
        return {
            "metadata": {"generateName": f"{metadata['name']}."},
            "involvedObject": {"apiVersion": "v1", "kind": "Service", **subject},
            "type": "Warning",
            "reason": condition["reason"],
            "message": condition["message"],
            "source": {"component": "kubegen", "host": self.state["self"]},
            **dict.fromkeys(("firstTimestamp", "lastTimestamp"), now),
            "count": 1,
        }


def _probe_hosts(addresses: list[str], ports: list[Json]) -> str:
    """Describe the first port on which a host's program or pod answers. Nothing may be forwarded yet."""

    def answers(target: tuple[str, int]) -> bool:
        with suppress(OSError), socket.create_connection(target, timeout=1):
            return True
        return False

    targets = [(ip, port["port"]) for port in ports if port["protocol"] == "TCP" for ip in addresses]
    with ThreadPoolExecutor(64) as pool:
        for address, port in compress(targets, pool.map(answers, targets)):
            return f"{port}/TCP is refused: something answers there on {address}"
    return ""


def _priority(service: Json) -> tuple[bool, str, str]:
    """Sort so that a port stays with the Service that has it, and otherwise goes to the oldest."""
    held = _port_keys(port for entry in _ingress(service)[:1] for port in entry.get("ports", ()))
    asks_for_more = not set(_port_keys(service["spec"]["ports"])) <= set(held)
    return asks_for_more, service["metadata"]["creationTimestamp"], service["metadata"]["uid"]


def _port_keys(ports: Iterable[Json]) -> list[str]:
    return [f"{port['port']}/{port['protocol']}" for port in ports]


def _ingress(service: Json) -> list[Json]:
    return list(service["status"].get("loadBalancer", {}).get("ingress", ()))


def _own_condition(service: Json) -> Json:
    return next((condition for condition in conditions(service) if condition["type"] == _CONDITION), {})
