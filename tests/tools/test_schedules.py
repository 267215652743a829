"""systemd judges the schedules that it will read."""

import os

import pytest

from tests.site import described
from tests.toolbox import program


@pytest.fixture
def with_schedule(site):
    site.environment["PATH"] = f"{program('systemd-analyze').parent}{os.pathsep}{os.environ['PATH']}"
    return lambda schedule: site.write(described(f'etcd: {{ snapshots: {{ schedule: "{schedule}" }} }}'))


@pytest.mark.parametrize("schedule", ["Weekly UTC", "*:0/15", "Mon..Fri 03:00", "*-02~03", "*:*:0.5/30"])
def test_what_systemd_reads_is_valid(with_schedule, schedule):
    assert "is valid" in with_schedule(schedule).run("validate").output


@pytest.mark.parametrize("schedule", ["0 3 * * *", "25:00", "often", "daily Nowhere/City", "--help"])
def test_what_it_would_ignore_is_refused(with_schedule, schedule):
    assert ":2: error: etcd.snapshots.schedule" in with_schedule(schedule).refuses("validate")


def test_without_systemd_only_what_would_escape_the_unit_is_refused(with_schedule, site):
    site.environment["PATH"] = str(site.home)
    with_schedule("often").run("validate")
    for schedule in ("daily\\nUnit=x", "%n", " "):
        assert "not a systemd calendar expression" in with_schedule(schedule).refuses("validate")
