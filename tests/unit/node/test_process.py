"""How the node's program runs others."""

import time

import pytest

from kubegen_node import process


def test_a_failure_has_the_programs_words_and_status():
    with pytest.raises(process.Failed, match=r"^one\ntwo$") as failure:
        process.run("sh", "-c", "cat >&2; exit 3", stdin=b"one\ntwo\n")
    assert (failure.value.status, failure.value.last_line) == (3, "two")
    assert process.capture("no such program").returncode == 127


def test_a_slow_program_keeps_its_input_and_ends_when_its_watcher_raises():
    calls = []
    assert (
        process.run("sh", "-c", "sleep 0.7; cat", stdin=b"word", meanwhile=lambda: calls.append(1)) == "word"
    )
    assert calls
    started = time.monotonic()
    with pytest.raises(ZeroDivisionError):
        process.run("sleep", "60", meanwhile=lambda: 1 / 0)
    assert time.monotonic() - started < 30
