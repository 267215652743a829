"""docs/moving-in.md, typed in line by line: a move from kubeadm, the way back, and a move with encryption."""

import base64
import json
import time

import pytest
import yaml

from tests.lab import workloads
from tests.lab.reader import Reader
from tests.lab.site import CONFIGURATION, Site
from tests.lab.waiting import eventually
from tests.lab.workloads import manifest
from tests.toolbox import nix

from .kubeadm import PROGRAMS, Kubeadm

pytestmark = pytest.mark.long

PAGE = nix.PROJECT / "docs/moving-in.md"
VIP = "192.0.2.10"
NODES = {
    "cp1": {"role": "control-plane", "address": "192.0.2.11"},
    "cp2": {"role": "control-plane", "address": "192.0.2.12"},
    "cp3": {"role": "control-plane", "address": "192.0.2.13"},
    "w1": {"address": "192.0.2.21"},
}
MACHINES = {"name": "shop", "apiServer": {"vip": VIP}, "nodes": NODES | {"old": {"address": "192.0.2.31"}}}
PASSWORD = "the shop's password"
PHOTOS = "/srv/photos"
AS_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Mover(Reader):
    """Goes through the page once."""

    def __init__(self, site, folder):
        super().__init__(site, folder)
        self.left = self.lines(PAGE)

    def through(self, start):
        """Types up to the next line that starts so, and gives what that one says."""
        while not (line := self.left.pop(0)).startswith(start):
            self.type(line)
        return self.type(line)

    def type(self, line):
        line = line.replace("ssh ", "ssh $NIX_SSHOPTS ").replace("; etcdctl", f"; {PROGRAMS}/etcdctl")
        line = line.replace(" pidof ", " /usr/bin/pidof ")
        return super().type(f"set -o pipefail; {line} <<<y" if line.startswith("kubegen") else line)


def test_a_kubeadm_cluster_moves_in_goes_back_and_moves_in_again():
    with Site(yaml.safe_dump(MACHINES)) as site:
        site.machines(*MACHINES["nodes"])
        for name in NODES:
            site[name].succeed("mkdir /etc/nixos; cat >/etc/nixos/configuration.nix", stdin=CONFIGURATION)
        site.folder_name = "../shop"
        site.home.mkdir()
        mover, old = Mover(site, site.home), Kubeadm(site, site["old"], VIP)
        old.init(site.kubeconfig)  # the only kubeconfig that this test uses
        token = fill(site)
        before = site.get("secret/shop")

        move(site, mover, old)
        assert_moved(site, token)
        after = site.get("secret/shop")
        for secret in (before, after):
            del secret["metadata"]["resourceVersion"]
        assert after == before and AS_APPLIED in after["metadata"]["annotations"]
        assert_replaced(site)

        site.kubectl("create", "configmap", "after-the-move")
        mover.through("kubegen reset")
        old.node.start()
        key = base64.b64encode(bytes(range(32))).decode()
        old.encrypt(encryption(key))
        old.start()
        old.node.wait_until_succeeds("bash -c ': >/dev/tcp/192.0.2.31/22'")
        mover.through("ssh")
        assert not mover.left
        old.wait()
        assert json.loads(site.kubectl("get", "--raw=/version"))["gitVersion"] == old.version
        assert password(site, token) == PASSWORD
        assert not site.kubectl("get", "configmap/after-the-move", "--ignore-not-found")

        move_encrypted(site, old, key)
        assert_moved(site, token)
        assert site.get("configmap/encrypted")["data"] == {"a": "b"}
        assert password(site, name="encrypted") == PASSWORD
        assert site.get("widgets.example.org/encrypted")["size"] == 3

        # As docs/networking.md changes a pod network.
        site.kubectl("delete", "daemonset/network")
        set_network(site, cni="routed")
        site.kubegen("deploy")
        site.kubegen("reboot")
        eventually(lambda: assert_moved(site, token) or 1, "the pods on the new network")
        assert not [name for name in NODES if "old0" in site[name].succeed("/usr/bin/ip link")]


def fill(site):
    """Returns a service account's token."""
    secret = manifest("v1", "Secret", "shop", stringData={"password": PASSWORD}, immutable=True)
    site.kubectl("apply", "--filename=-", stdin=json.dumps(secret))
    site.kubectl("create", "serviceaccount", "shop")
    site.kubectl("create", "role", "shop", "--verb=get", "--resource=secrets")
    site.kubectl("create", "rolebinding", "shop", "--role=shop", "--serviceaccount=default:shop")

    from_secret = {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "shop", "key": "password"}}}
    serve = 'mkdir /www; echo "$PASSWORD" >/www/index.html; exec httpd -f -p 8080 -h /www'
    labels = {"app": "shop"}
    template = {"metadata": {"labels": labels}, "spec": workloads.pod_spec(serve, env=[from_secret])}
    deployment = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    service = {"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}
    volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": PHOTOS}}
    site.apply(
        manifest("apps/v1", "Deployment", "shop", spec=deployment),
        manifest("v1", "Service", "shop", spec=service),
        manifest("v1", "PersistentVolume", "photos", spec=volume),
    )
    eventually(
        lambda: site.apply(manifest("v1", "Pod", "by-hand", spec=workloads.pod_spec("true"))) or 1, "a Pod"
    )
    eventually(lambda: site.get("pods", "-lapp=shop", "--field-selector=spec.nodeName=cp1")["items"], "pods")

    # What a large cluster has, and cannot serve without its pods: a webhook and an aggregated API.
    missing = {"namespace": "default", "name": "missing"}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["secrets"]}
    webhook = {"name": "a.example.org", "admissionReviewVersions": ["v1"], "sideEffects": "None"}
    webhook |= {
        "clientConfig": {"service": missing},
        "rules": [rule],
        "objectSelector": {"matchLabels": labels},
    }
    api = {"group": "missing.example.org", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    site.apply(
        manifest(
            "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "a", webhooks=[webhook]
        ),
        manifest(
            "apiregistration.k8s.io/v1",
            "APIService",
            "v1.missing.example.org",
            spec=api | {"service": missing},
        ),
    )
    return site.kubectl("create", "token", "shop", "--duration=24h").strip()


def move(site, mover, old):
    mover.through("kubegen import")
    inventory = yaml.safe_load((site.home / "cluster.yaml").read_text())
    assert inventory["apiServer"].pop("endpoint").startswith(VIP) and list(inventory["nodes"]) == ["cp1"]
    inventory["apiServer"]["vip"], inventory["nodes"] = VIP, NODES
    del inventory["network"]["cni"], inventory["kubernetesVersion"]  # it has no pod network yet
    (site.home / "cluster.yaml").write_text(yaml.safe_dump(inventory))
    mover.through("kubegen deploy")
    assert json.loads(site.kubectl("get", "--raw=/version"))["gitVersion"] == old.version

    stopped = time.monotonic()
    mover.through("ssh root@192.0.2.31 cat")
    assert PASSWORD.encode() in (site.home / "../old/last.db").read_bytes()
    assert f"the volume photos would start on an empty {PHOTOS}" in site.refusal(
        "etcd", "restore", "../old/last.db"
    )
    old.node.succeed(f"mkdir -p {PHOTOS}; echo kept >{PHOTOS}/one")
    mover.through("ssh root@192.0.2.31 tar")
    assert site["w1"].succeed(f"cat {PHOTOS}/one") == "kept\n"
    old.node.crash()
    said = mover.through("kubegen etcd restore")
    eventually(lambda: site.kubectl("get", "--request-timeout=2s", "secret/shop"), "the new API")
    print(f"The API was away for at most {time.monotonic() - stopped:.0f} s")
    workloads.ready_pods(site, "shop", 2)
    print(f"The Deployment was ready after {time.monotonic() - stopped:.0f} s")
    for warning in ("labels of the old ones: disk=fast", "Pods back: default/by-hand", "disks: photos"):
        assert f"{warning}\n" in said
    assert said.count("warning") == 3
    site.settle()
    assert mover.through("kubectl get nodes").count(" Ready ") == len(NODES)


def password(site, *token, name="shop"):
    """As the old admin, or with this token alone."""
    login = ()
    if token:
        (cluster,) = yaml.safe_load(site.kubeconfig.read_text())["clusters"]
        (ca := site.folder / "old-ca").write_bytes(
            base64.b64decode(cluster["cluster"]["certificate-authority-data"])
        )
        login = ("--kubeconfig=/dev/null", f"--server=https://{VIP}:6443", f"--certificate-authority={ca}")
        login += (f"--token={token[0]}",)
    return base64.b64decode(site.get(f"secret/{name}", *login)["data"]["password"]).decode()


def assert_moved(site, token):
    assert password(site) == password(site, token) == PASSWORD
    for pod in workloads.ready_pods(site, "shop", 2):
        assert eventually(lambda pod=pod: pod.fetch("shop.default.svc.cluster.local"), "DNS") == PASSWORD
    for member in (site[name] for name in ("cp1", "cp2", "cp3")):
        stored = member.succeed("kubegen-etcd ctl get /registry/secrets/default/shop --print-value-only")
        assert stored.startswith("k8s:enc:secretbox:v1:key-")
        search = f'grep -rl -e "{PASSWORD}" -e k8s:enc:aescbc /var/lib/etcd/member || true'
        assert member.succeed(search) == ""
        member.fail("test -e /var/lib/kubegen-scratch")


def assert_replaced(site):
    nodes = {node["metadata"]["name"]: node for node in site.get("nodes")["items"]}
    lock = json.loads((site.home / "cluster.lock.json").read_text())
    assert {name: node["spec"]["podCIDRs"] for name, node in nodes.items()} == lock["podRanges"]
    assert site.get("-A", "daemonsets")["items"] == []
    assert site.get("-nkube-system", "secrets")["items"] == []
    pods = site.get("-nkube-system", "pods")["items"]
    assert {pod["spec"]["containers"][0]["image"] for pod in pods} == {"kubegen.invalid/coredns:nix"}
    assert site.get("-nkube-system", "configmap/coredns-before-kubegen")["data"]["Corefile"].startswith(
        ".:53 "
    )
    assert "kubeadm:node-autoapprove-bootstrap" not in site.kubectl("get", "clusterrolebindings")


def encryption(key):
    providers = [{"aescbc": {"keys": [{"name": "key1", "secret": key}]}}, {"identity": {}}]
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "EncryptionConfiguration",
        "resources": [{"resources": ["*.*"], "providers": providers}],
    }


def move_encrypted(site, old, key):
    """Everything that the old cluster has written since it came back is ciphertext."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    names = {"plural": "widgets", "kind": "Widget"}
    widgets = {"group": "example.org", "scope": "Cluster", "names": names, "versions": versions}
    site.apply(
        manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.org", spec=widgets),
        manifest("v1", "Secret", "encrypted", stringData={"password": PASSWORD}),
        manifest("v1", "ConfigMap", "encrypted", data={"a": "b"}),
        manifest("v1", "Service", "encrypted", spec={"selector": {"a": "b"}, "ports": [{"port": 80}]}),
    )
    eventually(lambda: site.apply(manifest("example.org/v1", "Widget", "encrypted", size=3)) or 1, "widgets")
    folder = site.home / "../old"
    site.apply(pod_network(json.loads((site.home / "cluster.lock.json").read_text())["podRanges"]))
    good = old.snapshot(folder / "encrypted.db")
    old.node.crash()

    set_network(site, "--fresh", services="10.96.0.0/16")
    site.kubegen("deploy", "--no-bootstrap")
    right, wrong = folder / "right.yaml", folder / "wrong.yaml"
    right.write_text(yaml.safe_dump(encryption(key)))
    wrong.write_text(yaml.safe_dump(encryption(base64.b64encode(bytes(32)).decode())))
    restore = ("etcd", "restore", "--yes")
    assert "with the aescbc key 'key1'\n    Add --encryption" in site.refusal(*restore, good)
    assert "would store those in plain" in site.refusal(*restore, good, "--encryption", right)
    restore += ("--allow-plain",)
    assert "Check that --encryption gives" in site.refusal(*restore, good, "--encryption", wrong)
    refusal = site.refusal(*restore, good, "--encryption", right)
    assert "would run beside `routed`: default/network" in refusal
    assert "service range starts at 10.112.0.0" in refusal
    for name in ("cp1", "cp2", "cp3"):
        site[name].fail("test -e /var/lib/etcd/member/wal", "test -e /var/lib/kubegen-scratch")

    # As that refusal advises.
    site.kubegen("reset", "--all", "--yes")
    set_network(site, "--fresh", services="10.112.0.0/16", cni="none")
    site.kubegen("deploy", "--no-bootstrap")
    site.kubegen(*restore, good, "--encryption", right)
    workloads.ready_pods(site, "shop", 2)

    # Over a running cluster, whose kubelets have registered already.
    assert "Registering cp1, cp2, cp3, w1" in site.kubegen(*restore, good, "--encryption", right).stdout
    site.settle()


def set_network(site, *flags, **keys):
    inventory = yaml.safe_load((site.home / "cluster.yaml").read_text())
    inventory["network"] |= keys
    (site.home / "cluster.yaml").write_text(yaml.safe_dump(inventory))
    site.kubegen("render", *flags)


def pod_network(ranges):
    """A DaemonSet that, like flannel's, gives each node a CNI configuration and routes to the others."""
    plugin = {"type": "bridge", "bridge": "old0", "isDefaultGateway": True, "ipam": {"type": "host-local"}}
    lines = []
    for name, (own,) in ranges.items():
        plugin["ipam"]["subnet"] = own
        configuration = json.dumps({"cniVersion": "1.0.0", "name": "old", "plugins": [plugin]})
        route = f"ip route replace {own} via {NODES[name]['address']}"
        lines.append(
            f"if [ $NODE = {name} ]; then echo '{configuration}' >/cni/old.conflist; else {route}; fi"
        )
    pod = workloads.pod_spec(
        "\n".join([*lines, "exec sleep 1d"]),
        env=[{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        securityContext={"privileged": True},
        volumeMounts=[{"name": "cni", "mountPath": "/cni"}],
    )
    pod |= {"hostNetwork": True, "volumes": [{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}]}
    labels = {"app": "network"}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return manifest("apps/v1", "DaemonSet", "network", spec=spec)
