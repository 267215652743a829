from pathlib import Path

import pytest

from tests.toolbox import program
from tests.unit.machines.bench import Bench


@pytest.fixture(scope="session")
def ssh() -> Path:
    """Find the real `ssh`. As a wider fixture, this runs before `bench` puts a stand-in on the PATH."""
    return program("ssh")


@pytest.fixture
def bench(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Bench:
    return Bench.set_up(tmp_path / "bench", monkeypatch)
