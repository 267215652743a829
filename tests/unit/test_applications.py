"""Tests what the keys for policies, tunnels, load balancers and volumes become, refuse and warn of."""

import pytest
import yaml

from kubegen.errors import KubegenError
from kubegen.render import options
from tests.site import CP, ROOT, W1, cluster_of, described

K3S = "distribution: k3s\n"
POOL = "metallb: { addresses: 192.0.2.200-192.0.2.220 }"
RACKS = ("cp1: { role: control-plane, address: 192.0.2.11/24 }", "w1: { address: 198.51.100.21/24 }")


def shared(top, *nodes):
    return options.shared(cluster_of(described(top, *nodes)), ROOT)


def warnings(top, *nodes):
    return [f"{warning.message}. {warning.remedy}" for warning in cluster_of(described(top, *nodes)).warnings]


def test_only_the_policy_is_on_unless_written_and_init_writes_two_more(site):
    values = shared("")
    assert values.keys() & {"network-policy", "load-balancer", "local-storage"} == {"network-policy"}
    assert "tunnel" not in values["cluster"]["network"]
    site.run("init")
    written = yaml.safe_load((site / "cluster.yaml").read_text())
    assert written["addons"] == {"localStorage": True, "loadBalancer": True}


@pytest.mark.parametrize(
    "top", ["network: { policy: false }", "addons: { loadBalancer: true }", "addons: { localStorage: true }"]
)
def test_turning_one_on_or_off_raises_the_serial(site, top):
    serials = []
    for text in ("", top, ""):
        site.write(described(text)).render()
        serials.append(site.lock["state"]["serial"])
    assert serials == [1, 2, 3]


def test_kube_router_has_an_identity_on_each_node_that_runs_pods(site):
    etcd = "e1: { role: etcd, address: 192.0.2.5 }"
    site.write(described("network: { policy: true }", CP, W1, etcd)).render()
    holders = {path.parts[-3] for path in site.store.glob("hosts/*/kube/network-policy.pem")}
    assert holders == {"cp1", "w1"}
    subject = site.certificate("hosts/w1/kube/network-policy").subject
    assert subject.rfc4514_string() == "CN=kubegen:network-policy"


@pytest.mark.parametrize(
    ("top", "complaint"),
    [
        ("network: { cni: none, policy: true }", "has its own setting"),
        ("network: { cni: none, tunnel: vxlan }", "has its own setting"),
        ("network: { cni: cilium, policy: false }", "Cilium enforces"),
        (
            "network: {cni: cilium, tunnel: vxlan}\naddons: {cilium: {values: {routingMode: native}}}",
            "another way",
        ),
        ("network: { tunnel: gre }", "is not one of vxlan, wireguard"),
        ("network: { reachableFrom: 192.0.2.1/24 }", "has host bits set"),
        ("network: {cni: cilium, reachableFrom: 192.0.2.0/24}\nkubeProxy: {enable: false}", "cannot close"),
        (K3S + "network: { tunnel: wireguard }\nk3s: { settings: { flannel-backend: vxlan } }", "otherwise"),
        (
            "network: { policy: true }\ndefaults: { kubelet: { settings: { healthzPort: 20244 } } }",
            "both listen",
        ),
        ("addons: { loadBalancer: true }\nkubeProxy: { settings: { mode: ipvs } }", "IPVS"),
        ("addons: { loadBalancer: true }\nkubernetesVersion: '1.30'", "needs Kubernetes 1.31"),
        (f"addons: {{ {POOL} }}\nkubeProxy: {{ settings: {{ mode: ipvs }} }}", "IPVS"),
        (f"addons: {{ loadBalancer: true, {POOL} }}", "the same Services"),
        ("addons: { metallb: { addresses: 192.0.2.0/28 } }", "overlaps the address of cp1"),
        ("addons: { metallb: { addresses: 192.0.2.10 } }\napiServer: { vip: 192.0.2.10 }", "the VIP"),
        ("addons: { metallb: { addresses: 10.96.3.0/24 } }", "the cluster's range 10.96.0.0/16"),
        ("addons: { metallb: { addresses: [192.0.2.64/26, 192.0.2.99] } }", "overlaps the addresses"),
        ("addons: { metallb: { addresses: 192.0.2.9-192.0.2.3 } }", "is not a range"),
        ("addons: { metallb: { addresses: 192.0.2.200-220 } }", "'220' is not an IP address"),
        ("addons: { metallb: { addresses: '2001:db8::/120' } }", "the cluster has no IPv6"),
        ("addons: { localStorage: { path: /tmp/volumes } }", "emptied at boot"),
        ("addons: { localStorage: { repository: 'https://example.org' } }", "No chart installs it"),
        ("addons: { traefik: { password: secret } }", "Use `credentialsFile`"),
        ("addons: { traefik: { ca: absent.pem } }", "cannot read absent.pem"),
        ("registries: { '*': { credentialsFile: /run/pull } }", "every registry would be sent"),
        (K3S + "addons: { loadBalancer: true }\nk3s: { disable: servicelb }", "says otherwise"),
        (K3S + "addons: { localStorage: true }\nk3s: { disable: local-storage }", "says otherwise"),
        (K3S + "addons: { localStorage: { default: false } }", "k3s makes its class the default"),
        (K3S + "network: { policy: true }\nk3s: { settings: { disable-network-policy: true } }", "otherwise"),
        (K3S + "network: { tunnel: vxlan }\nk3s: { settings: { flannel-backend: host-gw } }", "otherwise"),
        (K3S + "addons: { traefik: { repository: 'https://example.org' } }", "from no repository"),
    ],
)
def test_refusals(top, complaint):
    with pytest.raises(KubegenError) as caught:
        cluster_of(described(top))
    [error] = [problem for problem in caught.value.problems if not problem.warning]
    assert complaint in f"{error.message} {error.remedy}"
    assert error.line > 1


def test_two_links_need_the_tunnel():
    with pytest.raises(KubegenError) as caught:
        cluster_of(described("", *RACKS))
    assert "network.tunnel: vxlan" in caught.value.problems[0].remedy
    assert warnings("network: { tunnel: vxlan }", *RACKS) == []


def test_addresses_that_look_like_two_racks_draw_warnings():
    planes = [f"cp{n}: {{ role: control-plane, address: 10.{1 + n // 3}.0.1{n} }}" for n in (1, 2, 3)]
    vip, pods = warnings("apiServer: { vip: 10.1.0.10 }", *planes)
    assert vip.startswith("apiServer.vip: it needs one link, and cp1 and cp3 seem to be on two")
    assert "cp3 seems to be on another link than cp1" in pods and "network.tunnel: vxlan" in pods
    assert warnings("apiServer: { vip: 10.1.0.10 }\nnetwork: { tunnel: vxlan }", *planes) == [vip]
    assert (
        warnings("apiServer: { vip: 10.1.0.10 }", *(plane.replace(" }", "/14 }") for plane in planes)) == []
    )


def test_the_hosts_ports_follow_the_inventory():
    top = "addons: { loadBalancer: true, traefik: true }\ndefaults: { ssh: { port: 2222 } }"
    ports = shared(top)["load-balancer"]["hostPorts"]
    assert {port: ports[f"{port}/TCP"] for port in (22, 80, 2222)} == {22: "ssh", 80: "http", 2222: "ssh"}


def test_metallb_announces_only_from_the_link_of_its_addresses():
    top = f"network: {{ tunnel: vxlan }}\naddons: {{ {POOL}, traefik: true }}"
    manifests = shared(top, *RACKS)["manifests"]
    pool, announcement = (item["spec"] for item in manifests["objects"]["kubegen-metallb"])
    assert pool == {"addresses": ["192.0.2.200-192.0.2.220"]}
    assert announcement["nodeSelectors"][0]["matchExpressions"][0]["values"] == ["cp1"]
    assert manifests["charts"]["traefik"]["values"]["service"]["spec"]["type"] == "LoadBalancer"
    [warning] = warnings(top.replace("192.0.2.2", "203.0.113.2"), *RACKS)
    assert "no node is on the link" in warning


@pytest.mark.parametrize(
    ("top", "disabled"),
    [
        ("addons: { loadBalancer: true, localStorage: true }", []),
        ("addons: { loadBalancer: false, localStorage: false }", ["local-storage", "servicelb"]),
        (f"addons: {{ {POOL} }}", ["servicelb"]),
    ],
)
def test_under_k3s_the_keys_stand_for_its_own_parts(top, disabled):
    values = shared(K3S + "network: { policy: true, tunnel: vxlan }\n" + top)
    assert values["k3s"]["disable"] == [*disabled, "traefik"]
    assert not values.keys() & {"network-policy", "load-balancer"}
    assert "disable-network-policy" not in values["k3s"]["settings"]


def test_under_k3s_policies_can_be_turned_off_and_the_gateway_on():
    values = shared(K3S + "network: { policy: false }\naddons: { traefik: { gateway: true } }")
    assert values["k3s"]["settings"]["disable-network-policy"] is True
    [config] = values["manifests"]["objects"]["kubegen-traefik"]
    assert yaml.safe_load(config["spec"]["valuesContent"])["providers"]["kubernetesGateway"]["enabled"]
    assert "charts" not in values["manifests"]


def manifest(version, kind, spec="{}"):
    item = f"{{ apiVersion: {version}, kind: {kind}, metadata: {{ name: a }}, spec: {spec} }}"
    return f"manifests: {{ a: {item} }}\n"


def chart(values):
    return f"charts: {{ a: {{ repository: 'https://example.org', version: 1.0.0, values: {values} }} }}\n"


POLICY = manifest("networking.k8s.io/v1", "NetworkPolicy")
BALANCED = manifest("v1", "Service", "{ type: LoadBalancer }")
CLAIM = manifest("v1", "PersistentVolumeClaim")


@pytest.mark.parametrize(
    ("top", "key", "cure"),
    [
        (BALANCED, "addons.loadBalancer", "addons: { loadBalancer: true }"),
        (BALANCED, "addons.metallb", f"addons: {{ {POOL} }}"),
        (BALANCED, "addons.metallb", "charts: { kube-vip: { repository: 'https://a.org', version: 1.0.0 } }"),
        (CLAIM, "addons.localStorage", "addons: { localStorage: true }"),
        (manifest("apps/v1", "StatefulSet", "{ volumeClaimTemplates: [{ spec: {} }] }"), "localStorage", K3S),
        (manifest("networking.k8s.io/v1", "Ingress"), "addons.traefik", "addons: { traefik: true }"),
        (
            manifest("gateway.networking.k8s.io/v1", "HTTPRoute"),
            "gateway",
            "addons: { traefik: { gateway: true } }",
        ),
        (
            chart("{ web: { service: { type: LoadBalancer } } }"),
            "loadBalancer",
            "addons: { loadBalancer: true }",
        ),
        (chart("{ persistence: { enabled: true } }"), "localStorage", "addons: { localStorage: true }"),
    ],
)
def test_what_needs_a_part_that_is_off_draws_a_warning(top, key, cure):
    [warning] = warnings(top)
    assert key in warning
    assert warnings(top + cure) == []


@pytest.mark.parametrize(
    "top",
    [
        manifest("v1", "Service", "{ type: LoadBalancer, loadBalancerClass: example.org/own }"),
        manifest("v1", "PersistentVolumeClaim", "{ storageClassName: nfs }"),
        manifest("v1", "Service", "[odd]"),
        chart("{ persistence: { enabled: true, existingClaim: mine }, ingress: { enabled: false } }"),
    ],
)
def test_what_names_another_provider_draws_none(top):
    assert warnings(top) == []


@pytest.mark.parametrize("top", [POLICY, chart("{ networkPolicy: { enabled: true } }")])
def test_a_policy_draws_a_warning_only_where_it_is_turned_off(top):
    assert warnings(top) == warnings(top + K3S) == warnings(top + "network: { cni: cilium }") == []
    [warning] = warnings(
        top.replace("charts: { a:", "charts: { network-policies:") + "network: { policy: false }"
    )
    assert "network.policy" in warning


def test_wireguard_turns_on_the_encryption_of_cilium_and_flannel():
    cilium = shared("network: { cni: cilium, tunnel: wireguard }")["manifests"]["charts"]["cilium"]
    assert cilium["values"]["encryption"] == {"enabled": True, "type": "wireguard"}
    assert (
        shared(K3S + "network: { tunnel: wireguard }")["k3s"]["settings"]["flannel-backend"]
        == "wireguard-native"
    )


def test_the_dashboard_warns_of_a_host_that_nothing_serves():
    def dashboard(keys, more=""):
        return warnings(f"addons: {{ dashboard: {{ {keys} }}, {more} }}")

    host = "host: ui.example.org"
    [warning] = dashboard(host)
    assert warning == "addons.dashboard.host: nothing serves what this asks for. Turn on `addons.traefik`."
    assert dashboard(host, "traefik: true") == dashboard(f"{host}, enable: false") == dashboard("") == []
    assert dashboard(f"{host}, values: {{ ingress: {{ ingressClassName: other }} }}") == []
