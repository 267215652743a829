"""What must hold in every cluster. Each cluster's test module inherits these tests."""

import contextlib
import json
import re
import shlex
from collections import Counter
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address, ip_interface, ip_network
from urllib.request import ProxyHandler, build_opener

import pytest

from . import workloads
from .network import OUTSIDE, add_address, host_port, ip
from .waiting import eventually

NFTABLES = {"nftables.nix": "{ networking.nftables.enable = true; }"}
# Any change to a unit will do.
CHANGED_UNITS = """{
  systemd.services.containerd.environment.CHANGED = "1";
  systemd.services.kubelet.environment.CHANGED = "1";
  networking.firewall.allowedTCPPorts = [ 4444 ];
}"""


class TellsTheClientItsAddress(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.client_address[0].removeprefix("::ffff:").encode())

    def log_message(self, *_):
        pass


def fetch(where, address, port, timeout=3):
    """From the outside or from a node: `where` enters that network."""
    with (
        where(),
        build_opener(ProxyHandler({})).open(f"http://{host_port(address, port)}/", timeout=timeout) as reply,
    ):
        return reply.read().decode().strip()


def dropped(where, address, port, timeout=3):
    """With no firewall, a closed port would refuse the connection."""
    with pytest.raises(OSError, match="timed out"):
        fetch(where, address, port, timeout)


@contextlib.contextmanager
def second_address(node, address):
    """One that the kernel prefers as the source on the nodes' link, as it may one from SLAAC."""
    second, subnet = ip_interface(address).ip, ip_interface(address).network
    routes = [f"{half} dev eth1 src {second}" for half in subnet.subnets()]
    node.succeed(f"ip {add_address(address, 'eth1')}", *(f"ip route add {route}" for route in routes))
    try:
        assert f"src {second} " in node.succeed(f"ip route get {subnet[1]}")
        yield
    finally:
        node.succeed(
            *(f"ip route delete {route}" for route in routes), f"ip address delete {address} dev eth1"
        )


@contextlib.contextmanager
def routed_through(cluster, node):
    """Makes the outside a neighbour that has routes to this node's pods and to the Services."""
    facts = node.system.facts
    ranges = zip(facts["addresses"], facts["podRanges"], facts["network"]["services"], strict=True)
    routes = [f"{each} via {address}" for address, *both in ranges for each in both]
    ip(cluster.namespace, *(f"route add {route}" for route in routes))
    try:
        yield
    finally:
        ip(cluster.namespace, *(f"route delete {route}" for route in routes))


def containers(node):
    """Each running container's id and process."""
    rows = node.succeed("ctr --namespace k8s.io tasks list").splitlines()[1:]
    return {tuple(row.split()) for row in rows if "RUNNING" in row}


def service_rules(node, mode):
    """The pod addresses to which the kernel's rules send the Service `web`."""
    dump, pattern = {
        "nftables": ("nft --stateless list ruleset", r"\d : (\S+) \. 8080"),
        "iptables": ("iptables-save; /usr/sbin/ip6tables-save", r"--to-destination \[?(\S+?)\]?:8080"),
    }[mode]
    return set(re.findall(pattern, node.succeed(f"/usr/sbin/{dump}")))


def addresses_of(pods):
    return {address for pod in pods for address in pod.addresses}


def endpoints_return_while_kube_proxy_is_down(cluster, pods):
    node, service = pods[0].node, cluster.get("service/web")["spec"]["clusterIP"]
    request = f"curl --silent --fail --max-time 2 http://{host_port(service, 80)}/"
    node.wait_until_succeeds(request)
    cluster.kubectl("set", "selector", "service/web", "app=none")
    node.wait_until_fails(request)
    node.succeed("systemctl stop kube-proxy")
    cluster.kubectl("set", "selector", "service/web", "app=web")
    slices = ("get", "endpointslices", "--selector=kubernetes.io/service-name=web", "--output=yaml")
    eventually(lambda: all(pod.name in cluster.kubectl(*slices) for pod in pods), "the endpoints")
    node.succeed("systemctl start kube-proxy")
    eventually(lambda: node.succeed(request), "the Service to answer again", timeout=30)


class WorkingCluster:
    firewall: str
    proxy_mode: str

    @pytest.fixture
    def pods(self, cluster):
        return workloads.web(cluster)

    def test_no_unit_has_failed_or_crashed(self, cluster):
        assert cluster.first_start.keys() == cluster.nodes.keys()
        for name, (failed, journal) in cluster.first_start.items():
            assert failed == []
            crashes = Counter(re.findall(r"systemd\[1\]: (\S+)\.service: Failed with result", journal))
            # A leader that a busy machine keeps from renewing its lease exits on purpose.
            resignations = Counter(re.findall(r"(?i) (\S+)\[\d+\]: .*leaderelection lost", journal))
            for unit in crashes - resignations:
                lines = [line for line in journal.splitlines() if unit in line]
                pytest.fail("\n".join([f"{unit} crashed on {name}:", *lines[:200]]))

    def test_a_snapshot_is_served_and_changed_apart_from_the_cluster(self, cluster):
        member, plane = cluster.running("etcd")[0], cluster.running("kube-apiserver")[0]
        member.succeed("kubegen-snapshot print >/var/tmp/taken")
        plane.copy_from_host(member.path("/var/tmp/taken"), "/var/tmp/given")
        try:
            plane.succeed(
                "kubegen-scratch load </var/tmp/given",
                f"kubegen-scratch serve <{plane.system.facts['keyDir']}/kube/encryption.json",
                "kubegen-scratch kubectl create namespace only-in-the-copy",
                "kubegen-scratch stop-serving",
                "kubegen-scratch print >/var/tmp/changed",
                "grep -q only-in-the-copy /var/tmp/changed",
            )
        finally:
            plane.succeed("kubegen-scratch stop")
        assert not cluster.kubectl("get", "namespace/only-in-the-copy", "--ignore-not-found")
        assert not plane.path("/var/lib/kubegen-scratch").exists() and plane.failed_units() == []

    def test_the_firewall_is_on(self, cluster):
        for node in cluster.nodes.values():
            node.wait_for_unit(self.firewall)
        for address in node.addresses:
            dropped(cluster.outside, address, 10250)

    def test_dns_runs_on_two_nodes_where_there_are_two(self, cluster):
        found = cluster.get("--namespace=kube-system", "pods", "--selector=k8s-app=kube-dns")["items"]
        assert len({pod["spec"]["nodeName"] for pod in found}) == min(2, len(cluster.running("kubelet")))

    def test_nodes_and_pods_have_the_addresses_that_were_planned(self, cluster, pods):
        for pod in pods:
            node, facts = cluster.get(f"node/{pod.node.name}"), pod.node.system.facts
            internal = [
                each["address"] for each in node["status"]["addresses"] if each["type"] == "InternalIP"
            ]
            assert internal == facts["addresses"]
            assert node["spec"]["podCIDRs"] == facts["podRanges"]
            for address, planned in zip(pod.addresses, facts["podRanges"], strict=True):
                assert ip_address(address) in ip_network(planned)

    def test_pods_reach_each_other(self, pods):
        for pod in pods:
            urls = " ".join(f"http://{host_port(a, 8080)}/" for other in pods for a in other.addresses)
            answers = pod.run(f"for url in {urls}; do timeout 5 wget -q -O - $url; done").split()
            assert answers == [other.node.name for other in pods for _ in other.addresses]

    def test_pods_reach_a_service_by_its_name_and_each_address(self, cluster, pods):
        domain = pods[0].node.system.facts["network"]["domain"]
        addresses = cluster.get("service/web")["spec"]["clusterIPs"]
        assert len(addresses) == len(pods[0].addresses)
        for pod in pods:
            for target in ("web", f"web.default.svc.{domain}", *(host_port(a, 80) for a in addresses)):
                assert eventually(lambda p=pod, t=target: p.fetch(t), target, 30) in cluster.nodes

    def test_every_node_port_leads_to_every_pod(self, cluster, pods):
        def reaches_all(address):
            answers = {fetch(cluster.outside, address, workloads.NODE_PORT) for _ in range(20 * len(pods))}
            return answers == {pod.node.name for pod in pods}

        for address in (address for pod in pods for address in pod.node.addresses):
            eventually(lambda a=address: reaches_all(a), f"the NodePort at {address}", 30)

    def test_nodes_and_pods_reach_another_nodes_node_port(self, pods):
        client, count = pods[-1], 15 * len(pods)
        for address in pods[0].node.addresses:
            urls = f" http://{host_port(address, workloads.NODE_PORT)}/" * count
            curl = f"/usr/bin/curl --silent --fail-early --max-time 5 -H Connection:close {urls}"
            client.node.wait_until_succeeds(curl, 30)
            assert len(client.run(f"chroot /host {curl}").split()) == count

    @pytest.mark.threat("access to the network")
    def test_a_neighbour_with_a_route_reaches_no_pod_or_service(self, cluster, pods):
        pod = pods[0]
        targets = [(address, 8080) for address in pod.addresses]
        targets += [(address, 80) for address in cluster.get("service/web")["spec"]["clusterIPs"]]
        with routed_through(cluster, pod.node):
            for target in targets:
                dropped(cluster.outside, *target, timeout=1)

    def test_pods_reach_the_api_through_its_service(self, pods):
        # The node's curl, since busybox's wget verifies no certificate.
        ask = """cd /var/run/secrets/kubernetes.io/serviceaccount
            cp ca.crt /host/tmp/pod-ca.crt
            host=$KUBERNETES_SERVICE_HOST; case $host in *:*) host=[$host] ;; esac
            chroot /host /usr/bin/curl --silent --show-error --max-time 10 --cacert /tmp/pod-ca.crt \\
              --oauth2-bearer "$(cat token)" --json '{}' "https://$host/apis/authentication.k8s.io/v1/selfsubjectreviews"
        """
        for pod in pods:
            user = json.loads(pod.run(ask))["status"]["userInfo"]
            assert user["username"] == "system:serviceaccount:default:default"

    def test_pods_reach_the_outside_under_their_nodes_address(self, cluster, pods):
        with cluster.serve(TellsTheClientItsAddress) as port:
            for pod in pods:
                for address in pod.node.addresses:
                    assert pod.fetch(host_port(OUTSIDE[ip_address(address).version], port)) == address

    def test_logs_and_exec_work_through_every_control_plane(self, cluster, pods):
        for control_plane in cluster.running("kube-apiserver"):
            for pod in pods:
                assert control_plane.succeed(f"kubegen-kubectl logs {pod.name}").strip() == pod.node.name
            assert control_plane.succeed(f"kubegen-kubectl exec {pod.name} -- hostname").strip() == pod.name

    def test_control_planes_reach_an_aggregated_api_and_a_webhook(self, cluster):
        checked = shlex.quote(json.dumps(workloads.manifest("v1", "ConfigMap", "checked")))
        create = f"echo {checked} | kubegen-kubectl create --dry-run=server --filename=- 2>&1 || true"
        with workloads.extension(cluster, cluster.running("kubelet")[-1]):
            for node in cluster.running("kube-apiserver"):
                answer = node.wait_until_succeeds("kubegen-kubectl get --raw=/apis/lab.test/v1/whoami", 60)
                assert json.loads(answer) == {"user": "kubernetes-super-admin", "proxy": "front-proxy-client"}
                eventually(lambda n=node: "the pod says no" in n.succeed(create), "the webhook's verdict", 30)

    def test_kube_proxy_runs_in_the_mode_asked_for(self, cluster, pods):
        other_mode = {"nftables": "iptables", "iptables": "nftables"}[self.proxy_mode]
        for node in cluster.running("kubelet"):
            metrics = "127.0.0.1" if "." in node.system.facts["addresses"][0] else "[::1]"
            assert node.succeed(f"curl --silent http://{metrics}:10249/proxyMode") == self.proxy_mode
            eventually(
                lambda n=node: service_rules(n, self.proxy_mode) == addresses_of(pods),
                "a rule for each pod",
                30,
            )
            assert service_rules(node, other_mode) == set()

    @pytest.fixture
    def chain_for_each_endpoint(self, cluster, pods):
        """In nftables, kube-proxy makes those only for session affinity."""
        patch = ("patch", "service/web", "--patch")
        if self.proxy_mode == "nftables":
            cluster.kubectl(*patch, "spec: {sessionAffinity: ClientIP}")
            pods[0].node.wait_until_succeeds("/usr/sbin/nft list chains | grep endpoint-.*/web/", 30)
        yield
        cluster.kubectl(*patch, "spec: {sessionAffinity: None}")

    @pytest.mark.usefixtures("chain_for_each_endpoint")
    def test_endpoints_that_return_while_kube_proxy_is_down_are_served(self, cluster, pods):
        endpoints_return_while_kube_proxy_is_down(cluster, pods)

    def test_a_switch_of_containerd_kubelet_and_firewall_disturbs_no_pod(self, cluster, pods):
        pod = pods[-1]
        node, units = pod.node, ("containerd.service", "kubelet.service")
        eventually(
            lambda: service_rules(node, self.proxy_mode) == addresses_of(pods), "a rule for each pod", 30
        )
        eventually(
            lambda: not cluster.get("pods", "--selector=app!=web")["items"], "earlier tests' pods to go"
        )
        before = containers(node), service_rules(node, self.proxy_mode)
        processes = {node.unit_property(unit, "MainPID") for unit in units}

        # Stopped, so that it cannot put back rules that the switch has lost.
        node.succeed("systemctl kill --signal=STOP kube-proxy")
        try:
            cluster.add_module(node, "changed.nix", CHANGED_UNITS)
            assert f"reloading the following units: {self.firewall}" in cluster.switch(node)[node.name]
            node.succeed(f"systemctl restart {self.firewall}")
            assert processes.isdisjoint(node.unit_property(unit, "MainPID") for unit in units)
            assert eventually(lambda: pod.fetch("web"), "the new kubelet to serve", 60) in cluster.nodes
            assert (containers(node), service_rules(node, self.proxy_mode)) == before
        finally:
            node.succeed("systemctl kill --signal=CONT kube-proxy")
        [status] = cluster.get(f"pod/{pod.name}")["status"]["containerStatuses"]
        assert status["containerID"] == pod.item["status"]["containerStatuses"][0]["containerID"]
