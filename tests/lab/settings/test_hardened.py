"""Runs `hardening: cis` behind a proxy, on two control planes and a worker that is etcd's third member."""

import base64
import contextlib
import json
import socket
import ssl

import pytest

from tests.lab import lab, workloads
from tests.lab.addons import servers
from tests.lab.addons.servers import HOST
from tests.lab.cluster import Cluster
from tests.lab.proxy import proxy
from tests.lab.waiting import eventually
from tests.lab.working import WorkingCluster, dropped
from tests.lab.writer import Writer

pytestmark = pytest.mark.long

VIP, PROXY_PORT = "192.0.2.10", 3128
INVENTORY = f"""
name: hardened
hardening: cis
featureGates: {{ ContainerStopSignals: true }}
proxy: http://{HOST}:{PROXY_PORT}
apiServer:
  vip: {VIP}
  oidc: {{ issuer: "{servers.ISSUER}", clientID: kubernetes, adminGroups: admins, ca: outside.pem }}
  extraArgs: {{ audit-log-path: /var/log/kubernetes/audit.log }}
controllerManager: {{ extraArgs: {{ bind-address: 0.0.0.0 }} }}
scheduler: {{ extraArgs: [{{ name: bind-address, value: 0.0.0.0 }}, {{ name: secure-port, value: 10260 }}] }}
etcd: {{ extraArgs: {{ listen-metrics-urls: "http://0.0.0.0:2381" }} }}
kubeProxy: {{ settings: {{ metricsBindAddress: "0.0.0.0:10249" }} }}
registries:
  registry.invalid: {{ ca: outside.pem, credentialsFile: /root/pull }}
charts:
  remote: {{ repository: "http://charts.invalid", version: 1.0.0, namespace: charts }}
manifests:
  # The tests' own pods mount the host.
  default:
    apiVersion: v1
    kind: Namespace
    metadata: {{ name: default, labels: {{ pod-security.kubernetes.io/enforce: privileged }} }}
defaults:
  sysctls: {{ net.ipv4.tcp_keepalive_time: 601 }}
  firewall: {{ allow: [{{ port: 9100, from: control-planes }}] }}
nodes:
  cp1: {{ role: controller, address: 192.0.2.11 }}
  cp2: {{ role: controller, address: 192.0.2.12, schedulable: true }}
  w1: {{ address: 192.0.2.21, etcd: true, kubelet: {{ settings: {{ port: 10251 }} }} }}
"""
STATUS = "curl --silent --insecure --max-time 5 --output /dev/null --write-out %{http_code}"


@pytest.fixture(scope="module")
def gateway():
    lab.require()
    return proxy({"registry.invalid": servers.REGISTRY_PORT, "charts.invalid": servers.CHARTS_PORT})


@pytest.fixture(scope="module")
def cluster(gateway):
    with (
        Cluster(INVENTORY, {"outside.pem": servers.CA.pem.decode()}) as cluster,
        contextlib.ExitStack() as up,
    ):
        tls = servers.tls(cluster.folder, "registry.invalid")
        up.enter_context(cluster.serve(gateway, None, PROXY_PORT))
        up.enter_context(cluster.serve(servers.issuer(), tls, servers.ISSUER_PORT))
        up.enter_context(cluster.serve(servers.registry_of("proxied"), tls, servers.REGISTRY_PORT))
        up.enter_context(cluster.serve(servers.repository("remote", ["1.0.0"]), None, servers.CHARTS_PORT))
        yield cluster.up()


class TestWorking(WorkingCluster):
    firewall = "firewall.service"
    proxy_mode = "nftables"


def namespace(cluster, name, **labels):
    labels = {f"pod-security.kubernetes.io/{mode}": level for mode, level in labels.items()}
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    eventually(lambda: cluster.get(f"--namespace={name}", "serviceaccount/default"), "its account")
    return name


def answer_to(cluster, where, item):
    command = f"kubegen-kubectl create --dry-run=server --namespace={where} --filename=- 2>&1"
    return cluster["cp1"].execute(command, stdin=json.dumps(item))[1]


def test_only_the_health_endpoints_answer_anonymous_requests(cluster):
    paths = ("livez", "readyz", "healthz", "version", "api")
    statuses = [cluster["w1"].succeed(f"{STATUS} https://{VIP}:6443/{path}") for path in paths]
    assert statuses == ["200", "200", "200", "401", "401"]


def test_oidc_works_through_the_authentication_file(cluster):
    def ask(groups):
        header = f"--oauth2-bearer {servers.token('a', groups)}"
        return cluster["w1"].succeed(f"{STATUS} {header} https://{VIP}:6443/api/v1/secrets")

    eventually(lambda: ask(["admins"]) == "200", "an admin's token to be taken")
    assert ask(["system:masters"]) == "403"


@pytest.mark.parametrize("port", [6443, 10250, 10257, 10260])
def test_a_weak_cipher_is_refused(cluster, port):
    def handshake(cipher):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(cipher)
        with cluster["cp1"].network(), socket.create_connection(("127.0.0.1", port), 5) as connection:
            return context.wrap_socket(connection).cipher()[0]

    assert "GCM" in handshake("ECDHE+AESGCM")
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        handshake("ECDHE+AES+SHA1")


def test_pods_are_held_to_baseline_and_services_get_no_external_address(cluster):
    where = namespace(cluster, "apps")
    pod = workloads.manifest("v1", "Pod", "host", spec=workloads.pod_spec("true"))
    assert 'violates PodSecurity "baseline:latest"' in answer_to(cluster, where, pod)
    service = workloads.manifest("v1", "Service", "s", spec={"ports": [{"port": 80}], "externalIPs": [VIP]})
    assert "external IPs is denied" in answer_to(cluster, where, service)


def test_coredns_passes_restricted(cluster):
    spec = cluster.get("--namespace=kube-system", "deployment/coredns")["spec"]["template"]["spec"]
    spec = {key: value for key, value in spec.items() if not key.startswith("serviceAccount")}
    where = namespace(cluster, "strict", enforce="restricted")
    assert "created" in answer_to(cluster, where, workloads.manifest("v1", "Pod", "dns", spec=spec))
    del spec["securityContext"]
    assert "seccompProfile" in answer_to(cluster, where, workloads.manifest("v1", "Pod", "dns", spec=spec))


def test_a_pod_has_seccomp_a_limit_of_processes_and_many_files(cluster):
    pod = workloads.web(cluster)[0]
    assert pod.run("grep ^Seccomp: /proc/self/status").split() == ["Seccomp:", "2"]
    uid = pod.item["metadata"]["uid"].replace("-", "_")
    assert (
        pod.node.succeed(f"cat $(/usr/bin/find /sys/fs/cgroup -path '*pod{uid}.slice/pids.max')") == "4096\n"
    )
    # A lab cannot raise the hard limit of the machine that it runs on.
    soft, hard = pod.run("ulimit -Sn; ulimit -Hn").split()
    assert soft == hard and int(soft) > 1024


def test_a_flood_of_events_is_limited(cluster):
    where = namespace(cluster, "flood")
    event = {"metadata": {"generateName": "e"}, "involvedObject": {"namespace": where}}
    keys = "/var/lib/kubegen/keys/kube/super-admin"
    flood = f"--cert {keys}.pem --key {keys}-key.pem --parallel --json '{json.dumps(event)}'"
    url = f"https://127.0.0.1:6443/api/v1/namespaces/{where}/events?n=[1-600]"
    assert "limit reached on type Namespace" in cluster["cp1"].succeed(
        f"curl --silent --insecure {flood} '{url}'"
    )


def test_a_token_lasts_as_long_as_it_says(cluster):
    payload = workloads.web(cluster)[0].run(
        "cut -d . -f 2 /var/run/secrets/kubernetes.io/serviceaccount/token"
    )
    claims = json.loads(base64.urlsafe_b64decode(payload + "=="))
    assert claims["exp"] - claims["iat"] < 2 * 3600


def test_every_program_has_the_gate(cluster):
    def has(text):
        return 'kubernetes_feature_enabled{name="ContainerStopSignals",stage="ALPHA"} 1' in text

    keys = "/var/lib/kubegen/keys/kube/super-admin"
    ask = f"curl --silent --insecure --cert {keys}.pem --key {keys}-key.pem"
    for port in (6443, 10250, 10257, 10260):
        assert has(cluster["cp1"].succeed(f"{ask} https://127.0.0.1:{port}/metrics")), port
    assert has(cluster["cp1"].succeed("curl --silent http://127.0.0.1:10249/metrics"))


def test_ports_that_settings_move_are_open_to_pods_alone(cluster):
    [pod] = (pod for pod in workloads.web(cluster) if pod.node.name == "w1")
    for port in (2381, 10249, 10257, 10260):
        pod.run(f"nc -w 3 192.0.2.11 {port} </dev/null")
        dropped(cluster.outside, "192.0.2.11", port)
    assert cluster["cp1"].succeed("kubegen-health") == ""


def test_the_hosts_own_settings(cluster):
    assert cluster["w1"].succeed("cat /proc/sys/net/ipv4/tcp_keepalive_time") == "601\n"
    assert "Connection refused" in cluster["cp1"].fail("curl --verbose --max-time 3 192.0.2.21:9100 2>&1")
    dropped(cluster["w1"].network, "192.0.2.11", 9100)
    cluster["cp1"].succeed("grep -q audit.k8s.io /var/log/kubernetes/audit.log")


def test_an_image_and_a_chart_come_through_the_proxy_and_nothing_else_does(cluster, gateway):
    node = cluster["w1"]
    node.succeed(
        f"printf %s '{servers.CREDENTIALS}' >/root/pull", "systemctl restart kubegen-registries kubelet"
    )
    containers = [{"name": "main", "image": "registry.invalid/proxied:1"}]
    spec = {"restartPolicy": "Never", "nodeName": "w1", "containers": containers}
    cluster.apply(workloads.manifest("v1", "Pod", "proxied", spec=spec))
    assert eventually(lambda: cluster.kubectl("logs", "proxied"), "its log", timeout=90) == "proxied\n"
    cluster.kubectl("delete", "pod/proxied")
    assert cluster.get("--namespace=charts", "configmap/remote")["data"]["version"] == "1.0.0"
    assert gateway.seen == {"registry.invalid", "charts.invalid"}


def new_pod(cluster, name, **container):
    spec = workloads.pod_spec("exec sleep inf", **container) | {"nodeName": "w1"}
    cluster.apply(workloads.manifest("v1", "Pod", name, spec=spec))
    return workloads.ready_pods(cluster, name, 1)[0]


def test_pods_get_the_mtu_that_the_uplink_really_has(cluster):
    node, change = cluster["w1"], "ip link set eth1 mtu {}; systemctl restart kubegen-cni; sleep 2"
    node.succeed(change.format(1400))
    try:
        assert new_pod(cluster, "small").run("cat /sys/class/net/eth0/mtu") == "1400"
    finally:
        node.succeed(change.format(1500))
        cluster.kubectl("delete", "pod/small")


def test_the_kubelet_survives_changes_of_its_cpu_policy(cluster):
    node, kubelet = cluster["w1"], cluster.inventory["nodes"]["w1"]["kubelet"]
    for settings, policy in (
        ({"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}, "static"),
        ({"cpuManagerPolicy": "static", "reservedSystemCPUs": "1"}, "static"),
        ({}, "none"),
    ):
        kubelet["settings"] = {"port": 10251} | settings
        cluster.switch(node)
        node.wait_until_succeeds("kubegen-health", 30)
        assert json.loads(node.succeed("cat /var/lib/kubelet/cpu_manager_state"))["policyName"] == policy
        assert node.unit_property("kubelet", "NRestarts") == "0"


def holder(cluster):
    running = (node for node in cluster.running("kube-apiserver") if node.running)
    return next((node for node in running if node.succeed(f"ip address show to {VIP}")), None)


def test_writes_go_on_whichever_member_dies(cluster):
    first = eventually(lambda: holder(cluster), "the VIP to have a holder")
    [second] = {cluster["cp1"], cluster["cp2"]} - {first}
    with Writer(cluster) as writer:
        for victim in (first, second, cluster["w1"]):
            writer.wait_for_writes()
            victim.crash()
            writer.wait_for_writes(10, timeout=45)
            victim.start()
            cluster.wait_until_ready()
    assert writer.lost() == set()
    print("longest pause, in seconds:", round(writer.longest_pause(), 1))


def test_without_anonymous_requests_a_server_whose_etcd_hangs_is_still_left(cluster):
    cluster.inventory["apiServer"]["extraArgs"]["anonymous-auth"] = False
    try:
        cluster.switch(*cluster.running("kube-apiserver"))
        cluster.wait_until_ready()
        victim, worker = eventually(lambda: holder(cluster), "the VIP to have a holder"), cluster["w1"]
        assert worker.succeed(f"{STATUS} https://{VIP}:6443/readyz") == "401"
        victim.succeed("systemctl kill --signal=STOP etcd")
        try:
            eventually(lambda: holder(cluster) not in (None, victim), "the VIP to move", 30)
            assert worker.succeed(f"{STATUS} https://{victim.addresses[0]}:6443/readyz") == "401"
            down = f"Server api/{victim.addresses[0]} is DOWN"
            eventually(
                lambda: down in worker.journal("kubegen-api-balancer", 1), "the balancer to notice", 30
            )
            with Writer(cluster, worker) as writer:
                writer.wait_for_writes(20, timeout=45)
        finally:
            victim.succeed("systemctl kill --signal=CONT etcd")
    finally:
        del cluster.inventory["apiServer"]["extraArgs"]["anonymous-auth"]
        cluster.switch(*cluster.running("kube-apiserver"))
        cluster.wait_until_ready()
