# Runs in the NixOS test driver. vm-test.nix puts the lists of node names and the domain before it.
import json
import shlex

by_name = {each.name.removeprefix("node-"): each for each in machines}
operator = by_name[control_planes[0]]


def kubectl(arguments):
    return operator.wait_until_succeeds(f"kubegen-kubectl --request-timeout=20s {arguments}", timeout=600)


def web_server(node):
    """A pod on that node, and a Service for it alone. It answers with its node's name."""
    labels = {"web": node}
    metadata = {"name": f"web-{kubelets.index(node)}", "labels": labels}
    serve = f"mkdir /www && echo {node} > /www/index.html && exec httpd -f -p 8080 -h /www"
    pod = {
        "nodeSelector": {"kubernetes.io/hostname": node},
        "terminationGracePeriodSeconds": 1,
        "tolerations": [{"operator": "Exists"}],
        "containers": [
            {"name": "web", "image": "kubegen.invalid/busybox:test", "command": ["sh", "-c", serve]}
        ],
    }
    deployment = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    service = {"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}
    return [
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
    ]


def nodes_are_ready():
    for node in kubelets:
        kubectl(f"wait --for=condition=Ready --timeout=10s node/{node}")


def pods_reach_services():
    """Each pod asks the next node's Service, or with one node its own."""
    for index in range(len(kubelets)):
        other = (index + 1) % len(kubelets)
        url = f"http://web-{other}.test.svc.{domain}./"
        answer = kubectl(f"-n test exec deployment/web-{index} -- wget -q -T 3 -O - {url}")
        assert answer.strip() == kubelets[other], answer


def identities():
    return kubectl("-n test get nodes,deployments,services,secrets -o jsonpath='{.items[*].metadata.uid}'")


def no_unit_has_failed():
    for each in machines:
        assert each.succeed("systemctl list-units --failed --no-legend") == ""


start_all()
for each in machines:
    each.wait_for_unit("kubernetes.target")
founder = by_name[(etcd_members or control_planes)[0]]
founder.wait_until_succeeds("kubegen-etcd bootstrap || kubegen-etcd ctl member list", timeout=600)

with subtest("all nodes become Ready, and all members vote"):
    nodes_are_ready()
    voters = "kubegen-etcd ctl member list | grep -c ', started, .*false$'"
    for member in etcd_members:
        by_name[member].wait_until_succeeds(f"test $({voters}) = {len(etcd_members)}", timeout=600)

with subtest("pods reach Services by their DNS names"):
    privileged = {"pod-security.kubernetes.io/enforce": "privileged"}
    items = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "test", "labels": privileged}},
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "kept"}, "stringData": {"word": "kept"}},
        *(item for node in kubelets for item in web_server(node)),
    ]
    objects = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    operator.succeed(f"echo {shlex.quote(objects)} > /tmp/objects.json")
    kubectl("-n test apply -f /tmp/objects.json")
    pods_reach_services()

with subtest("a reboot of every node loses nothing"):
    before = identities()
    no_unit_has_failed()
    for name in sorted(by_name):
        by_name[name].shutdown()
    start_all()
    nodes_are_ready()
    assert identities() == before
    assert kubectl("-n test get secret kept -o go-template='{{.data.word | base64decode}}'") == "kept"
    pods_reach_services()

no_unit_has_failed()
# The members that stopped after these had no quorum, and an API server does not stop in time without one.
for name in sorted(etcd_members)[: (len(etcd_members) + 1) // 2]:
    stops = by_name[name].succeed("journalctl --merge _PID=1 UNIT=etcd.service UNIT=kube-apiserver.service")
    assert "Stopped" in stops and "timed out" not in stops, stops
