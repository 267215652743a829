"""What a worker makes of the table that the control planes publish."""

import json

import pytest

from kubegen_node import files, health, nixos
from kubegen_node.network import follow, links, peers, routes
from kubegen_node.process import Refusal

OWN = {"addresses": ["192.0.2.21"], "pods": ["10.0.1.0/24"]}
KNOWN = {"name": "w1", "follows": True, "rows": {"w1": OWN}}
SETTINGS = follow.Settings([], "", [], [peers.TABLE], KNOWN, ["ours", "absent"], ["ip"])
TABLE = "etcd1 192.0.2.5 \nw1 192.0.2.21 10.0.1.0/24\nw2 192.0.2.22 10.0.2.0/24\n"


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch, programs):
    monkeypatch.setattr(peers, "RUN", tmp_path / "run")
    monkeypatch.setattr(follow, "KEPT", tmp_path / "kept")
    programs.on("nft list", "table inet ours")


def reboot():
    for file in peers.RUN.iterdir():
        file.unlink()
    follow.load(SETTINGS)


def test_it_knows_after_a_reboot_what_it_had_learnt(programs):
    follow.accept(SETTINGS, peers.TABLE, TABLE)
    assert len(programs.ran("nft -f")) == 1, "a table that is not there is not made"
    reboot()
    assert list(peers.with_pods(KNOWN)) == ["w2"]
    assert follow.sets(KNOWN)["nodes", "ip"] == ["192.0.2.21", "192.0.2.22", "192.0.2.5"]
    assert follow.sets(KNOWN)["kubelets", "ip"] == ["192.0.2.21", "192.0.2.22"]


@pytest.mark.parametrize(
    "text", ["", "w2", "w2 0.0.0.0/0", "w2 192.0.2.22};flush", "w2 fe80::1%};flush", "w2 192.0.2.22 default"]
)
def test_what_is_no_table_replaces_nothing_and_is_not_loaded_from_disk(text):
    follow.accept(SETTINGS, peers.TABLE, TABLE)
    with pytest.raises(Refusal, match="the last copy stays"):
        follow.accept(SETTINGS, peers.TABLE, text)
    assert (follow.KEPT / peers.TABLE).read_text() == (peers.RUN / peers.TABLE).read_text() == TABLE
    (follow.KEPT / peers.TABLE).write_text(text)
    reboot()
    assert not peers.is_complete(KNOWN)


def test_until_it_has_heard_it_deletes_no_route_and_is_not_healthy(tmp_path, programs, monkeypatch):
    monkeypatch.setattr(nixos, "CURRENT", tmp_path)
    monkeypatch.setattr(routes, "commands", lambda *arguments: doubted.append(arguments[-1]) or [])
    checks, doubted = {"units": [], "probes": [], "learnt": [str(peers.RUN / peers.TABLE)]}, []
    files.replace(tmp_path / "etc/kubegen/health.json", json.dumps(checks))
    programs.on("ip address", "2: eth1")
    programs.on("ip route show", "10.0.3.0/24 via 192.0.2.23")
    programs.on("systemctl show", "Wants=")
    settings = routes.Settings(4, "192.0.2.21", None, "10.96.0.0/16", KNOWN, None)

    routes._install(settings)
    assert list(map(str, health.troubles())) == ["kubegen-peers has not heard from the control planes"]
    follow.accept(SETTINGS, peers.TABLE, TABLE)
    routes._install(settings)
    assert (doubted, health.troubles()) == ([[], ["10.0.3.0/24"]], [])


def test_what_is_learnt_during_an_installation_gets_another(monkeypatch):
    rows, installed, naps = ["w1"], [], iter(range(3))

    def install():
        installed.append(list(rows))
        rows[1:] = ["w2"]

    monkeypatch.setattr(links.time, "sleep", lambda _: next(naps))
    with pytest.raises(StopIteration):
        links.maintain(lambda: list(rows), lambda: "the same routes", install)
    assert installed == [["w1"], ["w1", "w2"]]
