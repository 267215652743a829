"""When a member founds a cluster or joins one, and what its upkeep may delete or hold up."""

import hashlib
import json
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from kubegen_node.etcd import bootstrap, defragment, snapshot, start, upload
from kubegen_node.etcd.client import Client, Member
from kubegen_node.etcd.start import Step
from kubegen_node.process import Progress, Refusal

MIB = 2**20


def member(name, host=None):
    return Member(
        f"{ord((host or name)[0]):x}",
        name,
        (f"https://{host or name}:2380",),
        False,
        (f"https://{name}:2379",),
    )


def listing(*members):
    entries = [
        {"ID": int(m.id, 16), "name": m.name, "peerURLs": m.peer_urls, "clientURLs": m.client_urls}
        for m in members
    ]
    return json.dumps({"members": entries})


def status(size=MIB, in_use=MIB, leader=0):
    fields = {"version": "3.6", "dbSize": size, "dbSizeInUse": in_use, "leader": leader}
    return json.dumps([{"Status": {"header": {"cluster_id": 10, "member_id": 1, "revision": 7}, **fields}}])


@pytest.fixture
def places(tmp_path):
    (tmp_path / "peers").write_text("b 192.0.2.2 https://b:2379\n")
    return {name: tmp_path / name for name in ("data_dir", "peers", "was_member", "bootstrap_request")}


def how_to_start(places):
    return start.how_to_start(start.Settings("192.0.2.1", **places), member("a"), Progress())


def test_an_empty_member_founds_no_cluster_unless_it_is_asked(places, programs):
    assert how_to_start(places) is None
    places["peers"].write_text("")
    assert how_to_start(places) is None, "not even a sole one"
    places["bootstrap_request"].touch()
    first, second = how_to_start(places), how_to_start(places)
    assert (first["ETCD_INITIAL_CLUSTER"], first["ETCD_INITIAL_CLUSTER_STATE"]) == ("a=https://a:2380", "new")
    assert first["ETCD_INITIAL_CLUSTER_TOKEN"] != second["ETCD_INITIAL_CLUSTER_TOKEN"]


def test_a_member_with_data_starts_as_it_is_whatever_was_asked(places, programs):
    (places["data_dir"] / "member/wal").mkdir(parents=True)
    places["bootstrap_request"].touch()
    assert (how_to_start(places), programs.calls) == ({}, [])


def test_a_new_member_joins_as_a_learner(places, programs):
    programs.on("member list", listing(member("b")))
    programs.on("member add", lambda *_: programs.on("member list", listing(member("b"), member("", "a"))))
    assert how_to_start(places) == {"ETCD_INITIAL_CLUSTER": "b=https://b:2380,a=https://a:2380"}
    assert len(programs.ran("member add a --learner")) == 1


@pytest.mark.parametrize(
    ("entry", "answers", "step"),
    [
        (member("c"), False, Step.ADD_LEARNER),
        (member("", "c"), False, Step.ADD_LEARNER),
        (member("", "a"), False, Step.START),
        (member("a"), False, Step.REMOVE_ENTRY),
        (member("a"), True, Step.REPORT_TWIN),
        (member("a", "elsewhere"), False, Step.REPORT_CLASH),
        (member("other", "a"), False, Step.REPORT_CLASH),
    ],
)
def test_only_its_own_silent_entry_is_removed(entry, answers, step):
    assert start.next_step([member("b"), entry], member("a"), lambda _: answers) is step


def test_a_bootstrap_is_refused_wherever_a_cluster_may_exist(places):
    with socket.create_server(("127.0.0.1", 0)) as peer:
        settings = bootstrap.Settings("etcd", "", peer.getsockname()[1], **places)
        places["peers"].write_text("b 127.0.0.1 -\n")
        with pytest.raises(Refusal, match="b already belongs"):
            bootstrap.require_new_cluster(settings, force=True)
    places["peers"].write_text("")
    bootstrap.require_new_cluster(settings, force=False)
    places["was_member"].touch()
    with pytest.raises(Refusal, match="was a member before"):
        bootstrap.require_new_cluster(settings, force=False)
    bootstrap.require_new_cluster(settings, force=True)
    (places["data_dir"] / "member/wal").mkdir(parents=True)
    with pytest.raises(Refusal, match="This member already belongs"):
        bootstrap.require_new_cluster(settings, force=True)


@pytest.fixture
def snapshots(tmp_path, programs, monkeypatch):
    monkeypatch.setattr(snapshot.os, "umask", lambda _: 0)
    programs.on("endpoint status", status())
    programs.on(
        "snapshot save",
        lambda *words: Path(words[-1]).write_bytes(b"x" + hashlib.sha256(b"x").digest()) and 0,
    )
    for day, cluster in ((1, 11), (2, 10), (3, 10), (4, 10)):
        (tmp_path / f"etcd-2001010{day}T000000Z-{cluster:016x}.db").touch()
    return snapshot.Settings("a", [], tmp_path / "data", tmp_path, keep=2)


def days(settings):
    return [
        name[12] if name[5:9] == "2001" else "new"
        for name in sorted(p.name for p in settings.folder.iterdir())
    ]


def test_a_snapshot_replaces_the_oldest_of_its_own_cluster(snapshots):
    snapshot.main(snapshots, "save")
    assert days(snapshots) == ["1", "4", "new"]


@pytest.mark.parametrize(
    ("command", "answer", "reason"),
    [
        ("get health", 1, "not part of a quorum"),
        ("snapshot save", lambda *words: Path(words[-1]).write_bytes(b"x" * 40) and 0, "checksum is wrong"),
        ("etcdutl", 1, "it failed"),
    ],
)
def test_a_snapshot_that_may_be_bad_pushes_none_out(snapshots, programs, command, answer, reason):
    programs.on(command, answer)
    with pytest.raises(Refusal, match=reason):
        snapshot.main(snapshots, "save")
    assert days(snapshots) == ["1", "2", "3", "4"]


def test_a_full_disk_never_costs_the_last_snapshot(snapshots, programs):
    programs.on("endpoint status", status(size=2**60))
    with pytest.raises(Refusal, match="MiB free, and needs"):
        snapshot.main(snapshots, "save")
    assert days(snapshots) == ["1", "4"]


def test_uploads_expire_only_once_the_new_one_is_seen_and_only_this_members():
    def name(day, node="a", cluster="1"):
        return f"demo_{node}_2001010{day}T000000Z-{cluster}.db.age"

    listed = [name(1, "b"), name(1, cluster="2"), name(2), name(3), name(4)]
    assert upload.expired(listed, name(4), "demo_a_", 2) == [name(2)]
    assert upload.expired(listed, name(2), "demo_a_", 1) == [name(4), name(3)], (
        "after the clock has gone back"
    )
    with pytest.raises(Refusal, match="not listed"):
        upload.expired(listed, name(5), "demo_a_", 2)


SCHEDULE = defragment.Settings("a", 100 * MIB, tight_percent=80, disarm_percent=90)


@pytest.fixture
def three(programs, tmp_path, monkeypatch):
    monkeypatch.setattr(defragment, "LOCK", tmp_path / "lock")
    programs.on("member list", listing(*map(member, "abc")))
    programs.on("endpoint status", status(40 * MIB, 10 * MIB))
    programs.on("--endpoints=https://a:2379 endpoint status", status(40 * MIB, 10 * MIB, leader=1))
    return lambda: [call[1][-6] for call in programs.ran("defrag")]


def test_one_member_defragments_all_with_the_leader_last(three, programs):
    defragment.main(replace(SCHEDULE, name="b"))
    assert three() == []
    defragment.main(SCHEDULE)
    assert (three(), programs.ran("compaction")) == (["b", "c", "a"], [])


def test_the_schedule_holds_no_member_up_while_another_is_away(three, programs):
    programs.on("--endpoints=https://c:2379 get health", 1)
    with pytest.raises(Refusal, match=r"Not all members work \(c\)"):
        defragment.main(SCHEDULE)
    assert three() == []


def test_a_member_that_does_not_return_spares_the_others(three, programs):
    programs.on("defrag", lambda *words: programs.on(f"{words[1]} get health", 1))
    with pytest.raises(Refusal, match="b does not work after"):
        defragment.main(SCHEDULE)
    assert three() == ["b"]


@pytest.mark.parametrize(
    ("alarm", "size", "refusal"),
    [("NOSPACE", 40, None), ("NOSPACE", 95, "still holds"), ("CORRUPT", 40, "other data")],
)
def test_an_alarm_is_disarmed_only_if_that_is_safe(three, programs, alarm, size, refusal):
    programs.on("alarm list", f"memberID:1 alarm:{alarm}")
    programs.on("--endpoints=https://c:2379 endpoint status", status(size * MIB, size * MIB))
    try:
        defragment.Defragmentation(SCHEDULE, Client(), print).run(only_if_worthwhile=True)
    except Refusal as error:
        assert refusal and refusal in str(error)
    assert bool(programs.ran("alarm disarm")) == (refusal is None)


@pytest.mark.parametrize(
    ("size", "in_use", "wanted"),
    [(40, 10, True), (40, 30, False), (8, 4, False), (85, 75, True), (85, 83, False)],
)
def test_a_defragmentation_must_free_enough(size, in_use, wanted):
    assert defragment.frees_enough(size, in_use, 100, 80) == wanted
