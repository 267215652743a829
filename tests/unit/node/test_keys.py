"""Which keys a node accepts, and which services they start."""

from contextlib import nullcontext
from datetime import UTC, datetime, timedelta

import pytest

from kubegen.pki.store import archive
from kubegen_node import files
from kubegen_node.keys import certificates, epoch, load, unseal
from kubegen_node.process import Refusal


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "RUN", tmp_path)
    for path, text in {"keys/epoch": "c 2 two 5", "keys/kube/ca.pem": "new", "marks/c": "2 two"}.items():
        files.replace(tmp_path / path, text)
    return load.Settings(tmp_path / "keys", tmp_path / "marks", {"kubelet": ["kube/ca.pem"]}, [])


def kubelet(programs, active="active", condition="yes", result="success"):
    programs.on("systemctl show", f"ActiveState={active}\nConditionResult={condition}\nResult={result}")
    programs.on("is-failed", 1)
    return lambda: [call[1] for call in programs.calls if call[1] in ("start", "restart")]


@pytest.mark.parametrize(
    ("text", "is_accepted"),
    [
        ("c 2 two 1", True),
        ("c 3 three 1", True),
        ("c 1 one 9", False),
        ("c 2 fork 9", False),
        ("d 1 one 1", True),
    ],
)
def test_an_earlier_epoch_or_a_fork_is_refused(settings, programs, text, is_accepted):
    (settings.key_dir / "epoch").write_text(text)
    actions = kubelet(programs)
    for command in (lambda: epoch.main(settings, "accept"), lambda: load.load(settings)):
        with nullcontext() if is_accepted else pytest.raises(Refusal):
            command()
    assert actions() == ["restart"] * is_accepted


def test_only_a_start_raises_the_mark(settings):
    (settings.key_dir / "epoch").write_text("c 3 three 1")
    marks = [epoch.main(settings, verb) or files.read(settings.marks / "c") for verb in ("check", "accept")]
    assert marks == ["2 two", "3 three"]


@pytest.mark.parametrize(
    ("state", "holds", "wanted"),
    [
        ({}, "new", []),
        ({}, "old", ["restart"]),
        ({"active": "inactive"}, "old", []),
        ({"active": "inactive", "condition": "no"}, "old", ["start"]),
        ({"active": "inactive", "result": "exec-condition"}, "old", ["start"]),
    ],
)
def test_a_service_restarts_for_new_keys_unless_somebody_has_stopped_it(
    settings, programs, state, holds, wanted
):
    files.replace(load.RUN / "credentials/kubelet.service/kube-ca.pem", holds)
    actions = kubelet(programs, **state)
    load.load(settings)
    assert actions() == wanted


def test_a_service_goes_on_with_what_it_has_while_a_file_is_missing(settings, programs):
    (settings.key_dir / "kube/ca.pem").write_text("")
    actions = kubelet(programs)
    with pytest.raises(Refusal, match="Missing key file"):
        load.load(settings)
    assert actions() == []


@pytest.mark.parametrize(
    ("offered", "is_whole", "installs"),
    [
        ("c 2 two 6", True, True),
        ("c 2 two 4", True, False),
        ("c 2 two 4", False, True),
        ("c 1 one 9", False, False),
    ],
)
def test_a_system_brings_no_older_keys_unless_the_node_has_lost_its_own(
    settings, programs, offered, is_whole, installs
):
    sums = archive.sums({"kube/ca.pem": b"new" if is_whole else b"before the damage"})
    files.replace(settings.key_dir / ".current/.sums", sums.decode())
    (source := settings.key_dir.with_name("set.tar")).write_bytes(
        archive.key_set({"epoch": offered.encode()})
    )
    unseal.main(unseal.Settings(settings.key_dir, settings.marks, source, None))
    assert bool(programs.ran("kubegen-keys-install")) == installs


@pytest.mark.parametrize(
    ("life", "left", "warns"), [(365, 31, False), (365, 29, True), (30, 11, False), (30, -1, True)]
)
def test_expiry_is_near_only_in_the_last_third_of_a_life(life, left, warns):
    end = (now := datetime.now(UTC)) + timedelta(left)
    assert certificates.is_expiring(end - timedelta(life), end, now, 30) == warns
