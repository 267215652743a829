"""One cluster for all add-ons: two control planes, so that both could apply, whose kubelets bootstrap."""

import contextlib
import shlex

import pytest

from tests.lab import lab
from tests.lab.cluster import Cluster

from . import servers
from .servers import HOST

INVENTORY = f"""
name: addons
keys: {{ kubelets: bootstrap }}
apiServer:
  oidc:
    issuer: {servers.ISSUER}
    clientID: kubernetes
    adminGroups: cluster admins
    ca: outside.pem
registries:
  registry.invalid: {{ mirrors: "https://{HOST}:{servers.MIRROR_PORT}", ca: outside.pem }}
  "{HOST}:{servers.MIRROR_PORT}": {{ credentialsFile: /root/pull }}
  "{HOST}:{servers.REGISTRY_PORT}": {{ credentialsFile: /root/pull, ca: outside.pem }}
manifests:
  widgets: widgets.yaml
  settings:
    - {{ apiVersion: v1, kind: ConfigMap, metadata: {{ name: settings, namespace: team }},
        data: {{ a: "${{b}} %n" }} }}
    - {{ apiVersion: v1, kind: Namespace, metadata: {{ name: team }} }}
    - {{ apiVersion: v1, kind: ConfigMap, metadata: {{ name: extra, namespace: team }} }}
    - {{ apiVersion: v1, kind: Namespace, metadata: {{ name: default, labels: {{ touched: "yes" }} }} }}
    - {{ apiVersion: v1, kind: Service, metadata: {{ name: kubernetes, labels: {{ touched: "yes" }} }} }}
  claim: |
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {{ name: data, namespace: team }}
    spec: {{ accessModes: [ReadWriteOnce], resources: {{ requests: {{ storage: 1Mi }} }} }}
  a-bad-one: {{ apiVersion: v1, kind: ConfigMap, metadata: {{ name: bad }}, date: {{}} }}
  secret: {{ hostFile: /root/secret.yaml }}
charts:
  first: {{ path: local, namespace: charts, values: {{ word: one, gone: soon }}, needs: second }}
  second: {{ path: local, namespace: charts, valuesFile: /root/values.yaml }}
  seeded: {{ path: local, namespace: charts, values: {{ word: one }}, once: true }}
  remote: {{ repository: "http://{HOST}:{servers.CHARTS_PORT}", version: 1.0.0, namespace: charts }}
  broken: {{ repository: "http://{HOST}:{servers.CHARTS_PORT}", version: 1.0.0 }}
  blocked: {{ path: local, needs: broken }}
nodes:
  cp1: {{ role: control-plane, address: 192.0.2.11 }}
  cp2: {{ role: control-plane, address: 192.0.2.12, etcd: false }}
"""

WIDGETS = """
apiVersion: lab.test/v1
kind: Widget
metadata: { name: one }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: widgets.lab.test }
spec:
  group: lab.test
  scope: Namespaced
  names: { kind: Widget, plural: widgets }
  versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
"""

HOST_FILES = {
    "/root/pull": servers.CREDENTIALS + "\n",
    "/root/secret.yaml": "{ apiVersion: v1, kind: Secret, metadata: { name: given }, stringData: { a: b } }",
    "/root/values.yaml": "word: from the host",
}


def put(cluster, path, text):
    for node in cluster.nodes.values():
        node.succeed(f"umask 077; printf %s {shlex.quote(text)} > {path}")


@pytest.fixture(scope="package")
def mirror():
    lab.require()
    return servers.registry_of("mirrored")


@pytest.fixture(scope="package")
def cluster(mirror):
    files = {"outside.pem": servers.CA.pem.decode(), "widgets.yaml": WIDGETS, **servers.chart_files("local")}
    with Cluster(INVENTORY, files) as cluster, contextlib.ExitStack() as running:
        tls = servers.tls(cluster.folder)
        for handler, context, port in (
            (servers.issuer(), tls, servers.ISSUER_PORT),
            (mirror, tls, servers.MIRROR_PORT),
            (servers.registry_of("private"), tls, servers.REGISTRY_PORT),
            (servers.repository("remote", ["1.0.0", "1.1.0", "2.0.0"]), None, servers.CHARTS_PORT),
        ):
            running.enter_context(cluster.serve(handler, context, port))
        cluster.up()
        for path, text in HOST_FILES.items():
            put(cluster, path, text)
        yield cluster
