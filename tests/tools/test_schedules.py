"""What kubegen reads in schedules that systemd will read."""

import subprocess

import pytest

from kubegen.inventory.sections.snapshots import calendar
from kubegen.inventory.types.values import Invalid
from tests.toolbox import program


def test_systemd_agrees_on_which_schedules_are_valid():
    good = [
        "daily",
        "Weekly UTC",
        "00/6:00",
        "*:0/15",
        "Mon..Fri 03:00",
        "sat,sun",
        "*-*-01 4:30:00",
        "*-02~03",
    ]
    bad = [
        "0 3 * * *",
        "25:00",
        "3",
        "*:61",
        "*-13-01",
        "*:*/5",
        "9..3:00",
        "every day",
        "daily 03:00",
        "20/6:00",
    ]
    for schedule in good + bad:
        verdict = subprocess.run([program("systemd-analyze"), "calendar", schedule], capture_output=True)
        assert (verdict.returncode == 0) == (schedule in good), schedule
    assert list(map(calendar, good)) == good
    for schedule in bad:
        with pytest.raises(Invalid):
            calendar(schedule)
