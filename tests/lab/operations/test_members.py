"""Growing, shrinking and mending the control plane."""

import json

import pytest

from tests.lab.site import starts

PLANES = {"cp1", "cp2", "cp3"}


def node_names(site):
    return {item["metadata"]["name"] for item in site.get("nodes")["items"]}


@pytest.mark.long
def test_three_control_planes_become_five_and_three_again(site):
    before = {name: starts(site[name], "etcd", "kube-apiserver") for name in PLANES}
    site.inventory["nodes"] |= {f"cp{n}": {"address": f"10.0.0.1{n}", "pool": "planes"} for n in (4, 5)}
    site.render()
    site.machines("cp4", "cp5")
    assert "cp1, cp2, cp3, w1 would not know it" in site.refusal(*site.deploy_words("cp4"))

    with site.undisturbed():
        site.deploy()
        assert set(site.voters()) == PLANES | {"cp4", "cp5"}
        assert node_names(site) == PLANES | {"cp4", "cp5", "w1"}

        # The leader leaves while it is in the inventory, the other one after it has left that.
        leader = next(
            row["node"] for row in site.status()["nodes"] if row["etcd"] and row["etcd"]["role"] == "leader"
        )
        site[leader].succeed(f"kubegen-etcd ctl move-leader {site.voters()['cp5']:x}")
        assert "Aborted" in site.refusal("remove", "cp5", input="n\n")
        assert "cp5" in site.voters()
        output = site.kubegen("remove", "cp5", input="y\n").stdout
        assert "system:masters" in output and "kube/encryption.json" in output
        entries = {name: site.inventory["nodes"].pop(name) for name in ("cp4", "cp5")}
        (site.home / "cluster.yaml").write_text(json.dumps(site.inventory))
        assert "`kubegen remove cp4`" in site.refusal("render")
        site.kubegen("remove", "cp4", "--yes")

        for name, entry in entries.items():
            site[name].fail("systemctl is-active etcd kube-apiserver kubelet")
            site[name].succeed("test -d /var/lib/etcd/member.removed-*/wal")
            assert site[name].succeed("find /var/lib/kubegen/keys -name '*.pem'") == ""
            site.inventory["nodes"][name] = entry
            site.forget(name)
        site.deploy()

    assert set(site.voters()) == PLANES
    assert node_names(site) == PLANES | {"w1"}
    assert {name: starts(site[name], "etcd", "kube-apiserver") for name in PLANES} == before
    site.kubegen("status")


def test_a_dead_control_plane_is_removed_and_replaced(site):
    old = site.voters()
    # What a leader's sudden death costs is etcd's election, and none of kubegen's doing.
    leader = next(
        row["node"] for row in site.status()["nodes"] if row["etcd"] and row["etcd"]["role"] == "leader"
    )
    site[leader].succeed(f"kubegen-etcd ctl move-leader {old['cp1']:x}")
    with site.undisturbed():
        site["cp3"].crash()
        assert "without cp2, etcd would have no quorum" in site.refusal("remove", "cp2", "--yes")
        assert "It cannot register again" in site.kubegen("remove", "cp3", "--yes").stdout
        assert set(site.voters()) == {"cp1", "cp2"}
        assert node_names(site) == {"cp1", "cp2", "w1"}

        site.machines("cp3")
        # Both of the others are needed for the quorum now, and may be switched since their etcd stays.
        site.deploy("planes")
    new = site.voters()
    assert new.pop("cp3") != old.pop("cp3")
    assert new == old
    site.kubegen("status")
