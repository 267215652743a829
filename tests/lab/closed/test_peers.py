"""Workers learn of each other from the control planes, with either firewall and with each tunnel."""

import json
import time

import pytest

from tests.lab import lab, workloads
from tests.lab.network import host_port
from tests.lab.site import Site, running, services, table
from tests.lab.waiting import eventually
from tests.lab.working import NFTABLES, dropped, fetch

from .test_wireguard import IN_USER_SPACE

pytestmark = pytest.mark.long

INVENTORY = """
name: peers
network: {{ tunnel: {tunnel}, pods: [10.244.0.0/16, "fd00:10:244::/56"] }}
defaults: {{ modules: [in-user-space.nix], firewall: {{ allow: [{{ port: 4444, from: nodes }}] }} }}
nodes:
  cp1: {{ role: control-plane, address: [192.0.2.11, "2001:db8::11"] }}
  ipt: {{ address: [192.0.2.21, "2001:db8::21"] }}
  nft: {{ address: [192.0.2.22, "2001:db8::22"], modules: [in-user-space.nix, nftables.nix] }}
  leaver: {{ address: [192.0.2.23, "2001:db8::23"] }}
"""
STAYING = ("ipt", "nft")
SECONDS = 10


@pytest.fixture(scope="module", params=["null", "vxlan", "wireguard"])
def site(request):
    lab.require()
    files = NFTABLES | {"in-user-space.nix": IN_USER_SPACE}
    with Site(INVENTORY.format(tunnel=request.param), files) as site:
        site.machines(*site.inventory["nodes"])
        site.deploy()
        site.wait_until_ready()
        yield site


def add(site, name, number):
    """With a tunnel, the new worker is behind a router."""
    ends = (
        ("203.0.113.", "2001:db8:2::") if site.inventory["network"]["tunnel"] else ("192.0.2.", "2001:db8::")
    )
    site.inventory["nodes"][name] = {"address": [f"{end}{number}" for end in ends]}
    site.render()
    site.machines(name)


def admits(node, sender):
    """Nothing listens there, so an open port refuses."""
    for address in node.addresses:
        with pytest.raises(OSError, match="refused"):
            fetch(sender.network, address, 4444)
    return True


def reach_in_time(pods, name, since):
    (new,), old = [pod for pod in pods if pod.node.name == name], [p for p in pods if p.node.name in STAYING]
    for pod in old:
        urls = [f"http://{host_port(address, 8080)}/" for address in new.addresses]
        fetching = "; ".join(f"until timeout 1 wget -q -O - {url}; do sleep 0.2; done" for url in urls)
        assert pod.run(f"timeout 60 sh -c '{fetching}'").split() == [name] * len(urls)
    print(f"The pods on {name} were reached after {(took := time.monotonic() - since):.1f} s.")
    assert took <= SECONDS and len(old) == len(STAYING)
    assert all(admits(site_node, new.node) for site_node in (pod.node for pod in old))


def untouched(site):
    return {name: (running(site[name]), services(site[name])) for name in STAYING}


def known(node):
    routes = (f"ip -{family} route show table all" for family in "46")
    ours = [
        line
        for line in node.succeed(*routes).splitlines()
        if "proto 107" in line or "dev kubegen-wg0 table 107" in line
    ]
    tunnels = node.execute("wg show kubegen-wg0 allowed-ips 2>/dev/null")[1].splitlines()
    return sorted([*ours, *tunnels, *node.succeed("nft list table inet kubegen-masquerade").splitlines()])


def test_a_worker_comes_and_another_goes_and_the_rest_are_not_switched(site):
    workloads.web(site)
    before, leaver = untouched(site), site["leaver"]
    traces = [*leaver.addresses, *leaver.system.facts["podRanges"]]
    assert all(trace in "".join(known(site[name])) for name in STAYING for trace in traces)

    site.kubegen("remove", "leaver", "--yes")
    del site.inventory["nodes"]["leaver"]
    add(site, "comer", 24)
    said = site.deploy()
    assert {name: table(said)[name] for name in STAYING} == dict.fromkeys(STAYING, "unchanged")
    assert not any(f"Evaluating {name}" in said for name in STAYING) and "Evaluating comer" in said

    site.nodes.pop("leaver")
    reach_in_time(workloads.web(site), "comer", time.monotonic())
    for name in STAYING:
        assert not any(trace in "".join(known(site[name])) for trace in traces)
        dropped(leaver.network, site[name].addresses[0], 4444)
    leaver.crash()
    assert untouched(site) == before
    site.settle()


def test_they_learn_of_a_worker_as_soon_as_a_control_plane_is_switched_by_hand(site):
    before = untouched(site)
    add(site, "by-hand", 25)
    site.deliver_keys(site["by-hand"])
    site["by-hand"].switch()
    pods, system = workloads.web(site), site.systems("cp1")["cp1"]
    dropped(site["by-hand"].network, site["ipt"].addresses[0], 4444)

    site.kubegen("keys", "push", "cp1")
    site["cp1"].switch(system)
    reach_in_time(pods, "by-hand", time.monotonic())
    assert untouched(site) == before
    site.settle()


def test_with_the_api_down_a_worker_reboots_and_still_knows_the_others(site):
    before = {name: known(site[name]) for name in STAYING}

    def knows_as_before():
        assert {name: known(site[name]) for name in STAYING} == before
        return True

    site["cp1"].shutdown()
    try:
        for name in STAYING:
            site[name].crash()
            site[name].start()
        eventually(knows_as_before, "the routes and sets", 30)
        for name, other in (STAYING, STAYING[::-1]):
            assert admits(site[name], site[other])
            # A reload must bring them back by itself.
            firewall = "nftables" if name == "nft" else "firewall"
            site[name].succeed(
                "systemctl stop kubegen-peers", f"systemctl reload {firewall} kubegen-masquerade"
            )
            assert admits(site[name], site[other]) and knows_as_before()
            dropped(site.outside, site[name].addresses[0], 4444)
            site[name].succeed("systemctl start kubegen-peers")
    finally:
        site["cp1"].start()
        site.wait_until_ready()


@pytest.mark.threat("root on a worker")
def test_a_worker_cannot_change_what_its_peers_are_told(site):
    """It has its kubelet's and kube-proxy's keys, and the token of any pod that runs on it."""
    subject = {"kind": "ServiceAccount", "name": "default", "namespace": "default"}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"}
    site.apply(
        workloads.manifest(
            "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "edits", roleRef=role, subjects=[subject]
        )
    )
    worker, keys = site["ipt"], f"{site['ipt'].system.facts['keyDir']}/kube"
    token = f"--oauth2-bearer {site.kubectl('create', 'token', 'default').strip()}"
    logins = [
        f"--cert {keys}/{stem}.pem --key {keys}/{stem}-key.pem" for stem in ("kubelet-client", "kube-proxy")
    ]

    def ask(login, method, name, body):
        url = f"https://192.0.2.11:6443/api/v1/namespaces/kube-system/configmaps/{name}".rstrip("/")
        header = f"-H Content-Type:application/{'merge-patch+' * (method == 'PATCH')}json"
        curl = f"/usr/bin/curl -s --cacert {keys}/ca.pem {login} -X {method} {header}"
        return json.loads(
            worker.succeed(f"{curl} --data-binary @- '{url}?dryRun=All'", stdin=json.dumps(body))
        )

    rows = {"data": {"rows": "stranger 192.0.2.66 10.244.66.0/24\n"}}
    eventually(lambda: ask(token, "PATCH", "coredns", rows)["kind"] == "ConfigMap", "the token's rights", 30)
    for login in (*logins, token):
        assert ask(login, "PATCH", "kubegen-peers", rows).get("code") == 403
        assert ask(login, "DELETE", "kubegen-peers", {"dryRun": ["All"]}).get("code") == 403
        for name in ("kubegen-peers", "kubegen-wireguard"):  # The second may only be needed later.
            assert ask(login, "POST", "", rows | {"metadata": {"name": name}}).get("code") == 403
    site.kubectl("delete", "clusterrolebinding", "edits")
