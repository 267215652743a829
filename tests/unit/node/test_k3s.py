"""When k3s may found a cluster."""

import pytest

from kubegen_node import https, k3s
from kubegen_node.k3s import Decision, Situation
from kubegen_node.process import Refusal


@pytest.mark.parametrize(
    ("situation", "decision"),
    [
        ({}, Decision.WAIT_FOR_OPERATOR),
        ({"is_asked_to_found": True, "has_run_before": True}, Decision.FOUND),
        ({"is_founder": True}, Decision.FOUND),
        ({"is_founder": True, "has_run_before": True}, Decision.WAIT_FOR_OPERATOR),
        ({"is_founder": True, "is_told_to_join": True}, Decision.WAIT_FOR_OPERATOR),
        (
            {"is_founder": True, "is_asked_to_found": True, "any_server_answers": True},
            Decision.WAIT_UNTIL_READY,
        ),
        ({"is_founder": True, "is_asked_to_found": True, "ready_server": "b"}, Decision.JOIN),
        ({"is_founder": True, "is_asked_to_found": True, "has_data": True}, Decision.JOIN),
        ({"is_founder": True, "is_server": False}, Decision.WAIT_UNTIL_READY),
        ({"was_removed": True, "has_data": True, "ready_server": "b"}, Decision.STAY_OUT),
    ],
)
def test_it_founds_one_only_if_none_can_exist(situation, decision):
    assert k3s.decide(Situation(**situation)) is decision


@pytest.fixture
def founder(tmp_path, programs, monkeypatch):
    monkeypatch.setattr(k3s, "STATE", tmp_path / "state")
    monkeypatch.setattr(k3s, "CONFIGURATION", tmp_path / "etc")
    monkeypatch.setattr(k3s.os, "umask", lambda _: 0)
    monkeypatch.setattr(https, "get", lambda *_, **__: None)
    names = ("servers", "ca", "token", "join_only", "was_member", "bootstrap_request", "environment_file")
    (tmp_path / "servers").write_text("b b https://b\n")
    return k3s.Settings(True, True, "192.0.2.1", False, None, ca_files=[], **{n: tmp_path / n for n in names})


def test_a_founder_that_has_had_data_never_founds_again(founder, tmp_path):
    k3s.main(founder, "check")
    assert founder.environment_file.read_text() == "K3S_CLUSTER_INIT=true\n"
    (wal := tmp_path / "state/db/etcd/member/wal").mkdir(parents=True)
    k3s.main(founder, "check")
    assert founder.environment_file.read_text() == "K3S_URL=https://b\n"
    wal.rmdir()
    with pytest.raises(Refusal, match="Waiting for a server to join"):
        k3s.main(founder, "check")


@pytest.mark.parametrize("trace", ["join_only", "etc/node/password"])
def test_a_founder_with_a_past_waits(founder, tmp_path, trace):
    (tmp_path / "etc/node").mkdir(parents=True)
    (tmp_path / trace).touch()
    with pytest.raises(Refusal):
        k3s.main(founder, "check")


def test_a_founder_waits_for_a_server_that_answers_without_a_quorum(founder, monkeypatch):
    monkeypatch.setattr(https, "get", lambda url, **_: b"" if url.endswith("/ping") else None)
    with pytest.raises(Refusal, match="until a server is ready"):
        k3s.main(founder, "check")
