"""Three servers and an agent through their life. At no point are there two clusters."""

import copy
import json
import sys
import time
from datetime import UTC, datetime
from subprocess import PIPE

import pytest

from kubegen.errors import KubegenError
from kubegen.pki.store.authority import Authority
from kubegen.snapshots.contents import examine
from tests.lab.cluster import in_parallel
from tests.lab.site import running, starts, table
from tests.site import cluster_of

from .conftest import INVENTORY, SERVERS
from .servers import STATE, has_data, keep, kept, members, one_cluster, restore_as_k3s_says, said

pytestmark = pytest.mark.long

PEERS = SERVERS[1:]


def test_a_first_deploy_makes_one_cluster(site, first_deploy):
    assert set(table(first_deploy[1]).values()) == {"switched, healthy"}
    one_cluster(site, *SERVERS)
    founded = [name for name in SERVERS if "for new cluster" in site[name].journal("k3s", 9999)]
    assert founded == ["cp1"]
    site.settle()
    assert {row["etcd"]["role"] for row in site.status()["nodes"][:3]} == {"leader", "follower"}
    # As k3s selects them.
    found = site.get("nodes", "--selector=node-role.kubernetes.io/control-plane=true,kubegen.io/state")[
        "items"
    ]
    assert [node["metadata"]["name"] for node in found if node["spec"]["podCIDRs"]] == list(SERVERS)
    assert not any("Delete that Node" in site[name].journal("kubegen-apply", 9999) for name in SERVERS)
    assert set(table(site.deploy()).values()) == {"unchanged"}


def test_reboots_and_a_power_cut_keep_the_members(site):
    before = one_cluster(site, *SERVERS)
    site.kubegen("reboot", "cp1", "w1")
    assert (site["cp1"].reboots, site["w1"].reboots) == (1, 1)
    for node in site.nodes.values():
        node.crash()
    site["cp2"].start()
    said(site["cp2"], "for existing cluster member")
    assert "K3S_URL=https://[fd00::11]" in site["cp2"].succeed("cat /run/kubegen-k3s/environment")
    in_parallel(lambda node: node.start(), site.nodes.values())
    assert one_cluster(site, *SERVERS) == before


@pytest.mark.parametrize(
    ("name", "setting"),
    [("cp2", 'kube-apiserver-arg = [ "tls-min-version=none" ]'), ("w1", 'node-nonsense = "1"')],
)
def test_a_node_goes_back_from_a_system_that_does_not_work(site, name, setting):
    inventory, system = copy.deepcopy(site.inventory), running(site[name])
    site.add_module(site[name], "change.nix", f"{{ kubegen.k3s.settings.{setting}; }}")
    site.render()
    assert "went back to its previous system, healthy" in site.refusal(
        *site.deploy_words(name, "--timeout=40")
    )
    assert running(site[name]) == system
    site.inventory = inventory
    (site.flake / "change.nix").unlink()
    site.render()


def test_k3s_own_restore_by_hand_gives_one_cluster(site):
    restore_as_k3s_says(site, "cp2", ("cp1", "cp3"))
    for name in ("cp1", "cp3"):
        said(site[name], "Waiting for a server to join")
        assert not has_data(site[name])
    site["cp2"].succeed("systemctl start k3s")
    one_cluster(site, *SERVERS)


def test_a_restore_also_with_a_server_away_and_a_new_agent(site):
    keep(site["cp1"], "early")
    file = site.folder / "early.db"
    assert "of them Secrets" in site.kubegen("etcd", "snapshot", file).stdout
    assert not site["cp1"].succeed(f"find {STATE}/db -name '*kubegen*'")
    with pytest.raises(KubegenError, match="no keys that this cluster's token opens"):
        examine(file, Authority.create(cluster_of(INVENTORY).spec, datetime.now(UTC)))
    keep(site["cp1"], "middle")
    site["cp2"].succeed("k3s etcd-snapshot save")
    listed = [each["name"] for each in json.loads(site.kubegen("etcd", "list", "--json").stdout)]
    assert listed[-1].startswith("cp2:on-demand-cp2-") and listed[-1].endswith(".zip")
    keep(site["cp1"], "late")

    # Since the snapshot, the agent has become another machine and a server's keys have changed.
    site.machines("w1")
    assert "let it rejoin" in site.deploy("w1")
    site["cp3"].succeed(f"echo >>{STATE}/cred/encryption-config.json")
    agent = starts(site["w1"], "k3s")
    site.kubegen("etcd", "restore", listed[-1], "--yes")
    one_cluster(site, *SERVERS)
    assert kept(site["cp3"]) == {"early", "middle"}
    assert starts(site["w1"], "k3s") != agent
    site["cp2"].succeed(f"test -d {STATE}/db/etcd.before-restore-*/member -a -f {STATE}/db/snapshots/*.zip")
    site.settle()

    # The first run is killed while no server has data.
    site["cp3"].crash()
    for line in (lines := site.following("etcd", "restore", str(file), "--yes")):
        if "cp1: restoring" in line:
            lines.close()
    assert "cp3 cannot rejoin" in site.kubegen("etcd", "restore", file, "--yes").stdout
    site["cp3"].start()
    said(site["cp3"], "for existing cluster member")
    one_cluster(site, "cp1", "cp2")
    assert kept(site["cp2"]) == {"early"}
    assert "cp3 holds etcd data from before a restore" in site.refusal("status")
    site.kubegen("remove", "cp3", "--yes")
    site.deploy()


def test_the_founder_is_removed_and_returns(site):
    cp1, old = site["cp1"], one_cluster(site, *SERVERS)["cp1"]
    cp1.succeed(
        "printf '#!/bin/sh\\n: >/tmp/withdrawn' >/usr/bin/tailscale; /usr/bin/chmod +x /usr/bin/tailscale"
    )
    assert (
        "its etcd data are in /var/lib/rancher/k3s/db.removed-"
        in site.kubegen("remove", "cp1", "--yes").stdout
    )
    one_cluster(site, *PEERS)
    assert "cp1" not in site["cp2"].succeed(
        "kubegen-kubectl get nodes,secrets --all-namespaces --output=name"
    )
    assert not cp1.succeed(f"find {STATE} /etc/rancher /var/lib/kubegen -type f ! -name epoch ! -name '.*'")
    assert not cp1.path("/tmp/withdrawn").exists()
    cp1.succeed("k3s-killall.sh; rm /tmp/withdrawn")  # which it does when it is left to itself
    site.deploy()
    assert one_cluster(site, *SERVERS)["cp1"] != old


def test_an_agent_is_reset_and_returns(site):
    site.kubegen("reset", "w1", "--yes")
    assert "w1" not in site["cp2"].succeed("kubegen-kubectl get nodes,secrets --all-namespaces --output=name")
    assert table(site.deploy())["w1"] == "switched, healthy"


def test_a_server_that_was_removed_while_dead_stays_out(site):
    site["cp3"].crash()
    site.kubegen("remove", "cp3", "--yes")
    site["cp3"].start()
    said(site["cp3"], "This server was removed from etcd, and stays out")
    assert set(members(site["cp1"])) == {"cp1", "cp2"}
    assert "Run `kubegen remove cp3`" in site.refusal("status")
    site.kubegen("remove", "cp3", "--yes")
    site.deploy()


@pytest.mark.parametrize(
    ("name", "refusal"), [("cp1", "duplicate node name"), ("w1", "Node password rejected")]
)
def test_a_node_that_is_installed_again_is_let_in(site, name, refusal):
    keys, options = site.folder / f"keys of {name}", {"stdin": PIPE, "stdout": PIPE, "env": site.environment}
    command = (sys.executable, "-m", "tests.lab.k3s.installer", name, keys)
    with site.spawn(*command, cwd=site.home, **options) as installer:
        assert "erase it\n" in iter(installer.stdout.readline, "")
        site.machines(name)
        site[name].copy_from_host(keys, "/var/lib/kubegen/keys")
        site[name].succeed(f"{site[name].receive(site[name].system)} boot")
        site[name].shutdown()
        site[name].start()
        said(site[name], refusal)
        installer.communicate("\n")
    assert installer.returncode == 0
    site[name].wait_until_succeeds("kubegen-health")
    site.deploy()


def test_a_new_machine_for_the_founder_never_founds(site):
    keep(site["cp2"], "lasting")
    site.machines("cp1")
    for name in PEERS:
        site[name].block()
    assert "cp2, cp3 may have" in site.refusal(*site.deploy_words("cp1"))
    site.kubegen("keys", "push", "cp1")
    site["cp1"].switch()
    said(site["cp1"], "Waiting for a server to join")
    time.sleep(10)
    assert not has_data(site["cp1"])

    for name in PEERS:
        site[name].unblock()
    said(site["cp1"], "duplicate node name")
    assert "replace its etcd member" in site.deploy()
    assert "lasting" in kept(site["cp1"])


def test_every_machine_is_reset_and_the_cluster_restored_on_them(site):
    keep(site["cp1"], "saved")
    site.kubegen("etcd", "snapshot", file := site.folder / "saved.db")
    site.kubegen("reset", "--all", "--yes")
    site.deploy("--no-bootstrap")
    said(site["cp1"], "Waiting for a server to join")
    assert not any(has_data(site[name]) for name in SERVERS)
    site.kubegen("bootstrap")
    one_cluster(site, *SERVERS)
    assert not kept(site["cp2"])

    # This cluster has made a Secrets key of its own meanwhile.
    site.kubegen("etcd", "restore", file, "--yes")
    assert "saved" in kept(site["cp2"])
