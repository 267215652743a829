"""The node's program runs for real here, in a folder of its own. Other programs are stand-ins."""

import subprocess
import time

import pytest

from kubegen_node import process


class Programs:
    """Each answer is a text, a status, or a function of the words. The last one that fits counts."""

    def __init__(self):
        self.calls, self._answers = [], []

    def on(self, words, answer):
        self._answers.insert(0, (words.split(), answer))

    def ran(self, words):
        return [call for call in self.calls if _fits(words.split(), call)]

    def capture(self, *command, **_):
        self.calls.append(words := list(map(str, command)))
        answer = next((answer for wanted, answer in self._answers if _fits(wanted, words)), "")
        answer = answer(*words) if callable(answer) else answer
        if isinstance(answer, int):
            return subprocess.CompletedProcess(words, answer, b"", b"it failed" * bool(answer))
        return subprocess.CompletedProcess(words, 0, (answer or "").encode(), b"")

    def log(self, _file, *command, env=None):
        return self.capture(*command).returncode


def _fits(wanted, words):
    return all(any(word == part or word.endswith(f"/{part}") for word in words) for part in wanted)


@pytest.fixture
def programs(monkeypatch):
    programs = Programs()
    monkeypatch.setattr(process, "capture", programs.capture)
    monkeypatch.setattr(process, "log", programs.log)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    return programs
