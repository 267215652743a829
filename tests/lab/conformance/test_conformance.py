"""Upstream's `[Conformance]` specs, all of them, on what kubegen makes of a plain inventory."""

import pytest
import yaml

from tests.toolbox import go
from tests.toolbox.sources import progress

from .specs import running, specs

pytestmark = pytest.mark.conformance

ALONE = r"\[Serial\]|\[Disruptive\]"


@pytest.fixture
def cluster():
    with running() as cluster:
        yield cluster


def test_every_conformance_spec_passes(cluster):
    listed = yaml.safe_load(
        (go.CONFORMANCE.code() / "test/conformance/testdata/conformance.yaml").read_text()
    )
    states = specs(cluster, "parallel", "--procs=10", r"--focus=\[Conformance\]", f"--skip={ALONE}")
    states |= specs(cluster, "serial", rf"--focus=({ALONE}).*\[Conformance\]|\[Conformance\].*({ALONE})")
    failed = sorted(name for name, state in states.items() if state != "passed")
    progress(f"{len(states) - len(failed)} of {len(listed)} conformance specs passed.")
    assert failed == []
    assert len(states) == len(listed)
