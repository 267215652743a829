"""What the tests run in a cluster, and how they look at it."""

import base64
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from tests.toolbox import program

from .cluster import Cluster, conditions
from .network import host_port
from .node import Node
from .waiting import eventually

IMAGE = "kubegen.invalid/busybox:test"
NODE_PORT = 30080


def pod_spec(command: str, **container: object) -> dict:
    """Runs on any node. The node's own files are at /host, which lends the pod curl and Python."""
    mount = {"name": "host", "mountPath": "/host"}
    return {
        "terminationGracePeriodSeconds": 1,
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
        "containers": [
            {"name": "main", "image": IMAGE, "command": ["sh", "-c", command], "volumeMounts": [mount]}
            | container
        ],
    }


def manifest(api_version: str, kind: str, name: str, **fields: object) -> dict:
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, "labels": {"app": name}},
        **fields,
    }


@dataclass
class Pod:
    cluster: Cluster
    item: dict

    @property
    def name(self) -> str:
        return self.item["metadata"]["name"]

    @property
    def node(self) -> Node:
        return self.cluster[self.item["spec"]["nodeName"]]

    @property
    def addresses(self) -> list[str]:
        return [entry["ip"] for entry in self.item["status"]["podIPs"]]

    def run(self, command: str) -> str:
        return self.cluster.kubectl("exec", self.name, "--", "sh", "-ec", command).strip()

    def fetch(self, host_port: str) -> str:
        return self.run(f"timeout 5 wget -q -O - http://{host_port}/")


def ready_pods(cluster: Cluster, app: str, count: int) -> list[Pod]:
    def pods() -> list[Pod] | None:
        items = cluster.get("pods", f"--selector=app={app}")["items"]
        ready = [Pod(cluster, item) for item in items if conditions(item).get("Ready") == "True"]
        return ready if len(ready) == count else None

    return eventually(pods, f"{count} ready pods of {app}", timeout=180, interval=1)


def start_web(cluster: Cluster) -> None:
    """A pod on each node, answering on port 8080 with the node's name, behind the NodePort Service `web`."""
    serve = 'mkdir -p /www; echo "$NODE" | tee /www/index.html; exec httpd -f -p 8080 -h /www'
    environment = [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(serve, env=environment)}
    service = {
        "type": "NodePort",
        "ipFamilyPolicy": "PreferDualStack",
        "selector": labels,
        "ports": [{"port": 80, "targetPort": 8080, "nodePort": NODE_PORT}],
    }
    cluster.apply(
        manifest(
            "apps/v1", "DaemonSet", "web", spec={"selector": {"matchLabels": labels}, "template": template}
        ),
        manifest("v1", "Service", "web", spec=service),
    )


def web(cluster: Cluster) -> list[Pod]:
    """The pods of `start_web`, once they answer."""
    start_web(cluster)

    def serving() -> list[Pod]:
        # After a reboot, a pod's status is the old one for a while.
        pods = ready_pods(cluster, "web", len(cluster.running("kubelet")))
        for pod in pods:
            url = f"http://{host_port(pod.addresses[0], 8080)}/"
            assert pod.node.succeed(f"/usr/bin/curl --silent --max-time 2 {url}").strip() == pod.node.name
        return pods

    return eventually(serving, "the web pods to answer", 180)


@contextlib.contextmanager
def extension(cluster: Cluster, node: Node) -> Iterator[None]:
    """guest/extension.py on a node: the API lab.test/v1, and a webhook for ConfigMaps labelled `checked`."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=extension"
    names = ["-addext", "subjectAltName=DNS:extension.default.svc"]
    pair = cluster.run(program("openssl"), *request.split(), *names).stdout
    bundle = base64.b64encode(pair[pair.index("-----BEGIN CERTIFICATE") :].encode()).decode()
    published = cluster.get("--namespace=kube-system", "configmap/extension-apiserver-authentication")["data"]
    environment = {"KEY_AND_CERTIFICATE": pair, "FRONT_PROXY_CA": published["requestheader-client-ca-file"]}
    pod = pod_spec(
        "exec chroot /host /usr/bin/python3 /opt/lab/extension.py",
        env=[{"name": name, "value": value} for name, value in environment.items()],
    )
    service = {"namespace": "default", "name": "extension"}
    api = {"group": "lab.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    webhook = {
        "name": "refuse.lab.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": service, "caBundle": bundle},
        "objectSelector": {"matchLabels": {"app": "checked"}},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
        ],
    }
    ports = [{"port": 443, "targetPort": 8443}]
    cluster.apply(
        manifest("v1", "Pod", "extension", spec=pod | {"nodeName": node.name}),
        manifest("v1", "Service", "extension", spec={"selector": {"app": "extension"}, "ports": ports}),
    )
    ready_pods(cluster, "extension", 1)
    cluster.apply(
        manifest(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "extension",
            webhooks=[webhook],
        ),
        manifest(
            "apiregistration.k8s.io/v1",
            "APIService",
            "v1.lab.test",
            spec=api | {"service": service, "caBundle": bundle},
        ),
    )
    try:
        yield
    finally:
        objects = ("apiservice/v1.lab.test", "validatingwebhookconfiguration/extension", "pod/extension")
        cluster.kubectl("delete", "--wait=false", *objects)
