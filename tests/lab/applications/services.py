"""LoadBalancer Services and policies for the tests, and what becomes of them."""

from tests.lab import workloads
from tests.lab.network import host_port
from tests.lab.waiting import eventually


def balanced(name, port, selector="web", **more):
    ports = [{"port": port, "targetPort": 8080}]
    spec = {"type": "LoadBalancer", "ipFamilyPolicy": "PreferDualStack", "selector": {"app": selector}}
    return workloads.manifest("v1", "Service", name, spec=spec | {"ports": ports} | more)


def published(cluster, name):
    return {
        each["ip"] for each in cluster.get(f"service/{name}")["status"]["loadBalancer"].get("ingress", ())
    }


def refusal(cluster, name):
    """The message of its Warning, once there is one."""
    selector = f"--field-selector=involvedObject.kind=Service,involvedObject.name={name},type=Warning"
    [event] = eventually(lambda: cluster.get("events", selector)["items"], f"an Event for {name}", 60)
    assert event["reason"] == "PortInUse"
    return event["message"]


def deny_all(cluster):
    spec = {"podSelector": {"matchLabels": {"app": "web"}}, "policyTypes": ["Ingress"]}
    cluster.apply(workloads.manifest("networking.k8s.io/v1", "NetworkPolicy", "deny", spec=spec))


def connects(pod, address, port):
    """Any answer to the handshake counts, so that a TLS port does too."""
    url = f"http://{host_port(address, port)}"
    curl = f"chroot /host /usr/bin/curl --silent --max-time 2 --write-out ' %{{num_connects}}' '{url}'"
    return pod.run(f"{curl} </dev/null | tail -c 1") == "1"
